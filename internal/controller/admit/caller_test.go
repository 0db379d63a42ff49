package admit

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clocktesting "k8s.io/utils/clock/testing"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const (
	kuberay     = "system:serviceaccount:default:kuberay"
	kueue       = "system:serviceaccount:batch:admitter"
	lws         = "system:serviceaccount:serving:lws"
	gitOps      = "system:serviceaccount:gitops:sync"
	oneSpace    = "system:serviceaccount:operators:for-ns"
	homeMade    = "system:serviceaccount:ns:home-made"
	guest       = "system:serviceaccount:other:guest"
	validator   = "system:serviceaccount:ns:validator"
	kubeManager = "system:kube-controller-manager"
)

// roles has patterns of "VERB RESOURCE:SUBRESOURCE NAMESPACE", in which "all" is every namespace.
var roles = map[string][]string{
	trusted: {"*"}, admin: {"*"}, gitOps: {"*"}, kubeManager: {"*"},
	kuberay:  {"update rayclusters:status *", "create pods: *"},
	kueue:    {"patch jobs:status *", "update jobsets:status *"},
	lws:      {"update leaderworkersets:status *", "create statefulsets: *"},
	oneSpace: {"* ns"}, homeMade: {"* ns"},
	guest: {"create jobs: ns"}, validator: {"update clusterpolicies:finalizers all"},
}

// authorizer answers from roles, unless it is broken.
type authorizer struct {
	asked           int
	err             error
	evaluationError string
}

func (a *authorizer) Create(_ context.Context, r *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	a.asked++
	action := *r.Spec.ResourceAttributes
	if action.Namespace == "" {
		action.Namespace = "all"
	}
	r.Status.EvaluationError = a.evaluationError
	r.Status.Allowed = a.evaluationError == "" && slices.ContainsFunc(roles[r.Spec.User], func(pattern string) bool {
		matches, _ := path.Match(pattern, fmt.Sprintf("%s %s:%s %s", action.Verb, action.Resource, action.Subresource, action.Namespace))
		return matches
	})
	return r, a.err
}

const annsStamp = "annotations: {gangline.dev/owner: ann}"

func childOf(kind string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: x, uid: %[2]s, controller: true}]", apiVersions[kind], kind)
}

func jobWith(metadata string, gpus int) *unstructured.Unstructured {
	return manifest("Job", metadata, template(ours(gpus)))
}

func TestControllersAreKnownByTheirRights(t *testing.T) {
	const bobs = "annotations: {gangline.dev/owner: bob}, "
	pod := func(metadata string) *unstructured.Unstructured { return manifest("Pod", metadata, ours(1)) }
	parents := stored{manifest("Pod", "", "")}
	for _, kind := range []string{"Job", "JobSet", "RayCluster", "LeaderWorkerSet", "Unknown"} {
		parents = append(parents, manifest(kind, annsStamp, ""))
	}
	workers := manifest("StatefulSet", childOf("Pod")+", labels: {leaderworkerset.sigs.k8s.io/name: x}", template(ours(1)))
	for name, tc := range map[string]struct {
		call
		want string
	}{
		"an operator in default":               {call{by: kuberay, object: pod(childOf("RayCluster"))}, "ann"},
		"but not for another's kind":           {call{by: kuberay, object: pod(childOf("Job"))}, ""},
		"all of Kubernetes' controllers":       {call{by: kubeManager, object: pod(childOf("Job"))}, "ann"},
		"workers under their leader's pod":     {call{by: lws, object: workers}, "ann"},
		"a parent that is not stamped":         {call{by: gitOps, object: pod(childOf("Unknown"))}, ""},
		"an administrator's child":             {call{by: admin, object: pod(childOf("Job"))}, admin},
		"an administrator's edit":              {call{by: admin, object: jobWith(annsStamp, 2), old: jobWith(annsStamp, 1)}, admin},
		"Kueue's edit":                         {call{by: kueue, object: jobWith(annsStamp, 2), old: jobWith(annsStamp, 1)}, "ann"},
		"Kueue's edit of a job with no owner":  {call{by: kueue, object: jobWith("", 2), old: jobWith("", 1)}, ""},
		"Kueue's edit under a forged parent":   {call{by: kueue, object: jobWith(bobs+childOf("JobSet"), 2), old: jobWith(bobs+childOf("JobSet"), 1)}, "bob"},
		"a parent's new owner is passed on":    {call{by: trusted, object: jobWith(bobs+childOf("JobSet"), 2), old: jobWith(bobs+childOf("JobSet"), 1)}, "ann"},
		"a child by the namespace's account":   {call{by: homeMade, object: pod(childOf("Job"))}, homeMade},
		"an edit by the namespace's account":   {call{by: homeMade, object: jobWith(annsStamp, 2), old: jobWith(annsStamp, 1)}, homeMade},
		"a child by one namespace's operator":  {call{by: oneSpace, object: pod(childOf("Job"))}, ""},
		"an edit by one namespace's operator":  {call{by: oneSpace, object: jobWith(annsStamp, 2), old: jobWith(annsStamp, 1)}, "namespace:ns"},
		"a GitOps tool's job":                  {call{by: gitOps, object: jobWith(annsStamp, 1)}, "namespace:ns"},
		"unless a quota names the tool":        {call{by: gitOps, object: jobWith("", 1), books: books{named: gitOps}}, gitOps},
		"an ordinary account from another one": {call{by: guest, object: jobWith("", 1)}, guest},
	} {
		t.Run(name, func(t *testing.T) {
			tc.stored = parents
			r := submit(t, tc.call)
			expect(t, r, "accepted")
			annotations := tc.object.GetAnnotations()
			if len(r.Patches) > 0 {
				annotations = r.Patches[0].Value.(map[string]string)
			}
			if got := annotations[v1alpha1.AnnotationOwner]; got != tc.want {
				t.Errorf("the owner is %q, want %q", got, tc.want)
			}
		})
	}
}

