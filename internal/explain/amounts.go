package explain

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/quota"
)

// byteUnit is a suffix of Kubernetes' quantities.
type byteUnit struct {
	suffix string
	bytes  float64
}

var (
	binaryUnits  = []byteUnit{{"Pi", 1 << 50}, {"Ti", 1 << 40}, {"Gi", 1 << 30}, {"Mi", 1 << 20}, {"Ki", 1 << 10}}
	decimalUnits = []byteUnit{{"P", 1e15}, {"T", 1e12}, {"G", 1e9}, {"M", 1e6}, {"k", 1e3}}
)

// BesideLimit writes an amount so that it can be compared with an allowance's limit. Bytes are rounded,
// in the unit of the limit: "17.68G" beside "500G". Without a limit they are in a unit of their own.
func BesideLimit(a quota.Allowance, amount int64) string {
	if a.Kind == quota.Model || a.Kind == quota.Hours || !countsBytes(a.Name) || amount <= 0 {
		return QuotaAmount(a, amount)
	}
	unit := unitOf(a.Name, cmp.Or(a.Limit, amount))
	// A limit that was written with a few digits, such as 1234G, keeps them all.
	written := QuotaAmount(a, a.Limit)
	for _, u := range slices.Concat(binaryUnits, decimalUnits) {
		if digits, ok := strings.CutSuffix(written, u.suffix); ok && len(digits) <= 4 {
			unit = u
		}
	}
	write := func(n int64, decimals int) string {
		text := strconv.FormatFloat(float64(n)/unit.bytes, 'f', decimals, 64)
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	// Rounding leaves two digits at least, and must not make another amount look like the limit.
	const mostDecimals = 16
	decimals := max(2, 1-int(math.Floor(math.Log10(float64(amount)/unit.bytes))))
	for decimals < mostDecimals && amount != a.Limit && write(amount, decimals) == write(a.Limit, decimals) {
		decimals++
	}
	return write(amount, decimals) + unit.suffix
}

// countsBytes tells the resources that accounting counts in whole units from those in thousandths.
func countsBytes(name string) bool { return accounting.Amount(name, *resource.NewQuantity(1, "")) == 1 }

// unitOf returns the largest unit that an amount fills. It is decimal if the amount seems to have been written so.
func unitOf(name string, amount int64) byteUnit {
	units := binaryUnits
	if amount%1000 == 0 && accounting.Quantity(name, amount).Format == resource.DecimalSI {
		units = decimalUnits
	}
	for _, unit := range units {
		if float64(amount) >= unit.bytes {
			return unit
		}
	}
	return byteUnit{"", 1}
}
