package devices

// Frozen returns a claim that selects the same in some inventories, and nothing in any other. It never
// calls this one's Select again, so another goroutine may use it.
func (c *Claim) Frozen(inventories []*Inventory) *Claim {
	selections := make(map[*Inventory]*Selection, len(inventories))
	for _, inv := range inventories {
		selections[inv] = c.Select(inv)
	}
	nothing := &Selection{Refusal: "its devices are not known", Accepts: make([][]int, len(c.Requests)), Skips: make([]bool, len(c.Requests))}
	frozen := *c
	frozen.Select = func(inv *Inventory) *Selection {
		if s := selections[inv]; s != nil {
			return s
		}
		return nothing
	}
	return &frozen
}
