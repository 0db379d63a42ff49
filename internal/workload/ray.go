package workload

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	rayAPI = "ray.io/v1"

	rayTypeLabel        = "ray.io/node-type"
	rayGroupLabel       = "ray.io/group"
	rayReplicaLabel     = "ray.io/worker-group-replica-index"
	rayReplicaNameLabel = "ray.io/worker-group-replica-name"
	rayHostLabel        = "ray.io/replica-host-index"

	raySubmitter = "submitter"
	rayHead      = "head"
	// rayWorkers begins the role of a worker group, whose own name may be anything.
	rayWorkers = "workers/"
)

// ray makes a gang of a RayCluster, with the submitter of the RayJob that made it. Each cluster
// of a RayService is a gang of its own, since an upgrade runs two side by side.
func ray(pod *corev1.Pod, l lineage, objects Objects) (*Member, error) {
	if l.maker.is(rayAPI, "RayJob") {
		return raySubmitterOf(l.maker, objects)
	}
	if !l.parent.is(rayAPI, "RayCluster") {
		return nil, nil
	}
	cluster, err := l.parent.get(objects)
	if err != nil {
		return nil, err
	}
	top, spec := l.parent, field[fields](cluster.Object, "spec")
	if parent := ownerOf(cluster); parent.is(rayAPI, "RayJob") || parent.is(rayAPI, "RayService") {
		top = parent
	}
	m := &Member{Role: rayHead, Gang: top.gang(func(objects Objects, c Census) (layout, error) { return readRay(objects, c, top) })}
	if top.is(rayAPI, "RayService") {
		m.Gang.Key, m.Gang.Name = string(l.parent.uid), m.Gang.Name+"/"+l.parent.Name
	}
	if pod.Labels[rayTypeLabel] == rayHead {
		m.Rank, m.hasRank = rayRoles(spec).rank(rayHead, 0), true
		return m, nil
	}
	groups, name := items(spec, "workerGroupSpecs"), pod.Labels[rayGroupLabel]
	var group fields
	if at := slices.IndexFunc(groups, func(g fields) bool { return g["groupName"] == name }); at >= 0 {
		group = groups[at]
	}
	hosts, host := number(group, 1, "numOfHosts"), index(pod.Labels[rayHostLabel])
	m.Role, m.hasRank = rayWorkers+name, pod.Labels[rayReplicaLabel] != ""
	m.Rank = rayRoles(spec).rank(m.Role, index(pod.Labels[rayReplicaLabel])*hosts+host)
	if replica := pod.Labels[rayReplicaNameLabel]; replica != "" && hosts > 1 && autoscales(spec) && number(group, 0, "minReplicas") == 0 {
		// The cluster can do without the replica, but the replica is of use only whole.
		whole := layout{object: top.reference(), roles: roles{{name: m.Role, template: field[fields](group, "template"), pods: hosts}}}
		m.Gang = l.parent.gang(func(Objects, Census) (layout, error) { return whole, nil })
		m.Gang.Key, m.Gang.Name, m.Rank = m.Gang.Key+"/"+replica, m.Gang.Name+"/"+replica, host
	}
	return m, nil
}

func raySubmitterOf(rayJob owner, objects Objects) (*Member, error) {
	object, err := rayJob.get(objects)
	if err != nil || len(field[fields](object.Object, "spec", "clusterSelector")) > 0 {
		// One that uses a cluster made by others is a Job like any other.
		return nil, err
	}
	read := func(objects Objects, c Census) (layout, error) { return readRay(objects, c, rayJob) }
	return &Member{Gang: rayJob.gang(read), Role: raySubmitter}, nil
}

// readRay reads a RayCluster, or a RayJob or RayService and the cluster of the pods.
func readRay(objects Objects, c Census, top owner) (layout, error) {
	l := layout{object: top.reference(), roles: roles{{name: raySubmitter, pods: 1}}}
	if i := slices.IndexFunc(c.Active, func(p Pod) bool { return p.Role != raySubmitter }); i >= 0 {
		cluster := ownerOf(c.Active[i].Pod)
		object, err := cluster.get(objects)
		if err != nil {
			return l, err
		}
		l.roles = rayRoles(field[fields](object.Object, "spec"))
		if err := halted(object); err != nil || top == cluster {
			return l, err
		}
	}
	object, err := top.get(objects)
	if err != nil {
		return l, err
	}
	if top.is(rayAPI, "RayJob") && ending(object) == NotEnded {
		l.roles[0].template, l.roles[0].staged = raySubmitterTemplate(field[fields](object.Object, "spec")), true
	}
	l.roles[:1].countSucceeded(c)
	return l, halted(object)
}

// raySubmitterTemplate returns nil for a RayJob that has no submitter, or leaves its pod to KubeRay.
func raySubmitterTemplate(spec fields) fields {
	if cmp.Or(field[string](spec, "submissionMode"), "K8sJobMode") != "K8sJobMode" {
		return nil
	}
	return field[fields](spec, "submitterPodTemplate")
}

// GrowsOnDemand reports whether a pod above its gang's minimum exists only while there is work for it, as Ray's do.
func GrowsOnDemand(pod *corev1.Pod) bool { return pod.Labels[rayTypeLabel] != "" }

func autoscales(spec fields) bool { return field[bool](spec, "enableInTreeAutoscaling") }

// rayRoles always leaves the first rank to a submitter, so that no rank depends on the RayJob.
func rayRoles(spec fields) roles {
	all := roles{{name: raySubmitter, pods: 1}, {name: rayHead, template: field[fields](spec, "headGroupSpec", "template"), pods: 1}}
	for _, group := range items(spec, "workerGroupSpecs") {
		least, hosts := number(group, 0, "minReplicas"), number(group, 1, "numOfHosts")
		replicas := min(max(number(group, 0, "replicas"), least), number(group, math.MaxInt32, "maxReplicas"))
		if field[bool](group, "suspend") {
			replicas = 0
		}
		r := role{name: rayWorkers + field[string](group, "groupName"), template: field[fields](group, "template"), pods: product(replicas, hosts)}
		if autoscales(spec) {
			r.extra = max(0, r.pods-product(least, hosts))
		}
		all = append(all, r)
	}
	return all
}
