package explain_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// scene is a cluster on which the gang "job" has been submitted. The same seed gives the same scene.
type scene struct {
	*World
	job *gang.Gang
	// running has the GPUs of each other gang that runs, and others their keys.
	running map[string]int
	others  []string
}

func newScene(t *testing.T, seed uint64) *scene {
	random := rand.New(rand.NewPCG(seed, 18))
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := &scene{World: NewWorld(t, "rack"), running: map[string]int{}}
	for i := range 2 + random.IntN(4) {
		name := fmt.Sprint("n", i)
		s.AddNodes(1, []string{"dgx1-v100", "hgx-h100"}[random.IntN(2)], InDomains(strconv.Itoa(i/2)), func(n *cluster.Node) {
			if oneIn(6) {
				n.Unavailable, n.Allocatable, n.Fault = topology.SetOf(random.IntN(8)), 7, "XID 79"
			}
		})
		for busy := random.IntN(4); busy > 0; busy-- {
			if gpus := s.Cluster.Free(name) & topology.Set(random.IntN(256)&random.IntN(256)); gpus != 0 {
				key := fmt.Sprint(name, "-", busy)
				s.Occupy(key, name, gpus, By("other"), Runtime(time.Duration(1+random.IntN(5))*time.Hour), CPUs(random.Int64N(12)))
				s.running[key], s.others = gpus.Len(), append(s.others, key)
			}
		}
		s.Cordoned[name], s.Tainted[name] = oneIn(8), oneIn(12)
	}
	if oneIn(3) {
		s.Submit("large", 2, 8, By("other"), Runtime(time.Hour))
		s.Pass(6 * time.Minute)
		s.Run()
		s.running["large"], s.others = 16, append(s.others, "large")
	}
	if oneIn(6) {
		s.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "team", Users: []string{"user"}, PerUser: GPULimit(12)}})
	}
	size := []int{1, 2, 3, 4, 4, 6, 8}[random.IntN(7)]
	s.job = s.Gang("job", 1+random.IntN(4), size, NVLink(gang.Policy(random.IntN(3))), CPUs(4*random.Int64N(10)),
		Within([]string{"", "", "", "rack", gang.WithinNode}[random.IntN(5)]))
	if oneIn(3) {
		master := s.job.Waiting()[0]
		master.Shape, master.Charge["cpu"] = "master", 1
	}
	if oneIn(3) {
		Segments(1+random.IntN(3), []string{gang.WithinNVLink, gang.WithinNode, "rack"}[random.IntN(3)])(s.job)
	}
	s.Queue.Set(s.job)
	s.Run()
	return s
}

func (s *scene) message() string { return explain.Waiting("job", s.Reasons["job"], s.Now) }

func (s *scene) starts() bool {
	s.Queue.Retry()
	s.Run()
	return s.Where("job") != ""
}

func (s *scene) edit(change func(*gang.Gang)) {
	job := *s.job
	job.Groups = slices.Clone(job.Groups)
	change(&job)
	s.Queue.Set(&job)
}

func (s *scene) endOthers() {
	s.Finish(s.others...)
	s.Pass(time.Hour)
}

func (s *scene) mendGPUs() {
	for _, n := range slices.Clone(s.Cluster.Nodes.All()) {
		mended := *n
		mended.Unavailable, mended.Allocatable = 0, 8
		s.Cluster.SetNode(mended)
	}
}

