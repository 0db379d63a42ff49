package quota

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
)

// People says who works in which namespace. Whoever works in one can act as its service accounts, so
// a namespace that no quota covers is held to the most generous limits among its limited people.
type People struct {
	// Bound has the people of each namespace.
	Bound map[string]Subjects
	// Groups has each person's last known groups, by GroupDigest.
	Groups map[string][]string
}

// Subjects are people, by their names and by the names of their groups.
type Subjects struct{ Users, Groups []string }

// GroupDigest stands for a group where its name must not be shown.
func GroupDigest(group string) string {
	sum := sha256.Sum256([]byte(group))
	return hex.EncodeToString(sum[:8])
}

// SetPeople replaces the people, and reports whether that changes a namespace's limits. The caller
// must not change p's maps afterwards.
func (l *Ledger) SetPeople(p People) bool {
	l.people = p
	was, is := l.namespaces, l.rules.hold(p)
	sameClasses := func(a, b Classes) bool { return slices.Equal(a.Quotas, b.Quotas) && slices.Equal(a.Names, b.Names) }
	if maps.EqualFunc(was.limits, is.limits, slices.Equal) && maps.EqualFunc(was.classes, is.classes, sameClasses) && maps.Equal(was.times, is.times) {
		return false
	}
	l.namespaces = is
	l.rebuild()
	return true
}

// NamespaceLimits returns the limits of the namespaces that are held to those of their people. Only
// the limits are filled in, and not their use. The result is the ledger's own.
func (l *Ledger) NamespaceLimits() map[string][]Allowance { return l.namespaces.limits }

// NamespaceTimeLimits is the same for the limits on time.
func (l *Ledger) NamespaceTimeLimits() map[string]TimeLimits { return l.namespaces.times }

// SetNamespaceLimits gives what another ledger's NamespaceLimits and NamespaceTimeLimits returned to one
// that may not know the people. It lasts until the next SetQuotas or SetPeople.
func (l *Ledger) SetNamespaceLimits(limits map[string][]Allowance, times map[string]TimeLimits) {
	l.namespaces.limits, l.namespaces.times = limits, times
	l.rebuild()
}

// UserOf returns the user of an account, with those of some groups that a quota names. The groups are given by GroupDigest.
func (l *Ledger) UserOf(account string, digests []string) User {
	return l.rules.userOf(account, digests)
}

func (r rules) userOf(account string, digests []string) User {
	u := User{Name: account}
	if namespace := u.Namespace(); namespace != "" {
		u.Groups = NamespaceUser(namespace).Groups
		return u
	}
	for _, digest := range digests {
		if group, ok := r.groupsByDigest[digest]; ok {
			u.Groups = append(u.Groups, group)
		}
	}
	return u
}

// held is what the namespaces that no quota covers have from their people, by name.
type held struct {
	limits  map[string][]Allowance
	classes map[string]Classes
	times   map[string]TimeLimits
}

func (r rules) hold(p People) held {
	h := held{map[string][]Allowance{}, map[string]Classes{}, map[string]TimeLimits{}}
	if len(r.defaults) > 0 || len(r.byUser)+len(r.byGroup) == 0 || len(p.Bound) == 0 {
		return h
	}
	roll := newRoll(r, p)
	for namespace, subjects := range p.Bound {
		if anyQuota(r.covering(NamespaceUser(namespace))) {
			continue
		}
		best := generousOf(nil)
		for _, name := range subjects.Users {
			best.merge(roll.person(name))
		}
		for _, name := range subjects.Groups {
			best.merge(roll.group(name))
		}
		if len(best.bySubject) > 0 {
			h.limits[namespace] = best.limits()
		}
		if best.times != (TimeLimits{}) {
			h.times[namespace] = best.times
		}
		if len(best.classQuotas) > 0 {
			h.classes[namespace] = best.priorityClasses()
		}
	}
	return h
}

// roll works out the limits of people and groups, each once, however many namespaces they are bound to.
type roll struct {
	rules rules
	known People
	// members has the known people of every group, by digest.
	members        map[string][]string
	people, groups map[string]generous
}

func newRoll(r rules, p People) *roll {
	all := &roll{
		rules: r, known: p, members: map[string][]string{},
		people: map[string]generous{}, groups: map[string]generous{},
	}
	for person, digests := range p.Groups {
		for _, digest := range digests {
			all.members[digest] = append(all.members[digest], person)
		}
	}
	return all
}

func (all *roll) person(name string) generous {
	if limits, ok := all.people[name]; ok || (User{Name: name}).Namespace() != "" {
		return limits
	}
	all.people[name] = generousOf(all.rules.covering(all.rules.userOf(name, all.known.Groups[name])))
	return all.people[name]
}

// group counts the members who are known, and one of whom nothing else is known.
func (all *roll) group(name string) generous {
	if best, ok := all.groups[name]; ok || IsServiceAccountGroup(name) {
		return best
	}
	best := generousOf(all.rules.covering(User{Groups: []string{name}}))
	all.groups[name] = best
	for _, person := range all.members[GroupDigest(name)] {
		best.merge(all.person(person))
	}
	if name == everyoneGroup {
		for person := range all.rules.byUser {
			best.merge(all.person(person))
		}
		for group := range all.rules.byGroup {
			best.merge(all.group(group))
		}
	}
	all.groups[name] = best
	return best
}
