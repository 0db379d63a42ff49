package workload

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Draft is the gang that a workload would make if it were submitted.
type Draft struct {
	Gang string
	Kind string
	// Pods is in the order of ranks, and Min of them must start together.
	Pods   []Later
	Min    int
	Ranked bool
}

// Drafts returns the gangs of objects that have no pods yet. It passes over objects that make no
// pods. Declared is asked for PodGroups.
func Drafts(objects []*unstructured.Unstructured, declared Objects) ([]*Draft, error) {
	var drafts []*Draft
	groups := map[*Draft]group{}
	for _, o := range objects {
		layouts, err := draftLayouts(o)
		if err != nil {
			return nil, err
		}
		for _, l := range layouts {
			d, g, err := l.draft()
			if err != nil {
				return nil, err
			}
			at := slices.IndexFunc(drafts, func(other *Draft) bool { return g.name != "" && groups[other] == g && other.Gang == d.Gang })
			if at >= 0 {
				drafts[at].Pods = append(drafts[at].Pods, d.Pods...)
			} else if len(d.Pods) > 0 {
				drafts, groups[d] = append(drafts, d), g
			}
		}
	}
	for _, d := range drafts {
		if err := d.settleMinimum(groups[d], declared); err != nil {
			return nil, fmt.Errorf("%s %s: %w", d.Kind, d.Gang, err)
		}
	}
	return drafts, nil
}

func (d *Draft) settleMinimum(g group, declared Objects) error {
	var c Census
	for i, p := range d.Pods {
		if i > 0 && p.Pod == d.Pods[i-1].Pod {
			continue
		}
		// Whoever plans the gang reports a wrong annotation.
		options, _ := request.Parse(p.Pod.Annotations, nil)
		c.gangSize = max(c.gangSize, options.GangSize)
		c.Active = append(c.Active, Pod{Pod: p.Pod})
	}
	if g.name == "" || c.gangSize == 1 {
		d.Min = min(cmp.Or(c.gangSize, d.Min), len(d.Pods))
		return nil
	}
	spec, err := g.declared(declared, c)
	d.Min, d.Kind, d.Ranked = cmp.Or(c.gangSize, spec.Min), cmp.Or(spec.Object.Kind, d.Kind), false
	return err
}

// draft lists the layout's pods, and returns the explicit group that they name.
func (l layout) draft() (*Draft, group, error) {
	d := &Draft{Gang: l.object.Namespace + "/" + l.object.Name, Kind: l.object.Kind, Ranked: true}
	var g group
	for _, r := range l.roles {
		if r.template == nil {
			continue
		}
		if len(d.Pods)+r.pods > request.MaxGangSize {
			return nil, g, fmt.Errorf("%s %s has more than %d pods, the most that a gang may have", d.Kind, d.Gang, request.MaxGangSize)
		}
		template, err := readTemplate(r.template)
		if err != nil {
			return nil, g, fmt.Errorf("a pod template of %s %s cannot be read: %w", d.Kind, d.Gang, err)
		}
		template.Namespace = l.object.Namespace
		if d.Kind == "TrainingJob" {
			template.Spec.SchedulerName = v1alpha1.SchedulerName
		}
		for i := range r.pods {
			d.Pods = append(d.Pods, Later{Role: r.name, Rank: l.roles.rank(r.name, i), Pod: template})
		}
		d.Min, g = d.Min+r.need(), cmp.Or(g, groupOfTemplate(r.template))
	}
	slices.SortStableFunc(d.Pods, func(a, b Later) int { return cmp.Compare(a.Rank, b.Rank) })
	if d.Min = cmp.Or(l.minimum, d.Min); g.name != "" {
		d.Gang = l.object.Namespace + "/" + g.name
	}
	return d, g, nil
}

