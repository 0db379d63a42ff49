package estimate_test

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/queue"
	. "gangline.dev/gangline/test/gangtest"
)

// A field that refers to something is in one of these lists. Of a shared one, neither side ever changes
// what it refers to, or that has a lock. The copy of a queue has its own of the others.
var (
	shared = strings.Fields(`
		cluster.Node.Wiring cluster.Node.UUIDs cluster.Node.Domains cluster.Node.MemoryGiB cluster.Node.Inventory cluster.Node.Resources
		cluster.Network.levels cluster.Empty.levels cluster.Changes.listed cluster.Occupant.Terms cluster.Occupant.allocation
		cluster.Bookings.all cluster.bookedPlace.booking gang.BookedPlace.UUIDs
		gang.Member.Pod gang.Member.Charge gang.Choice.Charge gang.Place.UUIDs gang.Place.Devices gang.Terms.Extras gang.Terms.Hosts gang.Segments.Skipped
		devices.Claim.Requests devices.Claim.Constraints
		queue.entry.reserved queue.entry.deferred
		quota.User.Groups quota.Charge.Resources quota.Ledger.people quota.Ledger.namespaces quota.Ledger.outlook quota.holder.limits
		quota.Quota.Users quota.Quota.Groups quota.Quota.PerUser quota.Quota.Total quota.Quota.Models quota.Quota.Hours quota.Quota.Guaranteed
		quota.Quota.PriorityClasses quota.Quota.TotalGuaranteed quota.Quota.MaxRuntime quota.Quota.ReclaimIdleAfter`)
	// sharedValues are maps that are copied, and whose values are shared.
	sharedValues = strings.Fields(`cluster.Cluster.holds cluster.Terms.formerHosts quota.Ledger.spent`)
	// dropped are caches, which a copy starts without.
	dropped = strings.Fields(`cluster.nodeState.claimed queue.class.reasons queue.screen.pools`)
	own     = strings.Fields(`
		cluster.Bookings.byNode cluster.Bookings.edges cluster.Cluster.ledger cluster.Empty.asItIs cluster.Empty.nodes cluster.Empty.repaired
		cluster.Network.domains cluster.Nodes.byName cluster.Nodes.capacity cluster.Nodes.sorted cluster.Occupant.host cluster.Roster.byGang
		cluster.Roster.byID cluster.Roster.ledger cluster.Terms.byGang cluster.Terms.idle cluster.Terms.priorities cluster.heldPlace.hold cluster.heldPlace.place
		cluster.nodeState.bare cluster.nodeState.booked cluster.nodeState.held cluster.nodeState.occupants cluster.nodeState.path
		devices.Claim.Select fair.Rank.teams fair.Shares.cluster fair.Shares.past fair.Shares.teams fair.Shares.users gang.Devices.Claim
		gang.Gang.Groups gang.Group.Waiting gang.Hold.Awaited gang.Hold.Follows gang.Hold.Places gang.Member.Otherwise gang.Place.Member
		gang.Pool.Nodes place.Least.alike place.Least.pool queue.Queue.away queue.Queue.cluster queue.agenda.order queue.agenda.resumed
		queue.agenda.screen queue.agenda.timers queue.class.entries queue.entry.class queue.entry.gang queue.entry.hold queue.entry.inTheWay
		queue.entry.stuck queue.holds.cluster queue.holds.of queue.holds.stalled queue.later.lists queue.line.classes queue.line.cluster
		queue.line.entries queue.line.priorities queue.line.timers queue.order.byAccount queue.order.classes queue.order.cluster queue.order.pending
		queue.order.shares queue.rank.by queue.screen.queue queue.teamTurns.lastOutOfTurn queue.unexplained.missing queue.unexplained.old
		queue.wakeups.queue quota.Ledger.accounts quota.Ledger.holders quota.Ledger.totals quota.Quota.team
		quota.Team.Parent quota.Team.Teams quota.Team.quota quota.holder.account quota.holder.quotas quota.holder.team quota.holder.totals
		quota.rules.byGroup quota.rules.byUser quota.rules.defaults quota.rules.groupsByDigest quota.rules.quotas quota.rules.root quota.sums.high
		cluster.Terms.guests gang.Terms.Movable gang.Movable.Gang queue.Moves.holds queue.Moves.byGang
		quota.sums.low quota.usage.models quota.usage.resources`)
)

