package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/forecast"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// causesWithoutAdvice are those for which no other gang is in the way.
var causesWithoutAdvice = []string{"", "Blocked", "Incomplete", "Retrying", "TimedOut", string(gang.Storage)}

// addAdvice says what stands in the way of a gang that waits, and what would start instead.
func (w *whyAnswer) addAdvice(ctx context.Context, api client.Reader, c *whyCase) error {
	if w.Waiting.Cause == string(gang.OverQuota) {
		w.addPassedPods(c.pods)
	}
	if c.podsHidden {
		w.Unknown = []string{"what stands in its way, and what would start instead (you may not list its pods)"}
		addDoubts(w.page, w.Unknown)
		return nil
	}
	d := workload.Waiting(c.gang.name, c.gang.census, c.owners)
	if d == nil || slices.Contains(causesWithoutAdvice, w.Waiting.Cause) || gang.Cause(w.Waiting.Cause).HasRoom() {
		return nil
	}
	sight, err := forecast.Look(ctx, api)
	if err != nil {
		return err
	}
	sight.Claims = claimsOfWaiting(ctx, api, c.gang.census.Active[0].Namespace, d)
	f := forecast.New(w.snapshot, sight)
	job, err := f.Job(d, accounting.Owner(c.gang.census.Active[0].Pod))
	if err != nil {
		return err
	}
	advice := f.Advise(job, w.Waiting, c.gang.placed())
	w.Obstacles, w.Unknown, w.Unchecked = advice.Obstacles, advice.Doubts, f.Unchecked()
	if len(w.Obstacles) > 0 {
		title := "In its way; it would have its GPUs if these ended:"
		if w.Waiting.Cause == string(gang.OverQuota) {
			title = "In its way; these count against the quota:"
		} else if !advice.Sure {
			title = "There would be GPUs for it if these ended, though it may wait for something else:"
		}
		w.page.add(inkBold, "", title)
		addFirstRows(w.page, runningRows(w.snapshot, w.Obstacles, "GANG", view.GangName))
	}
	w.ReservedFor = advice.ReservedFor
	if w.ReservedFor != "" {
		w.page.add(inkPlain, "")
		w.page.paragraph(inkPlain, "  ", forecast.BehindReservation(w.ReservedFor))
	}
	w.suggestions = addAlternatives(w.page, advice.Alternatives, advice.Sure)
	if len(advice.Alternatives) == 0 && advice.Complete {
		w.page.add(inkPlain, "", noAlternative)
	}
	addDoubts(w.page, w.Unknown)
	w.page.add(inkFaint, w.snapshot.Omissions()...)
	return nil
}

// addPassedPods names the owner's pods that hold quota and no GPU.
func (w *whyAnswer) addPassedPods(pods []corev1.Pod) {
	rows := [][]string{{"POD", "SCHEDULER", "GPUS"}}
	for i := range pods {
		if pod := &pods[i]; request.PassedGate(pod) && accounting.Owner(pod).Name == w.Waiting.Owner {
			asked := accounting.Quantity(quota.GPU, accounting.Requests(pod)[quota.GPU])
			gpus := strconv.FormatFloat(asked.AsApproximateFloat64(), 'g', 6, 64)
			if len(pod.Spec.ResourceClaims) > 0 {
				gpus = strings.TrimPrefix(gpus+" and its claims", "0 and ")
			}
			rows = append(rows, []string{pod.Name, pod.Spec.SchedulerName, gpus})
		}
	}
	if len(rows) > 1 {
		w.page.add(inkBold, "", "These count against the quota while they wait for another scheduler:")
		addFirstRows(w.page, rows)
	}
}
