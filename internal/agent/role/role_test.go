package role_test

import (
	"testing"
	"time"

	"gangline.dev/gangline/internal/agent/role"
)

func TestWhoHandsOutTheGPUs(t *testing.T) {
	one, two := []string{"nvidia-gpu.sock"}, []string{"nvidia-gpu.sock", "nvidia.sock"}
	var (
		alone      = role.Facts{Possible: true}
		beside     = role.Facts{Possible: true, Others: one, Sockets: one}
		crowded    = role.Facts{Possible: true, Others: two, Sockets: two}
		withShares = role.Facts{Possible: true, Others: one, Sockets: one, Shares: 1}
		starting   = role.Facts{Possible: true, Starting: true}
		down       = role.Facts{}
		dra        = role.Facts{Possible: true, DRA: true}
		draPod     = role.Facts{Possible: true, DRAPod: true}
		claims     = role.Facts{Possible: true, Claims: true}
	)
	type step struct {
		second int
		facts  role.Facts
		want   string
	}
	for name, c := range map[string]struct {
		mode, last role.Mode
		steps      []step
	}{
		"a new node without a plugin is managed at once": {role.Auto, "", []step{{0, alone, "manage"}}},
		"the other plugin starts first":                  {role.Auto, "", []step{{0, beside, "observe"}}},
		"the agent starts first":                         {role.Auto, "", []step{{0, alone, "manage"}, {1, beside, "observe"}}},
		"a plugin that restarts keeps its place": {role.Auto, "", []step{
			{0, beside, "observe"}, {59, alone, "observe"}, {60, beside, "observe"}, {119, alone, "observe"}, {120, alone, "manage"},
		}},
		"time without a kubelet or a driver does not count": {role.Auto, "", []step{
			{0, beside, "observe"}, {900, down, "observe"}, {959, alone, "observe"}, {960, alone, "manage"},
		}},
		"after a reboot the other plugin is awaited": {role.Auto, role.Observe, []step{{0, alone, "observe"}, {60, alone, "manage"}}},
		"a plugin's pod is awaited longer, and not for ever": {role.Auto, "", []step{
			{0, starting, "observe"}, {599, starting, "observe"}, {600, starting, "manage"}, {601, starting, "manage"},
		}},
		"a broken plugin's pod does not delay a restart": {role.Auto, role.Manage, []step{{0, starting, "manage"}}},
		"shares end before the other plugin takes over": {role.Auto, role.Manage, []step{
			{0, withShares, "leave"}, {900, withShares, "leave"}, {901, beside, "observe"}, {902, withShares, "observe"},
		}},
		"a plugin that goes while shares run leaves no gap": {role.Auto, role.Manage, []step{{0, withShares, "leave"}, {1, alone, "manage"}}},
		"manage never steps aside":                          {role.Manage, role.Observe, []step{{0, alone, "manage"}, {1, beside, "manage, in conflict"}}},
		"a DRA driver that comes later does not wait for shares": {role.Auto, "", []step{
			{0, alone, "manage"}, {1, role.Facts{Possible: true, DRA: true, Shares: 1}, "observe"},
		}},
		"a DRA driver that restarts keeps its place": {role.Auto, "", []step{
			{0, dra, "observe"}, {59, alone, "observe"}, {60, dra, "observe"}, {119, alone, "observe"}, {120, alone, "manage"},
		}},
		"its pod keeps the place for as long as it is there": {role.Auto, "", []step{
			{0, draPod, "observe"}, {9000, draPod, "observe"}, {9059, alone, "observe"}, {9060, alone, "manage"},
		}},
		"and so do its claims":                              {role.Auto, "", []step{{0, dra, "observe"}, {9000, claims, "observe"}, {9001, alone, "manage"}}},
		"a driver's pod that never starts takes no GPU out": {role.Auto, role.Manage, []step{{0, draPod, "manage"}}},
		"manage beside a DRA driver":                        {role.Manage, "", []step{{0, dra, "manage, in conflict"}}},
		"another plugin beside a DRA driver":                {role.Auto, "", []step{{0, role.Facts{Possible: true, DRA: true, Others: one, Sockets: one}, "observe, in conflict"}}},
		"observe never takes over": {role.Observe, role.Manage, []step{
			{0, withShares, "observe"}, {900, alone, "observe"}, {901, crowded, "observe, in conflict"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := role.Decider{Mode: c.mode, Last: c.last, TakeoverAfter: time.Minute}
			for _, s := range c.steps {
				if got := words(d.Step(s.facts, time.Unix(int64(1000+s.second), 0))); got != s.want {
					t.Fatalf("at second %d: got %q, want %q", s.second, got, s.want)
				}
			}
		})
	}
}

func words(r role.Role) string {
	text := "manage"
	if r.Observing {
		text = "observe"
	} else if r.Leaving {
		text = "leave"
	}
	if r.Conflict {
		text += ", in conflict"
	}
	return text
}
