package main

import (
	"context"
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	fill, apart, giant, crowd, submit = "fill", "apart", "giant", "crowd", "submit"
	// claimed is Fill through claims.
	claimed = "claims"
	// These are the stages of one cluster's life. Short is Mixed with a tenth of the line.
	short, mixed, hostile = "short", "mixed", "hostile"

	// inFlight is as many requests at once as Gangline's binds.
	inFlight = 64
)

var workloadNames = []string{fill, claimed, apart, giant, crowd, submit, short, mixed, hostile}

// workload is an empty cluster, and a burst of gangs of one size.
type workload struct {
	name                        string
	nodes, gangs, members, gpus int
	// inTurn creates one pod of each gang, then the next of each, as many controllers at once would.
	inTurn     bool
	contenders []string
}

func (o options) scaled(full int) int { return max(1, int(math.Round(float64(full)*o.scale))) }

func (o options) bursts() []workload {
	n := o.scaled
	return []workload{
		{name: fill, nodes: 2 * n(500), gangs: n(500), members: 8, gpus: 2, contenders: []string{gangline, limit, noGangs, native}},
		{name: claimed, nodes: 2 * n(250), gangs: n(250), members: 8, gpus: 2, contenders: []string{gangline, noGangs, native}},
		{name: apart, nodes: 8 * n(125), gangs: 4 * n(125), members: 8, gpus: 2, contenders: []string{gangline, native}},
		{name: giant, nodes: n(5000), gangs: 1, members: n(2048), gpus: 8, contenders: []string{gangline, limit, native}},
		{name: crowd, nodes: 2 * n(100), gangs: n(1000), members: 8, gpus: 2, inTurn: true, contenders: []string{gangline, noGangs}},
		{name: submit, nodes: 2 * n(500), gangs: n(300), members: 8, gpus: 2, contenders: []string{gangline, limit}},
	}
}

func (w workload) String() string {
	return fmt.Sprintf("%d nodes, for %d gangs of %d pods x %d GPUs", w.nodes, w.gangs, w.members, w.gpus)
}

func (w workload) pods() int { return w.gangs * w.members }

// room is how many of the pods fit.
func (w workload) room() int { return min(w.pods(), w.nodes*nodeGPUs/w.gpus) }

func (w workload) gang(i int) gang {
	g := gang{name: gangName(i), user: userName(i % 10), members: w.members, gpus: w.gpus, milliCPU: 4000, memoryMiB: 16 << 10}
	if w.name == apart {
		g.apart, g.milliCPU, g.memoryMiB = corev1.LabelHostname, g.milliCPU+i, g.memoryMiB+i
	}
	return g
}

// podName sorts in the order of creation, since a scheduler that starts lists pods by name.
func podName(i int) string { return fmt.Sprintf("pod-%06d", i) }

// each calls do for 0 to n-1, some at a time.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// create makes every object of a workload, but for those whose making Submit times. All schedulers get the very same ones.
func (w workload) create(ctx context.Context, p *plane) error {
	if err := p.createQuota(ctx, "everyone", v1alpha1.UserQuotaSpec{Default: true, PerUser: gpuCount(w.nodes * nodeGPUs)}); err != nil {
		return err
	}
	if w.name == claimed {
		return w.createWithClaims(ctx, p)
	}
	if err := each(ctx, w.nodes, func(ctx context.Context, i int) error { return p.createNode(ctx, i, pool{}) }); err != nil || w.name == submit {
		return err
	}
	if err := each(ctx, w.gangs, func(ctx context.Context, i int) error { return p.createGroup(ctx, w.gang(i)) }); err != nil {
		return err
	}
	return each(ctx, w.pods(), func(ctx context.Context, i int) error {
		if w.inTurn {
			return p.createPod(ctx, w.gang(i%w.gangs), podName(i))
		}
		return p.createPod(ctx, w.gang(i/w.members), podName(i))
	})
}
