package forecast

import (
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// The forecast does not read ResourceSlices. So it plans a number of whole GPUs, and doubts all else in a claim.
const (
	doubtClaimSelectors = "which GPUs meet the selectors and constraints of its claims"
	doubtClaimedDevices = "whether the other devices that it claims are free"
	doubtClaimChoice    = "which MIG instances or GPUs its claims would get"
	doubtSharedClaim    = "where the claim that it shares with other pods is, or would be"
)

func doubtUnreadClaim(ref claims.Ref) string {
	what := "ResourceClaimTemplate " + ref.Template
	if ref.Shared() {
		what = "ResourceClaim " + ref.Name
	}
	return "what its " + what + " asks for (it does not exist yet, or you may not read it)"
}

// claimed is what a job's ResourceClaims mean for its plan.
type claimed struct {
	// shapes has those of the members that claim whole GPUs.
	shapes sets.Set[string]
	// unplanned is true if the job may claim GPUs that no member has been given.
	unplanned bool
}

// claimsReading is the state of addClaims.
type claimsReading struct {
	job       *Job
	from      claims.Objects
	namespace string
	// sharers counts the pods that name each claim, and charged has those that a member pays for.
	sharers map[string]int
	charged sets.Set[string]
}

// addClaims gives the members of a draft the GPUs that they claim, and charges the least that those can cost.
func (j *Job) addClaims(d *workload.Draft, from claims.Objects) {
	namespace, _, _ := strings.Cut(d.Gang, "/")
	r := claimsReading{job: j, from: from, namespace: namespace, sharers: map[string]int{}, charged: sets.New[string]()}
	for _, b := range d.Batches {
		for _, ref := range claims.RefsOf(b.Pod) {
			r.sharers[ref.Name] += b.Pods
		}
	}
	j.claimed.shapes = sets.New[string]()
	members := j.group.Waiting
	for _, b := range d.Batches {
		if refs := claims.RefsOf(b.Pod); len(refs) > 0 && b.Pods > 0 {
			r.addTo(members[:b.Pods], refs)
		}
		members = members[b.Pods:]
	}
}

// addTo takes members that are alike.
func (r *claimsReading) addTo(members []*gang.Member, refs []claims.Ref) {
	var gpus int
	var each, once int64
	for _, ref := range refs {
		spec, price := r.find(ref)
		switch {
		case spec == nil:
			r.leaveOut(doubtUnreadClaim(ref), price)
		case price.Allocated:
			r.leaveOut(doubtSharedClaim, price)
		case ref.Shared() && r.sharers[ref.Name] > 1:
			r.leaveOut(doubtSharedClaim, price)
			if !r.charged.Has(ref.Name) {
				r.charged.Insert(ref.Name)
				once += price.Least
			}
		default:
			gpus, each = gpus+r.wholeGPUs(spec), each+price.Least
		}
	}
	like := *members[0]
	like.Charge = accounting.WithGPUs(like.Charge, each)
	if gpus > 0 {
		like.Devices, like.Shape = gang.DevicesFor(like.Devices.GPUs()+gpus, 0), like.Shape+"/claims/"+strconv.Itoa(gpus)
		r.job.claimed.shapes.Insert(like.Shape)
	}
	for _, m := range members {
		m.Devices, m.Shape, m.Charge = like.Devices, like.Shape, like.Charge
	}
	members[0].Charge = accounting.WithGPUs(like.Charge, once)
}

func (r *claimsReading) find(ref claims.Ref) (*resourcev1.DeviceClaim, claims.Price) {
	if r.from == nil {
		return nil, claims.Price{Unknown: true}
	}
	spec, _ := ref.Find(r.namespace, r.from)
	return spec, ref.Price(r.namespace, r.from)
}

func (r *claimsReading) leaveOut(doubt string, price claims.Price) {
	r.job.doubts.add(doubt)
	r.job.claimed.unplanned = r.job.claimed.unplanned || price.MayBeGPUs()
}

// wholeGPUs counts those that a claim is sure to need.
func (r *claimsReading) wholeGPUs(spec *resourcev1.DeviceClaim) (gpus int) {
	for _, request := range spec.Requests {
		price := claims.Asked(&resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}}, r.from)
		exact := request.Exactly
		switch {
		case price.Most == 0:
			r.job.doubts.add(doubtClaimedDevices)
		case exact == nil || price.Least != price.Most || claims.KindOf(exact.DeviceClassName, r.from.Class(exact.DeviceClassName), exact.Selectors) != devices.Whole:
			r.leaveOut(doubtClaimChoice, price)
		default:
			gpus += int(price.Least / 1000)
			if exact.DeviceClassName != claims.GPUDriver || exact.Capacity != nil || len(exact.Selectors)+len(exact.Tolerations)+len(spec.Constraints) > 0 {
				r.job.doubts.add(doubtClaimSelectors)
			}
		}
	}
	return gpus
}

// wrongDelivery says why a node cannot give a member its GPUs in the way that it asks for them, as the scheduler does.
func (f *filters) wrongDelivery(m *gang.Member, use listedNode) string {
	switch {
	case use.NodeUse == nil:
	case use.Delivery == "" && f.job.claimed.shapes.Has(m.Shape):
		return cluster.NoGPUsForClaims
	case use.Delivery == v1alpha1.DeliveryClaims && f.shapeOf(m).countsGPUs:
		return cluster.GPUsOnlyForClaims
	}
	return ""
}
