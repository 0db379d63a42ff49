// Package quota decides whether a user may hold more. It keeps limits and usage in a Ledger and
// answers with a Refusal that carries its numbers. It does no I/O, reads no clock, and knows
// nothing of pods, gangs or the words shown to people.
package quota

import (
	"strings"
	"time"
	"unicode"
)

// GPU is the resource that counts GPUs.
const GPU = "nvidia.com/gpu"

// Resources holds amounts by Kubernetes resource name. An amount is in thousandths (of a GPU, of a
// CPU), except that memory and storage are in bytes: a large cluster's memory in thousandths would
// not fit an int64.
type Resources map[string]int64

// Add adds n times other to r. A sum that is too large stays at the largest int64.
func (r Resources) Add(other Resources, n int) {
	for name, amount := range other {
		r[name] = Plus(r[name], amount, int64(n))
	}
}

// Share returns what some GiB of one GPU count as, in thousandths of a GPU. It rounds down, so that
// shares which fill a GPU never count as more than one. If the GPU's size is not known (0), a
// share counts as a whole GPU.
func Share(gib, ofGiB int) int64 {
	if gib >= ofGiB {
		return 1000
	}
	return max(1, 1000*int64(gib)/int64(ofGiB))
}

// Period is a calendar period that a limit on GPU-hours lasts for.
type Period string

// The periods.
const (
	Day   Period = "Day"
	Week  Period = "Week"
	Month Period = "Month"
)

// HoursLimit limits the GPU time of one period.
type HoursLimit struct {
	// Limit is in thousandths of a GPU-hour.
	Limit int64
	Per   Period
}

// Spent is the GPU time used in each current period, in thousandths of a GPU-hour.
type Spent map[Period]int64

// Quota is a set of limits and the users whom it covers. A limit that is absent does not bind; a
// limit of zero allows nothing.
type Quota struct {
	Name   string
	Users  []string
	Groups []string
	// Default makes the quota cover whoever no other quota covers.
	Default bool
	// PerUser limits each covered user.
	PerUser Resources
	// Total limits all covered users together, and those of the teams below.
	Total Resources
	// Models limits each user's GPUs of a model, in thousandths, by a name for MatchModel.
	Models map[string]int64
	// Hours limits each user's GPU time, unless it is nil.
	Hours *HoursLimit
	// Guaranteed is each user's floor of GPUs, in thousandths, unless it is nil.
	Guaranteed *int64
	// PriorityClasses has those above the default priority that its users may name, unless it is nil.
	PriorityClasses []string
	// Reject asks that work which does not fit now be refused at submit instead of queued.
	Reject bool
	// Parent, Weight and TotalGuaranteed each make the quota a Team, unless they are zero.
	Parent          string
	Weight          float64
	TotalGuaranteed *int64
	// MaxRuntime and ReclaimIdleAfter are TimeLimits, unless they are nil. Zero lifts another quota's.
	MaxRuntime, ReclaimIdleAfter *time.Duration

	// team is set in a ledger's own copy, if the quota is one.
	team *Team
}

// Charge is what one pod holds.
type Charge struct {
	User      User
	Resources Resources
	// Model is the GPU model of the pod's node, or empty.
	Model string
}

// Kind says which part of a quota an Allowance comes from.
type Kind string

// The kinds of allowance.
const (
	PerUser Kind = "perUser"
	Total   Kind = "total"
	Model   Kind = "gpuModels"
	Hours   Kind = "gpuHours"
)

// Allowance is one limit that binds a user, and how much of it is in use.
type Allowance struct {
	Kind Kind
	// Quota names the quota that sets the limit.
	Quota string
	// Account is who is charged.
	Account string
	// Name is a resource, a model name or a Period, according to Kind.
	Name        string
	Limit, Used int64
	// Reserved is the part of Used that nobody holds yet, under an Outlook.
	Reserved int64
	// Reject is the quota's setting.
	Reject bool
	// OfPeople is set if the quota does not cover the account, but people who work in its namespace.
	OfPeople bool
}

// Refusal is an ask that does not fit an Allowance.
type Refusal struct {
	Allowance
	// Ask is in the unit of the allowance; for Hours, it is in thousandths of a GPU.
	Ask int64
	// Never is true if the ask would not fit even with nothing in use.
	Never bool
}

// Check returns nil if ask fits now. An allowance for a model takes all the GPUs in ask to be of
// that model. Asking for none of a resource always fits, even over its limit.
func (a Allowance) Check(ask Resources) *Refusal {
	amount := ask[GPU]
	if a.Kind == PerUser || a.Kind == Total {
		amount = ask[a.Name]
	}
	fits, never := amount <= a.Limit-a.Used, amount > a.Limit
	if a.Kind == Hours {
		fits, never = a.Used < a.Limit, a.Limit == 0
	}
	if fits || amount <= 0 {
		return nil
	}
	return &Refusal{Allowance: a, Ask: amount, Never: never}
}

// MatchModel reports whether a name in a quota means a GPU model. Each word of the name must be a
// whole word of the model, in the same order, whatever the case and punctuation. So A100 and
// "a100 80gb" match "NVIDIA A100-SXM4-80GB", and A10 does not.
func MatchModel(name, model string) bool {
	want, name := cutWord(name)
	for want != "" && model != "" {
		var have string
		have, model = cutWord(model)
		if !strings.EqualFold(have, want) {
			continue
		}
		want, name = cutWord(name)
		if want == "" {
			return true
		}
	}
	return false
}

func isGap(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// cutWord does not allocate, since the planner matches models for every node that it tries.
func cutWord(text string) (word, rest string) {
	text = strings.TrimLeftFunc(text, isGap)
	if end := strings.IndexFunc(text, isGap); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), isGap)
}
