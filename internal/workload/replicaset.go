package workload

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// replicaSet makes a gang of a ReplicaSet, on request. So each version of a Deployment is a gang.
func replicaSet(_ *corev1.Pod, l lineage, _ Objects) (*Member, error) {
	if !l.parent.is(appsAPI, "ReplicaSet") {
		return nil, nil
	}
	gang := l.parent.gang(func(objects Objects, c Census) (layout, error) { return readReplicaSet(objects, c, l.parent) })
	gang.onRequest = true
	return &Member{Gang: gang}, nil
}

// DeploymentOf returns the name of a pod's Deployment as far as the pod alone tells, or "".
func DeploymentOf(pod *corev1.Pod) string {
	parent := ownerOf(pod)
	name, found := strings.CutSuffix(parent.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !found || !parent.is(appsAPI, "ReplicaSet") {
		return ""
	}
	return name
}

// readReplicaSet asks for no more pods than a rollout lets the set have. The layout names no
// workload, since a ReplicaSet never says that it has ended.
func readReplicaSet(objects Objects, c Census, o owner) (layout, error) {
	set, err := o.get(objects)
	if err != nil {
		return layout{}, err
	}
	replicas := number(set.Object, 1, "spec", "replicas")
	r := role{template: field[fields](set.Object, "spec", "template"), pods: replicas}
	parent := ownerOf(set)
	if !parent.is(appsAPI, "Deployment") {
		return layout{roles: roles{r}}, nil
	}
	deployment, err := parent.get(objects)
	if err != nil {
		return layout{}, err
	}
	wanted := number(deployment.Object, 1, "spec", "replicas")
	r.pods = max(replicas, wanted)
	r.withheld = r.pods - replicas
	r.done = r.withheld

	status := field[fields](deployment.Object, "status")
	old := number(status, 0, "replicas") - number(status, 0, "updatedReplicas")
	newest := set.GetAnnotations()[revisionAnnotation] == deployment.GetAnnotations()[revisionAnnotation]
	step, rolls := rolloutStep(deployment, wanted)
	if !newest || !rolls || old <= 0 {
		return layout{roles: roles{r}}, nil
	}
	if step < min(cmp.Or(c.gangSize, wanted), wanted) {
		// Each new pod that runs lets the rollout end an old one, whose room the next may need.
		r.done = max(r.done, r.pods-c.placed()-1)
	}
	return layout{roles: roles{r}, rollout: &Rollout{Kind: parent.Kind, Name: parent.Name, Allowed: replicas, Wanted: wanted, Old: old}}, nil
}

// rolloutStep returns for how many new pods a rolling update makes way before any of them runs: by
// a surge, or by ending old ones.
func rolloutStep(deployment *unstructured.Unstructured, replicas int) (step int, rolls bool) {
	strategy := field[fields](deployment.Object, "spec", "strategy")
	scaled := func(name string, roundUp bool) int {
		value := intstr.FromInt(number(strategy, 0, "rollingUpdate", name))
		if percent := field[string](strategy, "rollingUpdate", name); percent != "" {
			value = intstr.FromString(percent)
		}
		// The API server has refused any other text.
		n, _ := intstr.GetScaledValueFromIntOrPercent(&value, replicas, roundUp)
		return n
	}
	return max(scaled("maxSurge", true), scaled("maxUnavailable", false)), strategy["type"] == string(appsv1.RollingUpdateDeploymentStrategyType)
}
