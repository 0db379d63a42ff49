package explain

import (
	"cmp"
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

// The units end at gigabytes, so that a small use of a large limit is not a row of zeros.
var (
	binaryUnits  = []byteUnit{{"Gi", 1 << 30}, {"Mi", 1 << 20}, {"Ki", 1 << 10}}
	decimalUnits = []byteUnit{{"G", 1e9}, {"M", 1e6}, {"k", 1e3}}
)

// BesideLimit writes an amount so that it can be compared with an allowance's limit. Bytes are rounded,
// in the unit of the limit: "17.68G" beside "500G". Without a limit they are in a unit of their own.
func BesideLimit(a quota.Allowance, amount int64) string {
	if a.Kind == quota.Model || a.Kind == quota.Hours || !countsBytes(a.Name) || amount == 0 {
		return QuotaAmount(a, amount)
	}
	unit := unitOf(a.Name, cmp.Or(a.Limit, amount))
	write := func(n int64, decimals int) string {
		text := strconv.FormatFloat(float64(n)/unit.bytes, 'f', decimals, 64)
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	// Rounding must not make an amount look like nothing, or like the limit. Ten decimals tell any byte.
	decimals := 2
	for decimals < 10 && amount != a.Limit && (write(amount, decimals) == "0" || write(amount, decimals) == write(a.Limit, decimals)) {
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
