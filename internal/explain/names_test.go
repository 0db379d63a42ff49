package explain

import "testing"

func TestNamesAreHiddenAndRevealed(t *testing.T) {
	known := func(tag string) string { return map[string]string{"3f2a1b9c": "lab/gpt"}[tag] }
	check(t, []message{
		{PublicUser("ann"), "ann"},
		{PublicUser("namespace:lab"), ""},
		{PublicUser("system:serviceaccount:lab:ci"), ""},
		{Reveal(gangFor("train/bert", "lab/gpt", "3f2a1b9c-0000")+".", known), "gang lab/gpt."},
		{Reveal(gangFor("train/bert", "lab/old", "77aa00ff-0000"), known), "a gang of another namespace (77aa00ff)"},
		{FilterAnswer("Insufficient cpu"), "Insufficient cpu"},
		{
			FilterAnswer(`running "NodeVolumeLimits" filter plugin: PVC lab/gpt-data was not created for pod lab/gpt (pod is not owner)`),
			"the filter NodeVolumeLimits fails with an error, which the scheduler logs at -v=2",
		},
	})
}
