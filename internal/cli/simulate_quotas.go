package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/simulate/trace"
	"gangline.dev/gangline/internal/textfile"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const maxQuotaMiB = 16

// readQuotas reads UserQuota objects, as they are written or as kubectl get -o yaml lists them.
func readQuotas(name string) (quotas []quota.Quota, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := textfile.Read(file, maxQuotaMiB)
	if err != nil {
		return nil, err
	}
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		objects, err := quotasIn(document)
		if err != nil {
			return nil, err
		}
		for i := range objects {
			q := accounting.Quota(&objects[i])
			switch {
			case q.Name == "" || slices.ContainsFunc(quotas, func(other quota.Quota) bool { return other.Name == q.Name }):
				return nil, fmt.Errorf("each UserQuota needs a name of its own, and one has %q", q.Name)
			case q.Hours != nil || q.Reject:
				return nil, fmt.Errorf("UserQuota %s: gpuHours and whenExceeded: Reject are not simulated, so leave them out", q.Name)
			}
			quotas = append(quotas, q)
		}
	}
	if len(quotas) == 0 {
		return nil, errors.New("it has no UserQuota")
	}
	return quotas, nil
}

// quotasIn passes over other kinds, which often share a file with a quota.
func quotasIn(document []byte) ([]v1alpha1.UserQuota, error) {
	var head struct{ Kind string }
	if err := yaml.Unmarshal(document, &head); err != nil {
		return nil, fmt.Errorf("it is not YAML of Kubernetes objects: %w", err)
	}
	var list v1alpha1.UserQuotaList
	var err error
	if head.Kind == "UserQuota" {
		list.Items = make([]v1alpha1.UserQuota, 1)
		err = yaml.UnmarshalStrict(document, &list.Items[0])
	} else if strings.HasSuffix(head.Kind, "List") {
		err = yaml.UnmarshalStrict(document, &list)
	} else if strings.Contains(strings.ToLower(head.Kind), "userquota") {
		err = fmt.Errorf("the kind is %q: write UserQuota", head.Kind)
	}
	return list.Items, err
}

// idleQuotas has a note for each quota that covers nobody in the trace.
func idleQuotas(quotas []quota.Quota, jobs []trace.Job) (notes []string) {
	ledger := quota.NewLedger()
	ledger.SetQuotas(quotas)
	users, covering := map[string]bool{}, map[string]bool{}
	for _, job := range jobs {
		users[job.User] = true
	}
	for user := range users {
		for _, name := range ledger.Covering(quota.User{Name: user}) {
			covering[name] = true
		}
	}
	for _, q := range quotas {
		if !covering[q.Name] {
			notes = append(notes, fmt.Sprintf("UserQuota %s covers none of the trace's users. A trace has no groups: name them under users.", q.Name))
		}
	}
	return notes
}
