package quota

// Pool is equal for the allowances that draw on one amount, whichever user they were asked for.
type Pool string

// Pool returns what the allowance draws on: a quota's total, or one account's own limit.
func (a Allowance) Pool() Pool {
	holder := a.Account
	if a.Kind == Total {
		holder = a.Quota
	}
	return Pool(string(a.Kind) + " " + a.Name + " " + holder)
}
