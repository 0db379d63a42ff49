package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gangline.dev/gangline/internal/cli/doctor"
)

func newDoctorCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to mend each fault",
		Long: `Checks the version of Kubernetes, the CRDs, the roles, the scheduler, the controller, the webhook, a GPU
job of each installed operator, each GPU node, and whatever else hands out GPUs. It changes nothing:
pods and jobs are tried as dry runs in your namespace. It exits with 1 if a check fails.`,
		Args:    cobra.NoArgs,
		PreRunE: c.connect,
	}
	return answerWith(cmd, func(cmd *cobra.Command, _ []string) (*answer, error) {
		findings, err := doctor.Examine(cmd.Context(), c.config, c.namespace)
		if err != nil {
			return nil, err
		}
		a := &answer{value: map[string]any{"findings": findings}}
		a.add(inkPlain, findingLines(findings)...)
		return a, verdictOf(findings)
	})
}

func findingLines(findings []doctor.Finding) []string {
	var rows [][]string
	for _, f := range findings {
		status := string(f.Status)
		if f.Status == doctor.Failed {
			status = strings.ToUpper(status)
		}
		// The column is always as wide as "warning", so that a line does not depend on the other findings.
		rows = append(rows, []string{fmt.Sprintf("%-7s", status), f.Check, f.Message})
		if f.Mend != "" {
			rows = append(rows, []string{"", "", "To mend: " + f.Mend})
		}
	}
	return aligned("", rows)
}

func verdictOf(findings []doctor.Finding) error {
	var checks []string
	for _, f := range findings {
		if f.Status == doctor.Failed && !slices.Contains(checks, f.Check) {
			checks = append(checks, f.Check)
		}
	}
	if len(checks) > 0 {
		return fmt.Errorf("these checks failed: %s", strings.Join(checks, ", "))
	}
	return nil
}
