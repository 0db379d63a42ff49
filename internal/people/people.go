// Package people follows who works in which namespace: whom its RoleBindings let do more than look,
// and which groups each person was last seen in. The scheduler and the controller each keep a
// Directory, so that neither needs the other. What that means for limits is package quota's matter.
package people

import (
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Informers returns the informers of the objects that Directory.Set takes.
func Informers(factory informers.SharedInformerFactory) []cache.SharedIndexInformer {
	rbac := factory.Rbac().V1()
	return []cache.SharedIndexInformer{rbac.RoleBindings().Informer(), rbac.Roles().Informer(), rbac.ClusterRoles().Informer()}
}

// Key names a RoleBinding, a Role or a ClusterRole.
type Key struct{ kind, namespace, name string }

// KeyOf returns the key of an object from Informers.
func KeyOf(object metav1.Object) Key {
	key := Key{"ClusterRole", object.GetNamespace(), object.GetName()}
	switch object.(type) {
	case *rbacv1.RoleBinding:
		key.kind = "RoleBinding"
	case *rbacv1.Role:
		key.kind = "Role"
	}
	return key
}

type binding struct {
	role     Key
	subjects quota.Subjects
}

// Directory is not safe for concurrent use.
type Directory struct {
	// bindings has those that name people, and readers the roles that only let them look.
	bindings map[Key]binding
	readers  sets.Set[Key]
	groups   map[string]*v1alpha1.KnownGroups
	// boundUsers and boundGroups are as of the last Update. The groups are digests.
	boundUsers, boundGroups sets.Set[string]
	// changed is set by news that may change a namespace's limits. Most news does not.
	changed bool
}

// NewDirectory returns a directory that knows nobody.
func NewDirectory() *Directory {
	return &Directory{bindings: map[Key]binding{}, readers: sets.New[Key](), groups: map[string]*v1alpha1.KnownGroups{}}
}

// Set takes in an object from Informers, or with nil its deletion.
func (d *Directory) Set(key Key, object metav1.Object) {
	_, wasBinding := d.bindings[key]
	wasReader := d.readers.Has(key)
	delete(d.bindings, key)
	d.readers.Delete(key)
	switch o := object.(type) {
	case *rbacv1.RoleBinding:
		if b := read(o); len(b.subjects.Users)+len(b.subjects.Groups) > 0 {
			d.bindings[key], d.changed = b, true
		}
	case *rbacv1.Role:
		d.setRole(key, o.Rules)
	case *rbacv1.ClusterRole:
		d.setRole(key, o.Rules)
	}
	d.changed = d.changed || wasBinding || wasReader != d.readers.Has(key)
}

func read(o *rbacv1.RoleBinding) binding {
	b := binding{role: Key{kind: o.RoleRef.Kind, name: o.RoleRef.Name}}
	if b.role.kind == "Role" {
		b.role.namespace = o.Namespace
	}
	for _, s := range o.Subjects {
		switch {
		case s.Kind == rbacv1.UserKind && quota.User{Name: s.Name}.Namespace() == "":
			b.subjects.Users = append(b.subjects.Users, s.Name)
		case s.Kind == rbacv1.GroupKind && !quota.IsServiceAccountGroup(s.Name):
			b.subjects.Groups = append(b.subjects.Groups, s.Name)
		}
	}
	return b
}

func (d *Directory) setRole(key Key, rules []rbacv1.PolicyRule) {
	if !slices.ContainsFunc(rules, allowsWork) {
		d.readers.Insert(key)
	}
}

// waysIn are the resources whose mere reading can yield a service account's token, or a shell.
var waysIn = sets.New("*", "secrets", "pods/exec", "pods/attach", "*/exec", "*/attach")

// allowsWork reports whether a rule may let someone make pods, or act as a service account. Any
// write counts, since an operator may make pods from any kind.
func allowsWork(rule rbacv1.PolicyRule) bool {
	writes := slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" })
	inCore := slices.Contains(rule.APIGroups, "") || slices.Contains(rule.APIGroups, rbacv1.APIGroupAll)
	return len(rule.Resources) > 0 && writes || inCore && waysIn.HasAny(rule.Resources...)
}

// SawStamp takes in the owner of a pod that was made at some time.
func (d *Directory) SawStamp(owner quota.User, made time.Time) {
	d.setGroups(owner.Name, latest(d.groups[owner.Name], owner, made))
}

// SawUsage takes in the groups that a UserUsage remembers from pods that may be gone.
func (d *Directory) SawUsage(u *v1alpha1.UserUsage) {
	d.setGroups(u.Spec.User, newer(d.groups[u.Spec.User], u.Status.Groups))
}

func (d *Directory) setGroups(person string, groups *v1alpha1.KnownGroups) {
	old := d.groups[person]
	if groups == old {
		return
	}
	d.groups[person] = groups
	if old == nil || !slices.Equal(old.Digests, groups.Digests) {
		d.changed = d.changed || d.isBound(person, old) || d.isBound(person, groups)
	}
}

func (d *Directory) isBound(person string, groups *v1alpha1.KnownGroups) bool {
	return d.boundUsers.Has(person) || groups != nil && d.boundGroups.HasAny(groups.Digests...)
}

// GroupsOf returns what a UserUsage should remember of a person, or nil. It must not be changed.
func (d *Directory) GroupsOf(person string) *v1alpha1.KnownGroups { return d.groups[person] }

// latest returns a person's groups as they were known, which may be nil, or as a pod's stamp has them
// if that is newer.
func latest(known *v1alpha1.KnownGroups, owner quota.User, made time.Time) *v1alpha1.KnownGroups {
	// A stamp without groups is a delegate's, which did not know them.
	if len(owner.Groups) == 0 || owner.Namespace() != "" || known != nil && known.Seen.After(made) {
		return known
	}
	stamped := &v1alpha1.KnownGroups{Seen: metav1.NewTime(made)}
	for _, group := range owner.Groups {
		stamped.Digests = append(stamped.Digests, quota.GroupDigest(group))
	}
	slices.Sort(stamped.Digests)
	return newer(known, stamped)
}

// newer does not depend on the order in which the two were learnt.
func newer(a, b *v1alpha1.KnownGroups) *v1alpha1.KnownGroups {
	if a == nil || b != nil && (b.Seen.After(a.Seen.Time) || b.Seen.Equal(&a.Seen) && slices.Compare(b.Digests, a.Digests) > 0) {
		return b
	}
	return a
}

// Update gives the ledger what has changed, and reports whether a namespace's limits have.
func (d *Directory) Update(ledger *quota.Ledger) bool {
	if !d.changed {
		return false
	}
	d.changed, d.boundUsers, d.boundGroups = false, sets.New[string](), sets.New[string]()
	p := quota.People{Bound: map[string]quota.Subjects{}, Groups: map[string][]string{}}
	groups := sets.New[string]()
	for key, b := range d.bindings {
		// A role that is not known counts as work: its news may be on the way.
		if d.readers.Has(b.role) {
			continue
		}
		s := p.Bound[key.namespace]
		p.Bound[key.namespace] = quota.Subjects{Users: append(s.Users, b.subjects.Users...), Groups: append(s.Groups, b.subjects.Groups...)}
		d.boundUsers.Insert(b.subjects.Users...)
		groups.Insert(b.subjects.Groups...)
	}
	for group := range groups {
		d.boundGroups.Insert(quota.GroupDigest(group))
	}
	for person, known := range d.groups {
		if d.isBound(person, known) {
			p.Groups[person] = known.Digests
		}
	}
	return ledger.SetPeople(p)
}
