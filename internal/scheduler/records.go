package scheduler

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/record"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// endAwaitedFor is how long a gang's notes wait to learn how a pod that has gone ended. The watch of
// finished pods is normally milliseconds behind that of the others.
const endAwaitedFor = time.Second

// records tells the recorder what happens to each gang, and gives a new leader what the records have.
type records struct {
	recorder *record.Recorder
	gangs    *gangs
	started  bool
	// inherited has the progress of the gangs that this leader has not reviewed yet, by key.
	inherited map[string]v1alpha1.GangProgress
	// ends has the phase of each pod that has just finished, by UID.
	ends *cache.Expiring
	// doubts has, by key, the gangs that have lost pods whose ends are not known yet.
	doubts map[string]*doubt
}

// recorded is what a gang's record is made from, beside its state.
type recorded struct {
	// note is the last that was made. Its subject is set once the gang is known to be a real one.
	note record.Note
	// preempted is the message of its last preemption.
	preempted string
	// failedPod names the first pod that has failed by itself since the gang's last successful attempt.
	failedPod string
}

// doubt holds back a gang's notes, so that a pod that has succeeded is not recorded as lost.
type doubt struct {
	gone  []*podState
	notes []func()
}

func newRecords(client *apiclient.Client, settings record.Settings, all *gangs) *records {
	inNamespace := func(namespace string) record.Client { return client.Gangs(namespace) }
	return &records{
		recorder: record.New(inNamespace, outcomeIn(all.readers.objects), settings),
		gangs:    all, ends: cache.NewExpiring(), doubts: map[string]*doubt{},
	}
}

// load reads what earlier leaders have left.
func (r *records) load(ctx context.Context) {
	var err error
	r.inherited, err = r.recorder.Load(ctx)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Waits and kept places start afresh")
	}
	for key, progress := range r.inherited {
		comeback := comebackFrom(progress.Comeback)
		r.gangs.comebacks.note(progress.Comeback.Series, key, comeback)
		r.gangs.moves.inherit(comeback.To)
	}
}

// start begins to write, once every gang that a new leader has found has been reviewed.
func (r *records) start(ctx context.Context) {
	if !r.started {
		r.started, r.inherited = true, nil
		go r.recorder.Run(ctx)
	}
}

// resume has a gang go on where an earlier leader left it. It comes before the gang's first review.
func (r *records) resume(g *gangState, now time.Time) {
	progress, found := r.inherited[g.key]
	if found && len(g.pods) > 0 {
		delete(r.inherited, g.key)
		g.life, g.recorded.preempted = r.gangs.stateFrom(progress, g, now), progress.Stop.Message
		g.moving.uid = progress.Wait.Host
	}
}

// finished notes how a pod has ended. The pod is nil if it has been deleted since.
func (r *records) finished(pod *corev1.Pod) {
	if pod != nil {
		r.ends.Set(pod.UID, pod.Status.Phase, endKnownWithin)
	}
}

// endOf returns the phase in which a pod that has gone ended, or "" if it was deleted or that is not known.
func (r *records) endOf(p *podState) corev1.PodPhase {
	phase, known := r.ends.Get(p.pod.UID)
	if !known || p.leaving() {
		return ""
	}
	return phase.(corev1.PodPhase)
}

// reviewed records a gang as a review has left it. Gone is what gangState.gone had before.
func (r *records) reviewed(g *gangState, o *lifecycle.Observation, gone []*podState, now time.Time) {
	if o.Attempting || o.News.Ended != nil {
		r.recorder.Bound()
	}
	if o.Loading || !r.gangs.identifyRecord(g) {
		return
	}
	r.awaitEnds(g.key, gone, now)
	n := &g.recorded.note
	before := n.Phase
	if a := o.News.Ended; a != nil && a.Failure == nil {
		n.Placed = explain.Placed(g.name, a.Plan)
		if !o.News.Failed {
			g.recorded.failedPod = ""
		}
	}
	switch {
	case g.news.Stopped != nil && !g.news.Stopped.ForHardware:
		// The review that follows at once knows why the gang is being stopped.
	case o.Attempting:
		if o.News.Began != nil {
			n.Phase, n.Progress = v1alpha1.GangPhase(g.life.Phase), r.gangs.progressOf(g)
			n.Reason, n.Message = g.reasonWhileBinding()
			r.set(g.key, *n, now)
		}
	case len(o.Placed)+len(o.Waiting)+o.Gated+o.Leaving == 0:
		r.leave(g, gone, now)
	default:
		r.gangs.fillNote(g, o, now)
		if len(o.Placed) == 0 && o.Leaving > 0 && n.Phase != v1alpha1.GangStopping && before != n.Phase {
			// The gang has new pods already, so its phase does not show that the old ones were stopped.
			stopping := *n
			stopping.Phase = v1alpha1.GangStopping
			stopping.Reason, stopping.Message = g.whyStopping()
			r.set(g.key, stopping, now)
		}
		r.set(g.key, *n, now)
	}
}

