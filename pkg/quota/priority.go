package quota

import "slices"

// highestUserPriority is the most that Kubernetes lets a PriorityClass have, but for its own two.
const highestUserPriority = 1_000_000_000

// IsSystemPriority reports whether a priority is that of system-node-critical or system-cluster-critical.
func IsSystemPriority(value int32) bool { return value > highestUserPriority }

// Classes are the priority classes above the default priority that a user may name. The zero value
// stands for all but the system's.
type Classes struct {
	// Quotas names those that decide, and Names the classes that all of them list.
	Quotas, Names []string
}

// Grants reports whether the user may name a class, even if it is above the default priority.
func (c Classes) Grants(class string, value int32) bool {
	if len(c.Quotas) == 0 {
		return !IsSystemPriority(value)
	}
	return slices.Contains(c.Names, class)
}

// PriorityClasses settles a user's classes as their own limits are: the first list of quotas that sets
// them decides, and within that list a class must be in each quota that does.
func (l *Ledger) PriorityClasses(u User) Classes {
	charged := l.rules.charged(u)
	covering := l.rules.covering(charged)
	if !anyQuota(covering) {
		return l.namespaces.classes[charged.Namespace()]
	}
	return classesOf(covering)
}

func classesOf(covering [][]*Quota) (c Classes) {
	for _, quotas := range covering {
		for _, q := range quotas {
			if q.PriorityClasses == nil {
				continue
			}
			if len(c.Quotas) == 0 {
				c.Names = slices.Clone(q.PriorityClasses)
			}
			c.Names = slices.DeleteFunc(c.Names, func(name string) bool { return !slices.Contains(q.PriorityClasses, name) })
			c.Quotas = append(c.Quotas, q.Name)
		}
		if len(c.Quotas) > 0 {
			break
		}
	}
	return c
}
