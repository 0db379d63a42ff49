package accounting

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/quota"
)

// CheckLimit refuses an amount that cannot be meant as a quota's limit on a resource, such as 8G GPUs or
// 512 bytes of memory. The error says what to use instead, in words that can follow "use".
func CheckLimit(name string, q resource.Quantity) error {
	// Exact comparisons take very long with an exponent such as 1e999999999.
	amount := q.AsApproximateFloat64()
	switch {
	case q.Sign() <= 0:
		// The schema refuses what is below zero.
		return nil
	case inBytes(name):
		if amount < 1<<20 || amount >= 1<<60 {
			return errors.New("an amount with a unit, from 1Mi to below 1Ei, such as 512Gi")
		}
		return nil
	case name == quota.GPU || name == string(corev1.ResourceCPU):
		if amount >= 1e6 || q.Format == resource.BinarySI {
			return errors.New("a number below a million, without a unit of memory, such as 8 or 0.5")
		}
	case amount >= 1e15:
		return errors.New("an amount below 1P")
	}
	if q.Cmp(Quantity(name, Amount(name, q))) != 0 {
		return errors.New("a number with at most three decimals")
	}
	return nil
}
