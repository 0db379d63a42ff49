package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/textfile"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

func newTopologyCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Show how a machine's GPUs are wired, and which of them a pod would get",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newShowCommand(c), newPickCommand(c))
	return cmd
}

// source is where a topology command finds its machine: a node of the cluster, or -f.
type source struct {
	cluster *cluster
	file    string
	// node names the object that is made from a file.
	node string

	model     string
	memoryGiB int32
	linkGBps  int
	nvswitch  bool
}

var overrideFlags = []string{"model", "memory-gib", "link-gbps", "nvswitch"}

func (s *source) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVarP(&s.file, "filename", "f", "", "a file with the output of nvidia-smi topo -m or a GPUTopology, - for standard input, or one of "+
		strings.Join(machines.Names(), ", "))
	s.addOverrideFlags(cmd)
}

func (s *source) addOverrideFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&s.model, "model", "", "the GPUs' model, which nvidia-smi topo -m does not show")
	f.Int32Var(&s.memoryGiB, "memory-gib", topology.DefaultMemoryMiB>>10, "each GPU's memory, which nvidia-smi topo -m does not show")
	f.IntVar(&s.linkGBps, "link-gbps", topology.DefaultLinkGBps, "GB/s of one NVLink in each direction: 14 for A40 and A6000, 20 for P100, 25 for V100 to H200, 50 for B200")
	f.BoolVar(&s.nvswitch, "nvswitch", false, "whether the NVLinks end at an NVSwitch (default: inferred from the link counts)")
}

// subject is the machine that a command is about.
type subject struct {
	object  *v1alpha1.GPUTopology
	machine *topology.Machine
	// client is nil for a file.
	client client.Client
	// notes say what was assumed or could not be seen.
	notes []string
}

func (s *source) load(cmd *cobra.Command, args []string) (*subject, error) {
	switch {
	case len(args) == 1 && s.file == "":
		if s.node != "" {
			return nil, errors.New("--node names a machine that is read with -f; drop it")
		}
		if err := refuseOverrides(cmd, "a node"); err != nil {
			return nil, err
		}
		return s.fromCluster(cmd, args[0])
	case len(args) > 0 || s.file == "":
		return nil, fmt.Errorf("give either one node's name or -f FILE; see %s --help", cmd.CommandPath())
	}
	if problems := validation.IsDNS1123Subdomain(s.node); s.node != "" && len(problems) > 0 {
		return nil, fmt.Errorf("--node %q is not a node's name: %s", s.node, problems[0])
	}
	return s.fromFile(cmd)
}

func refuseOverrides(cmd *cobra.Command, what string) error {
	for _, name := range overrideFlags {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s applies only to the output of nvidia-smi topo -m, and %s has its own value", name, what)
		}
	}
	return nil
}

func (s *source) fromCluster(cmd *cobra.Command, node string) (*subject, error) {
	if len(validation.IsDNS1123Subdomain(node)) > 0 {
		return nil, fmt.Errorf("%q is not a node's name; for a file, use -f", node)
	}
	if err := s.cluster.connect(cmd, nil); err != nil {
		return nil, fmt.Errorf("%w (for a file, use -f)", err)
	}
	object := &v1alpha1.GPUTopology{}
	switch err := s.cluster.api.Get(cmd.Context(), client.ObjectKey{Name: node}, object); {
	case meta.IsNoMatchError(err):
		return nil, errors.New("the cluster does not know the kind GPUTopology: Gangline is not installed")
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no GPUTopology %q: the node does not exist, or Gangline's agent does not run on it; kubectl get gputopologies lists them", node)
	case err != nil:
		return nil, err
	}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("GPUTopology"))
	object.ManagedFields = nil
	m, err := gputopology.Machine(&object.Spec)
	if err != nil {
		return nil, fmt.Errorf("GPUTopology %s is damaged: %w", node, err)
	}
	return &subject{object: object, machine: m, client: s.cluster.api}, nil
}

// kindField tells a saved object, in YAML or JSON, from the output of nvidia-smi.
var kindField = regexp.MustCompile(`(?m)(^\s*kind|"kind")\s*:`)