func (s *scene) liftQuota() { s.Cluster.Ledger().SetQuotas(nil) }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// claims has each thing that a message can say of the future. Each test does as it says to a fresh
// scene, and reports whether it came true.
var claims = map[string]func(s *scene, found []string) bool{
	`Set gangline.dev/nvlink: any to start now`: func(s *scene, _ []string) bool {
		s.edit(NVLink(gang.Any))
		return s.starts()
	},
	`Remove gangline.dev/within to start now`: func(s *scene, _ []string) bool {
		s.edit(Within(""))
		return s.starts()
	},
	`Set gangline.dev/nvlink: any and remove gangline.dev/within to start now`: func(s *scene, _ []string) bool {
		s.edit(func(g *gang.Gang) { g.NVLink, g.Groups[0].Within = gang.Any, "" })
		return s.starts()
	},
	`Without segments it would start now`: func(s *scene, _ []string) bool {
		s.edit(func(g *gang.Gang) { g.Groups[0].Segments = gang.Segments{} })
		return s.starts()
	},
	`With (\d+) pods? it would start now`: func(s *scene, found []string) bool {
		n := number(found[1])
		s.Finish("job")
		s.edit(func(g *gang.Gang) { g.Groups[0].Waiting, g.Groups[0].Need, g.Since = g.Waiting()[:n], n, s.Now })
		return s.starts()
	},
	`should start by (.*) UTC .* it may use that room meanwhile`: func(s *scene, found []string) bool {
		until, _ := time.Parse("2006 Jan 2 15:04", "2026 "+found[1])
		s.edit(Runtime(until.Sub(s.Now) - 2*time.Minute))
		return s.starts()
	},
	`From (.*) UTC .* it takes the best there is`: func(s *scene, found []string) bool {
		s.Now, _ = time.Parse("2006 Jan 2 15:04", "2026 "+found[1])
		return s.starts() || s.Reasons["job"].Cause != gang.NoLinkedSet || s.job.Groups[0].Within != ""
	},
	`At least (\d+) more must come free`: func(s *scene, found []string) bool {
		// Whichever gangs end, as long as they free fewer.
		left := number(found[1]) - 1
		rand.New(rand.NewPCG(uint64(s.Made), 0)).Shuffle(len(s.others), func(i, j int) { s.others[i], s.others[j] = s.others[j], s.others[i] })
		for _, key := range s.others {
			if s.running[key] <= left {
				left -= s.running[key]
				s.Finish(key)
			}
		}
		s.edit(NVLink(gang.Any))
		return !s.starts()
	},
	`^(Does not fit the present nodes|No eligible node)`: func(s *scene, _ []string) bool {
		s.endOthers()
		s.mendGPUs()
		s.liftQuota()
		clear(s.Cordoned)
		return !s.starts()
	},
	`^Waiting for (GPUs|nodes) that are out of [^:]*:(?:.*(See kubectl))?`: func(s *scene, found []string) bool {
		s.endOthers()
		if s.starts() {
			return false
		}
		if found[2] != "" {
			s.mendGPUs()
		}
		if found[1] == "nodes" {
			clear(s.Cordoned)
		}
		return s.starts()
	},
	`^Waiting (for GPUs:|for GPUs on one|for a suitable|for NVLink|for one|for room|for whole|behind)`: func(s *scene, _ []string) bool {
		s.endOthers()
		return s.starts()
	},
	`^Over quota.*so it can never fit`: func(s *scene, _ []string) bool {
		s.endOthers()
		return !s.starts()
	},
}

func TestWhatAMessageSaysComesTrue(t *testing.T) {
	tried, patterns := map[string]int{}, map[string]*regexp.Regexp{}
	for claim := range claims {
		patterns[claim] = regexp.MustCompile(claim)
	}
	promise := regexp.MustCompile(`\bstart(s| now| sooner)\b`)
	for seed := range uint64(3000) {
		s := newScene(t, seed)
		if s.Where("job") != "" {
			continue
		}
		message := s.message()
		all := s.job.Waiting()
		if needs := "needs " + explain.Counted(len(all), "pod"); s.Reasons["job"].Quota == nil && !strings.Contains(message, needs) {
			t.Errorf("seed %d: %q should say %q", seed, message, needs)
		}
		untested := message
		for claim, comesTrue := range claims {
			if found := patterns[claim].FindStringSubmatch(message); found != nil {
				tried[claim]++
				untested = strings.Replace(untested, found[0], "", 1)
				if !comesTrue(newScene(t, seed), found) {
					t.Errorf("seed %d: %q is false in: %s", seed, found[0], message)
				}
			}
		}
		if promise.MatchString(untested) {
			t.Errorf("seed %d: no test follows the advice in: %s", seed, message)
		}
	}
	for claim := range claims {
		if tried[claim] == 0 {
			t.Errorf("no message matched %s", claim)
		}
	}
}

