package quota

import (
	"slices"
	"strings"
)

const (
	namespacePrefix      = "namespace:"
	serviceAccountPrefix = "system:serviceaccount:"
	serviceAccountsGroup = "system:serviceaccounts"
	everyoneGroup        = "system:authenticated"
)

// User is a submitter, with the groups that they had when they submitted.
type User struct {
	Name   string
	Groups []string
}

// Equal reports whether two users have one name and the same groups.
func (u User) Equal(other User) bool {
	return u.Name == other.Name && slices.Equal(u.Groups, other.Groups)
}

// NamespaceUser returns the user that stands for a namespace. Its name is "namespace:NAME", and its
// groups are those that every service account of the namespace has.
func NamespaceUser(namespace string) User {
	return User{
		Name:   namespacePrefix + namespace,
		Groups: []string{serviceAccountsGroup, serviceAccountsGroup + ":" + namespace, everyoneGroup},
	}
}

// IsServiceAccountGroup reports whether a group is one of those that Kubernetes makes of service accounts.
func IsServiceAccountGroup(group string) bool {
	return group == serviceAccountsGroup || strings.HasPrefix(group, serviceAccountsGroup+":")
}

// Namespace returns the namespace of a service account or of a NamespaceUser, and "" for a person.
func (u User) Namespace() string {
	if rest, ok := strings.CutPrefix(u.Name, serviceAccountPrefix); ok {
		namespace, _, _ := strings.Cut(rest, ":")
		return namespace
	}
	if namespace, ok := strings.CutPrefix(u.Name, namespacePrefix); ok {
		return namespace
	}
	return ""
}