// explained records the queue's reason why a gang waits, and the clocks of that wait.
func (r *records) explained(g *gangState, now time.Time) {
	n := &g.recorded.note
	if n.Phase == "" {
		return
	}
	if n.Phase != v1alpha1.GangDegraded {
		n.Reason, n.Message = string(g.why.cause), g.why.message
	}
	n.Progress.Wait = r.gangs.waitOf(g)
	r.set(g.key, *n, now)
}

// preempted records for whom some or all of a gang's pods are evicted.
func (r *records) preempted(g *gangState, victims []*podState, grounds gang.Grounds, by *gang.Gang, now time.Time) {
	message := explain.Preempted(g.name, grounds, by)
	g.recorded.preempted = message
	reason, shrinks := reasonPreempted, grounds == gang.Extra
	if grounds == gang.Idle {
		reason, shrinks = report.EvictionEvents[report.Reclaimed], r.gangs.cluster.Roster.Staying(g.key) > 0
	}
	if shrinks && len(victims) > 0 {
		var names []string
		for _, p := range victims {
			names = append(names, p.pod.Name)
		}
		r.recorder.Shrunk(g.key, reason, explain.First(4, names)+": "+message, now)
	}
}

func (r *records) set(key string, n record.Note, now time.Time) {
	r.post(key, func() { r.recorder.Set(key, n, now) })
}

// leave records that a gang has no pod left that waits, runs or is ending.
func (r *records) leave(g *gangState, gone []*podState, now time.Time) {
	key, subject := g.key, g.recorded.note.Subject
	how, comeback := g.ending(), g.comeback()
	if d := r.doubts[key]; d != nil {
		if g.recorded.note.Phase == "" {
			// It has left already, and the note that says so must stay the last.
			return
		}
		gone = d.gone
	}
	g.recorded = recorded{note: record.Note{Subject: subject}}
	r.post(key, func() {
		if i := slices.IndexFunc(gone, func(p *podState) bool { return r.endOf(p) == corev1.PodFailed }); i >= 0 {
			how = podFailed(gone[i].pod.Name)
		} else if how.Guess && len(gone) > 0 && r.allSucceeded(gone) {
			how = record.Ending{Phase: v1alpha1.GangSucceeded}
		}
		how.Comeback = comeback
		r.recorder.Leave(key, subject, how, now)
	})
}

func (r *records) allSucceeded(gone []*podState) bool {
	return !slices.ContainsFunc(gone, func(p *podState) bool { return r.endOf(p) != corev1.PodSucceeded })
}

// post hands a note to the recorder, or holds it back while the gang is in doubt.
func (r *records) post(key string, note func()) {
	if d := r.doubts[key]; d != nil {
		d.notes = append(d.notes, note)
	} else {
		note()
	}
}

// awaitEnds puts a gang in doubt for a moment if some of the pods that have gone may have succeeded.
func (r *records) awaitEnds(key string, gone []*podState, now time.Time) {
	if d := r.doubts[key]; d != nil {
		d.gone = append(d.gone, gone...)
		return
	}
	if !slices.ContainsFunc(gone, func(p *podState) bool { return !p.leaving() && r.endOf(p) != corev1.PodFailed }) {
		return
	}
	d := &doubt{gone: gone}
	r.doubts[key] = d
	r.gangs.alarms.set(now.Add(endAwaitedFor), func(time.Time) {
		delete(r.doubts, key)
		if r.allSucceeded(d.gone) {
			// The earlier notes took those pods for lost.
			d.notes = d.notes[max(0, len(d.notes)-1):]
		}
		for _, note := range d.notes {
			note()
		}
	})
}