func TestTheFiguresAreThoseOfTheWholeGang(t *testing.T) {
	leave := func(w *World, free ...int) {
		w.AddNodes(len(free), "hgx-h100")
		for i, gpus := range free {
			if gpus < 8 {
				w.Occupy(fmt.Sprint("busy-", i), fmt.Sprint("n", i), Span(gpus, 7))
			}
		}
	}
	deadGPU := func(n *cluster.Node) { n.Unavailable, n.Allocatable, n.Fault = topology.SetOf(7), 7, "XID 79" }
	withMaster := func(g *gang.Gang) { g.Waiting()[0].Shape = "master" }
	for name, c := range map[string]struct {
		given func(*World)
		want  string
	}{
		"5, 2 and 2 GPUs are free": {func(w *World) {
			leave(w, 5, 2, 2)
			w.Submit("job", 3, 4)
		}, "9 of those 12 are free. At least 4 more must come free"},
		"the GPU that it lacks is dead": {func(w *World) {
			leave(w, 0)
			w.AddNodes(1, "hgx-h100", deadGPU)
			w.Submit("job", 1, 8)
		}, "7 of those 8 are free. At least 8 more must come free"},
		"a master and a worker, and a dead GPU": {func(w *World) {
			leave(w, 8)
			w.AddNodes(1, "hgx-h100", deadGPU)
			w.Submit("job", 2, 8, withMaster)
		}, "out of use: gang job needs 2 pods x 8 GPUs, and without them 1 of 2 fits, even if no other job runs. On n1: XID 79."},
		"its own member has the only sound node": {func(w *World) {
			leave(w, 8)
			w.AddNodes(1, "hgx-h100", deadGPU)
			w.Occupy("job", "n0", Span(0, 7))
			w.Submit("job", 1, 8, func(g *gang.Gang) { g.Waiting()[0].ID = "job/new" })
		}, "Waiting for GPUs that are out of use"},
		"a master counts among the GPUs": {func(w *World) {
			leave(w, 8, 0, 0, 0)
			w.Submit("job", 4, 8, withMaster)
		}, "needs 4 pods x 8 GPUs, and 8 of those 32 are free. At least 24 more"},
		"a master counts among the pods": {func(w *World) {
			leave(w, 7, 3, 3, 3, 3)
			w.Submit("job", 4, 4, withMaster)
		}, "needs 4 pods x 4 GPUs, and 1 of 4 fits"},
		"a node is only cordoned": {func(w *World) {
			leave(w, 8, 8)
			w.Cordoned["n1"] = true
			w.Submit("job", 2, 8)
		}, "out of service: gang job needs 2 pods x 8 GPUs, and without them 1 of 2 fits, even if no other job runs. Out of service: cordoned (1 node)."},
		"it is too large even for the cordoned node": {func(w *World) {
			leave(w, 8, 8)
			w.Cordoned["n1"] = true
			w.Submit("job", 3, 8)
		}, "Does not fit the present nodes"},
		"a segment has lost its room": {func(w *World) {
			leave(w, 8, 7, 7)
			w.Submit("job", 4, 4, Segments(2, gang.WithinNVLink))
		}, "Waiting for whole segments: gang job needs 4 pods x 4 GPUs in segments of 2, each within one NVLink domain, and 1 of its 2 segments fits now."},
		"its segments need a cordoned node": {func(w *World) {
			leave(w, 8, 8, 8)
			w.Cordoned["n1"] = true
			w.Submit("job", 15, 1, Segments(5, gang.WithinNode))
		}, "out of service: gang job needs 15 pods x 1 GPU in segments of 5, each within one node, and without them 2 of its 3 segments fit"},
		"its segments are too large": {func(w *World) {
			leave(w, 8, 8)
			w.Submit("job", 4, 4, Segments(3, gang.WithinNode), withMaster)
		}, "Does not fit the present nodes: gang job needs 4 pods x 4 GPUs in segments of 3, each within one node, and 1 of its 2 segments fits, even if"},
		"it is over quota for now, and too large for ever": {func(w *World) {
			leave(w, 0, 8)
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "team", Default: true, PerUser: GPULimit(24)}})
			w.Submit("job", 3, 8)
		}, "Does not fit the present nodes"},
	} {
		w := NewWorld(t)
		c.given(w)
		w.Expect("")
		if got := explain.Waiting("job", w.Reasons["job"], w.Now); !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}
