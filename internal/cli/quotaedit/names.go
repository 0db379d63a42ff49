package quotaedit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// SplitNames reads a list of users or groups as people paste it: with commas, semicolons, tabs or line
// ends between the names. A name such as cn=ml,ou=groups keeps its commas, and every name its spaces.
func SplitNames(text string) []string {
	names := []string{}
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || unicode.IsControl(r) }) {
		pieces := []string{part}
		if !strings.Contains(part, "=") {
			pieces = strings.Split(part, ",")
		}
		for _, piece := range pieces {
			if name := strings.TrimSpace(piece); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

func editNames(names, add, remove []string, noun string) ([]string, error) {
	is := func(name string) func(string) bool {
		return func(other string) bool { return strings.TrimSpace(other) == strings.TrimSpace(name) }
	}
	for _, name := range remove {
		if !slices.ContainsFunc(names, is(name)) {
			return nil, &Invalid{noun + "s", fmt.Sprintf("the quota does not name the %s %.200q", noun, name)}
		}
	}
	for _, name := range remove {
		names = slices.DeleteFunc(names, is(name))
	}
	for _, name := range add {
		name = strings.TrimSpace(name)
		switch {
		case name == "":
			return nil, &Invalid{noun + "s", "a " + noun + "'s name cannot be empty"}
		case strings.ContainsFunc(name, unicode.IsControl):
			return nil, &Invalid{noun + "s", fmt.Sprintf("%.80q has a line end or another control character, which no %s's name has", name, noun)}
		case !slices.ContainsFunc(names, is(name)):
			names = append(names, name)
		}
	}
	return names, nil
}
