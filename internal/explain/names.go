package explain

import "gangline.dev/gangline/pkg/quota"

// PublicUser returns a user's name as every namespace may know it. That of a service account or a
// namespace names the namespace, so for those it returns "".
func PublicUser(name string) string {
	if (quota.User{Name: name}).Namespace() != "" {
		return ""
	}
	return name
}
