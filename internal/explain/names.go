package explain

import (
	"regexp"
	"strings"

	"gangline.dev/gangline/pkg/quota"
)

// This file has the rule that a message names nothing of another namespace than its reader's.

const (
	stranger  = "a gang of another namespace"
	tagLength = 8
)

var (
	taggedStranger = regexp.MustCompile(stranger + ` \(([0-9a-f]+)\)`)
	filterError    = regexp.MustCompile(`running "(\w+)" filter plugin: `)
)

// Tag returns the start of a UID, which stands for a gang or a pod whose name may not be shown.
func Tag(uid string) string { return uid[:min(len(uid), tagLength)] }

// gangFor names a gang to a reader, which is a namespace or the name of a gang.
func gangFor(reader, name, uid string) string {
	switch {
	case neighbours(reader, name):
		return "gang " + name
	case uid == "":
		return stranger
	}
	return stranger + " (" + Tag(uid) + ")"
}

// neighbours reports whether two names, each a namespace or that of a gang, are of one namespace.
func neighbours(a, b string) bool {
	a, _, _ = strings.Cut(a, "/")
	b, _, _ = strings.Cut(b, "/")
	return a == b
}

// Reveal names the gangs of other namespaces in a message, as far as nameOf knows their tags.
func Reveal(message string, nameOf func(tag string) string) string {
	return taggedStranger.ReplaceAllStringFunc(message, func(phrase string) string {
		if name := nameOf(taggedStranger.FindStringSubmatch(phrase)[1]); name != "" {
			return "gang " + name
		}
		return phrase
	})
}

// FilterAnswer returns what one of kube-scheduler's filters said, as a waiting pod may know it. A
// refusal speaks only of that pod and the node. An error may be about any pod on the node, so it is left out.
func FilterAnswer(answer string) string {
	if found := filterError.FindStringSubmatch(answer); found != nil {
		return "the filter " + found[1] + " fails with an error, which the scheduler logs at -v=2"
	}
	return answer
}

// PublicUser returns a user's name as every namespace may know it. That of a service account or a
// namespace names the namespace, so for those it returns "".
func PublicUser(name string) string {
	if (quota.User{Name: name}).Namespace() != "" {
		return ""
	}
	return name
}
