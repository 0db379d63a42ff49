package request

import "fmt"

// MaxGangSize is the most pods that may have to start together. Extras, and pods that stand alone, do not count.
const MaxGangSize = 32_768

// GangTooLarge is the error of a gang whose minimum is so many pods, which is more than MaxGangSize.
type GangTooLarge int

func (pods GangTooLarge) Error() string {
	return fmt.Sprintf("it needs %d pods to start together, and a gang may have at most %d: split it, or let fewer start together", int(pods), MaxGangSize)
}

// CheckGangSize returns GangTooLarge or nil.
func CheckGangSize(minimum int) error {
	if minimum > MaxGangSize {
		return GangTooLarge(minimum)
	}
	return nil
}