func (s *source) fromFile(cmd *cobra.Command) (*subject, error) {
	if m, ok := machines.BuiltIn(s.file); ok {
		return s.describe(m), refuseOverrides(cmd, "a built-in machine")
	}
	name, in := "standard input", cmd.InOrStdin()
	if s.file != "-" {
		file, err := machines.Open(s.file)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		name, in = s.file, file
	}
	sub, err := s.read(cmd, in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return sub, nil
}

func (s *source) read(cmd *cobra.Command, in io.Reader) (*subject, error) {
	text, err := textfile.Read(in, machines.MaxFileMiB)
	switch {
	case err != nil:
		return nil, err
	case kindField.MatchString(text):
		return s.fromObject(cmd, text)
	}
	return s.fromMatrix(cmd, text)
}

func (s *source) fromObject(cmd *cobra.Command, text string) (*subject, error) {
	var saved struct {
		v1alpha1.GPUTopology `json:",inline"`
		Items                []v1alpha1.GPUTopology `json:"items"`
	}
	if err := yaml.Unmarshal([]byte(text), &saved); err != nil {
		return nil, fmt.Errorf("not a GPUTopology: %w", err)
	}
	object := &saved.GPUTopology
	if strings.HasSuffix(saved.Kind, "List") {
		if len(saved.Items) != 1 {
			return nil, fmt.Errorf("the list has %d objects; save one with kubectl get gputopology NODE -o yaml", len(saved.Items))
		}
		object = &saved.Items[0]
	}
	if object.Kind != "GPUTopology" {
		return nil, fmt.Errorf("the kind is %q; expected a GPUTopology or the output of nvidia-smi topo -m", object.Kind)
	}
	m, err := gputopology.Machine(&object.Spec)
	if err != nil {
		return nil, err
	}
	object.Name = cmp.Or(s.node, object.Name)
	return &subject{object: object, machine: m}, refuseOverrides(cmd, "a GPUTopology")
}

func (s *source) fromMatrix(cmd *cobra.Command, text string) (*subject, error) {
	if s.memoryGiB < 1 || s.linkGBps < 1 {
		return nil, errors.New("--memory-gib and --link-gbps must be at least 1")
	}
	given := cmd.Flags().Changed
	o := topology.ImportOptions{Model: s.model, MemoryMiB: int64(s.memoryGiB) << 10, LinkGBps: s.linkGBps}
	if given("nvswitch") {
		o.Switch = &s.nvswitch
	}
	m, err := topology.Import(text, o)
	if err != nil {
		return nil, err
	}
	var assumed []string
	if !given("memory-gib") {
		assumed = append(assumed, fmt.Sprintf("%d GiB a GPU (--memory-gib)", s.memoryGiB))
	}
	if !given("link-gbps") && m.Fabric() != "PCIe" {
		assumed = append(assumed, fmt.Sprintf("%d GB/s a link (--link-gbps)", s.linkGBps))
	}
	if !given("nvswitch") && m.Fabric() == "NVSwitch" {
		assumed = append(assumed, "an NVSwitch (--nvswitch=false)")
	}
	sub := s.describe(m)
	if len(assumed) > 0 {
		sub.notes = append(sub.notes, "Assumed, since nvidia-smi topo -m does not tell: "+strings.Join(assumed, ", ")+".")
	}
	return sub, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// describe makes an object of a machine that has none. Its GPUs get made-up UUIDs, so that
// the object can be applied to a simulated node.
func (s *source) describe(m *topology.Machine) *subject {
	base := strings.ToLower(strings.TrimSuffix(filepath.Base(s.file), filepath.Ext(s.file)))
	name := cmp.Or(s.node, strings.Trim(notInName.ReplaceAllString(base, "-"), "-"), "machine")
	for i := range m.GPUs {
		m.GPUs[i].UUID = fmt.Sprintf("GPU-%s-%d", name, i)
	}
	return &subject{object: gputopology.New(name, m), machine: m}
}
