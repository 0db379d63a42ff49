package main

import "testing"

func TestTheLedgerRefusesWrongBinds(t *testing.T) {
	first := sighting{pod: "a-0", gang: "a", node: "n", uuids: "GPU-1,GPU-2", gpus: 2, apart: true}
	for name, next := range map[string]sighting{
		"a full node":        {pod: "b-0", gang: "b", node: "n", uuids: "GPU-3,GPU-4,GPU-5,GPU-6,GPU-7,GPU-8,GPU-9", gpus: 7},
		"a GPU that is held": {pod: "b-0", gang: "b", node: "n", uuids: "GPU-2", gpus: 1},
		"a peer's node":      {pod: "a-1", gang: "a", node: "n", uuids: "GPU-3,GPU-4", gpus: 2, apart: true},
	} {
		for _, ended := range []bool{false, true} {
			l := newLedger(true)
			later := first
			later.deleted, later.ended = true, ended
			for _, s := range []sighting{first, later} {
				if _, err := l.note(s); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := l.note(next); (err == nil) != ended {
				t.Errorf("a bind to %s, with the holder ended: %t, gave the error %v", name, ended, err)
			}
		}
	}
}
