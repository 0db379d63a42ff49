package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { kinds = append(kinds, &GPUReservation{}, &GPUReservationList{}) }

// GPUReservation is a booking: it keeps nodes, or linked GPUs, for some people or for maintenance
// between two times.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=booking;bookings,categories=gangline
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Start",type=string,JSONPath=`.spec.start`
// +kubebuilder:printcolumn:name="End",type=string,JSONPath=`.spec.end`
// +kubebuilder:printcolumn:name="Booked",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Problem",type=string,JSONPath=`.status.problem`
// +kubebuilder:printcolumn:name="Users",type=string,JSONPath=`.spec.users`,priority=1
// +kubebuilder:printcolumn:name="Groups",type=string,JSONPath=`.spec.groups`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,priority=1
type GPUReservation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GPUReservationSpec `json:"spec"`
	// +optional
	Status GPUReservationStatus `json:"status,omitzero"`
}

// GPUReservationSpec says what is booked, when and for whom. With nobody named it is maintenance.
//
// +kubebuilder:validation:XValidation:rule="self.end > self.start",message="must be after the start",fieldPath=".end"
type GPUReservationSpec struct {
	// NodeSelector has the labels that a node must have, as in a pod. {} selects every node.
	// +kubebuilder:validation:MaxProperties=64
	NodeSelector map[string]string `json:"nodeSelector"`
	// Start is a time with its zone, such as 2027-03-06T08:00:00Z. Other people's work is stopped then.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	Start metav1.Time `json:"start"`
	// End is when everybody may use the nodes again.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	End metav1.Time `json:"end"`
	// GPUs books so many linked GPUs among the selected nodes. Without it, all those nodes are booked whole.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16384
	// +optional
	GPUs int32 `json:"gpus,omitempty"`
	// Users lists who may use what is booked, as in a UserQuota.
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MinLength=1
	// +optional
	Users []string `json:"users,omitempty"`
	// Groups lets each member of these groups use it.
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MinLength=1
	// +optional
	Groups []string `json:"groups,omitempty"`
}

// BookingPhase is where a booking is in its life.
type BookingPhase string

// The phases of a booking. One that is Unmet holds nothing, and its Problem says why.
const (
	BookingUpcoming BookingPhase = "Upcoming"
	BookingActive   BookingPhase = "Active"
	BookingEnded    BookingPhase = "Ended"
	BookingUnmet    BookingPhase = "Unmet"
)

// GPUReservationStatus is what the leading scheduler has made of a booking. The next leader keeps its places.
type GPUReservationStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is Upcoming, Active, Ended, or Unmet while it holds nothing.
	// +optional
	Phase BookingPhase `json:"phase,omitempty"`
	// Summary gives Places in a few words.
	// +optional
	Summary string `json:"summary,omitempty"`
	// Problem says why it holds less than it asks for, or what is still in its way.
	// +optional
	Problem string `json:"problem,omitempty"`
	// Closes is when other people's work of unknown length stops starting there. Without it, none starts.
	// +optional
	Closes metav1.Time `json:"closes,omitzero"`
	// Places lists what is booked, by node.
	// +optional
	Places []BookedPlace `json:"places,omitempty"`
}

// BookedPlace is a whole node, or some of its GPUs.
type BookedPlace struct {
	Node string `json:"node"`
	// GPUs has the indexes of the booked GPUs, and UUIDs their names. A whole node has neither.
	// +optional
	GPUs []int32 `json:"gpus,omitempty"`
	// +optional
	UUIDs []string `json:"uuids,omitempty"`
}

// GPUReservationList is a list of GPUReservation objects.
//
// +kubebuilder:object:root=true
type GPUReservationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUReservation `json:"items"`
}