func fieldName(of reflect.Type, i int) string { return of.String() + "." + of.Field(i).Name }

var timeType = reflect.TypeFor[time.Time]()

// references collects the fields that refer to something, in a type and in all that it does not share.
func references(of reflect.Type, seen map[reflect.Type]bool, found map[string]bool) (refers bool) {
	switch of.Kind() {
	case reflect.Map:
		references(of.Key(), seen, found)
		fallthrough
	case reflect.Pointer, reflect.Slice:
		references(of.Elem(), seen, found)
		return true
	case reflect.Func, reflect.Interface, reflect.Chan:
		return true
	case reflect.Array:
		return references(of.Elem(), seen, found)
	case reflect.Struct:
		if seen[of] || of == timeType {
			return false
		}
		seen[of] = true
		for i := range of.NumField() {
			if name := fieldName(of, i); !slices.Contains(shared, name) && !slices.Contains(dropped, name) && references(of.Field(i).Type, seen, found) {
				found[name] = true
			}
		}
	}
	return false
}

func TestEachFieldOfTheQueueIsCopiedOrSafeToShare(t *testing.T) {
	found := map[string]bool{}
	references(reflect.TypeFor[queue.Queue](), map[reflect.Type]bool{}, found)
	maps.DeleteFunc(found, func(name string, _ bool) bool {
		return slices.Contains(own, name) || slices.Contains(sharedValues, name)
	})
	if len(found) > 0 {
		t.Errorf("have the package's copy.go copy these fields, unless they never change, and list them in this test: %s", slices.Sorted(maps.Keys(found)))
	}
}

type address struct {
	at uintptr
	of reflect.Type
}

// addresses collects what can be reached from a value without going through a shared field, each with a field that refers to it.
func addresses(v reflect.Value, field string, found map[address]string) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice:
		a := address{v.Pointer(), v.Type()}
		if v.IsNil() || v.Kind() == reflect.Slice && v.Cap() == 0 || found[a] != "" {
			return
		}
		found[a] = field
	}
	switch v.Kind() {
	case reflect.Pointer:
		addresses(v.Elem(), field, found)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			addresses(v.Index(i), field, found)
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			addresses(key, field, found)
			if !slices.Contains(sharedValues, field) {
				addresses(value, field, found)
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if name := fieldName(v.Type(), i); v.Type() != timeType && !slices.Contains(shared, name) {
				addresses(v.Field(i), name, found)
			}
		}
	}
}

func TestACopySharesNothingThatChanges(t *testing.T) {
	for seed := range uint64(12) {
		s := randomSite(t, rand.New(rand.NewPCG(seed, 3)), 4, 40, time.Hour)
		ours, theirs := map[address]string{}, map[address]string{}
		copied := queue.CopyOf(s.Queue)
		addresses(reflect.ValueOf(s.Queue), "queue", ours)
		addresses(reflect.ValueOf(copied), "copy", theirs)
		for a, field := range theirs {
			if ours[a] != "" {
				t.Fatalf("seed %d: the copy's %s is the original's %s", seed, field, ours[a])
			}
		}
	}
}

func TestARunAsksNoClaimOfTheOriginalAboutItsDevices(t *testing.T) {
	s, asked := newSite(t, 0, nil), 0
	inventory := devices.NewInventory([]devices.Device{{ID: "card", GPU: devices.NoGPU}}, nil, nil)
	node := NodeOf("n0", "dgx1-v100")
	node.Inventory = inventory
	s.Cluster.SetNode(node)
	claim := &devices.Claim{Requests: []devices.Request{{Name: "card", Count: 1}}, Select: func(*devices.Inventory) *devices.Selection {
		asked++
		return &devices.Selection{Accepts: [][]int{{0}}, Skips: []bool{false}}
	}}
	withCard := func(g *gang.Gang) { g.Waiting()[0].Devices.Claim = claim }
	s.submit("running", 1, 1, withCard, Runtime(time.Hour))
	s.submit("waiting", 1, 1, withCard)

	asked = 0
	got := s.estimate(estimate.DefaultEffort).ByGang["waiting"]

	if want := (estimate.Estimate{Start: Epoch.Add(time.Hour)}); got != want || asked != 1 {
		t.Errorf("the estimate is %+v after %d questions, want %+v after the one for the copy", got, asked, want)
	}
}