// draftLayouts returns a layout for each gang that an object would have at once.
func draftLayouts(o *unstructured.Unstructured) ([]layout, error) {
	spec, l := field[fields](o.Object, "spec"), layout{object: reference(o)}
	l.object.Name = cmp.Or(o.GetName(), o.GetGenerateName())
	replicas := role{template: field[fields](spec, "template"), pods: number(spec, 1, "replicas")}
	switch kind := [2]string{o.GetAPIVersion(), o.GetKind()}; kind {
	case [2]string{"v1", "Pod"}:
		l.roles = roles{{template: fields{"metadata": o.Object["metadata"], "spec": spec}, pods: 1}}
	case [2]string{batchAPI, "CronJob"}:
		spec = field[fields](spec, "jobTemplate", "spec")
		fallthrough
	case [2]string{batchAPI, "Job"}:
		l.roles = roles{{template: field[fields](spec, "template"), pods: jobWidth(spec)}}
	case [2]string{appsAPI, "Deployment"}, [2]string{appsAPI, "ReplicaSet"}, [2]string{appsAPI, "StatefulSet"}:
		if spec["podManagementPolicy"] != "Parallel" {
			l.minimum = 1
		}
		l.roles = roles{replicas}
	case [2]string{jobSetAPI, "JobSet"}:
		l.roles = gpuStage(replicatedJobs(o.Object))
	case [2]string{rayAPI, "RayJob"}:
		spec = field[fields](spec, "rayClusterSpec")
		fallthrough
	case [2]string{rayAPI, "RayCluster"}:
		l.roles = rayRoles(spec)[1:]
	case [2]string{rayAPI, "RayService"}:
		l.roles = rayRoles(field[fields](spec, "rayClusterConfig"))[1:]
	case [2]string{lwsAPI, "LeaderWorkerSet"}:
		return draftGroups(o, l.object.Name, replicas.pods)
	case [2]string{v1alpha1.GroupVersion.String(), "TrainingJob"}:
		l.roles = trainingJobRoles(spec)
	case [2]string{trainJobAPI, "TrainJob"}:
		return nil, fmt.Errorf("TrainJob %s keeps its pod templates in its runtime: give the JobSet of that runtime instead", l.object.Name)
	default:
		if k, known := kubeflowKinds[kind]; known {
			l.roles, l.minimum = k.roles(o.Object), number(spec, 0, "runPolicy", "schedulingPolicy", "minAvailable")
		}
	}
	return []layout{l}, nil
}

// gpuStage returns the first stage that asks for GPUs, or else the first: stages run in turn.
func gpuStage(entries []replicatedJob) (stage roles) {
	at := max(0, slices.IndexFunc(entries, func(e replicatedJob) bool { return asksForGPUs(e.template) }))
	for _, e := range entries {
		if e.stage == entries[at].stage {
			stage = append(stage, e.role)
		}
	}
	return stage
}

type only struct{ object *unstructured.Unstructured }

func (o only) Get(Ref) (*unstructured.Unstructured, error) { return o.object, nil }

func draftGroups(set *unstructured.Unstructured, name string, groups int) ([]layout, error) {
	l, err := readGroup(only{set}, Ref{}, 0)
	if err != nil {
		return nil, err
	}
	if product(groups, 1+l.roles[1].pods) > request.MaxGangSize {
		return nil, fmt.Errorf("LeaderWorkerSet %s has more than %d pods", name, request.MaxGangSize)
	}
	layouts := slices.Repeat([]layout{l}, groups)
	for i := range layouts {
		layouts[i].object.Name = fmt.Sprintf("%s-%d", name, i)
	}
	return layouts, nil
}

// trainingJobRoles leaves out the master, which is small and has no GPU.
func trainingJobRoles(spec fields) roles {
	least := number(spec, 1, "trainer", "minReplicas")
	most := max(least, number(spec, least, "trainer", "maxReplicas"))
	return roles{
		{name: v1alpha1.RoleParameterServer, template: field[fields](spec, "parameterServer", "template"), pods: number(spec, 0, "parameterServer", "replicas")},
		{name: v1alpha1.RoleTrainer, template: field[fields](spec, "trainer", "template"), pods: most, extra: most - least},
	}
}