func TestOnlyThePartsOfAnAcceptedJobGoUnchecked(t *testing.T) {
	oneGPU := books{limits: []quota.Allowance{{Kind: quota.PerUser, Name: quota.GPU, Limit: 1000}}}
	for name, tc := range map[string]struct {
		call
		want string
	}{
		"a controller's child":           {call{by: gitOps, object: jobWith(childOf("JobSet"), 2)}, "accepted"},
		"its whole job":                  {call{by: gitOps, object: jobWith("", 2)}, "refused: can never fit"},
		"its edit of a whole job":        {call{by: gitOps, object: jobWith("", 2), old: jobWith("", 1)}, "refused: can never fit"},
		"a child of an unchecked kind":   {call{by: gitOps, object: jobWith(childOf("Unknown"), 2)}, "refused: can never fit"},
		"a child by the namespace's own": {call{by: homeMade, object: jobWith(childOf("JobSet"), 2)}, "refused: can never fit"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.books, tc.stored = oneGPU, stored{manifest("JobSet", annsStamp, "")}
			expect(t, submit(t, tc.call), tc.want)
		})
	}
}

func TestAFailedReviewRefusesAServiceAccountAndNoPerson(t *testing.T) {
	for _, broken := range []*authorizer{{err: errors.New("no answer")}, {evaluationError: "no answer"}} {
		edit := call{by: kueue, object: jobWith(annsStamp, 2), old: jobWith(annsStamp, 1), authorizer: broken}
		expect(t, submit(t, edit), "refused: cannot tell who owns Job ns/x: asking what its submitter may do: no answer")
		expect(t, submit(t, call{by: trusted, object: jobWith(childOf("JobSet"), 1), authorizer: broken}), "refused: no answer")
		edit.by = "bob"
		expect(t, submit(t, edit), "accepted")
	}
}

func TestAnswersAreKeptForAWhileAndFailuresAreNot(t *testing.T) {
	api, clock := &authorizer{}, clocktesting.NewFakeClock(time.Unix(0, 0))
	r := newRights(api, clock)
	ask := func(user string, wantAsked int, groups ...string) {
		t.Helper()
		api.asked = 0
		allowed, err := r.mayCreate(t.Context(), authenticationv1.UserInfo{Username: user, Groups: groups}, &kind{Resource: "pods"}, "")
		if api.asked != wantAsked || !errors.Is(err, api.err) || allowed != (user == kuberay && err == nil) {
			t.Errorf("%s: got %v and %v after %d reviews, want %d reviews", user, allowed, err, api.asked, wantAsked)
		}
	}
	api.err = errors.New("no answer")
	ask(kuberay, 1)
	api.err = nil
	ask(kuberay, 1)
	ask(kuberay, 1, "another-group")
	ask(guest, 1)
	ask(guest, 0)
	clock.Step(keepDenied + time.Second)
	ask(guest, 1)
	ask(kuberay, 0)
	clock.Step(keepAllowed)
	ask(kuberay, 1)
	for i := range maxAnswers {
		ask(fmt.Sprint("account-", i), 1)
	}
	ask(kuberay, 1)
}
