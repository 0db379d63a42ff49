package cli

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"gangline.dev/gangline/internal/cli/doctor"
)

func init() { commands = append(commands, newDoctorCommand) }

// diagnosis is the form of the doctor command's JSON.
type diagnosis struct {
	Findings []doctor.Finding `json:"findings"`
}

func newDoctorCommand(c *cluster) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to mend each fault",
		Long: `Checks the version of Kubernetes, the CRDs, the roles, the scheduler, the controller, the webhook, a GPU
job of each installed operator, each GPU node, and whatever else hands out GPUs. It changes nothing:
pods and jobs are tried as dry runs in your namespace. It exits with 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// This says so if no cluster is configured.
			if _, err := c.client(); err != nil {
				return err
			}
			config, err := c.flags.ToRESTConfig()
			if err != nil {
				return err
			}
			namespace, _, err := c.flags.ToRawKubeConfigLoader().Namespace()
			if err != nil {
				return err
			}
			findings, err := doctor.Examine(cmd.Context(), config, namespace)
			if err != nil {
				return err
			}
			if output != "" {
				err = output.print(cmd.OutOrStdout(), diagnosis{findings})
			} else {
				err = printFindings(cmd.OutOrStdout(), findings)
			}
			if err != nil {
				return err
			}
			return verdictOf(findings)
		},
	}
	output.addFlag(cmd)
	return cmd
}

func printFindings(w io.Writer, findings []doctor.Finding) error {
	// Messages quote objects that others wrote, which must not steer the terminal.
	oneLine := func(text string) string { return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ") }
	var text strings.Builder
	for _, f := range findings {
		status := string(f.Status)
		if f.Status == doctor.Failed {
			status = strings.ToUpper(status)
		}
		fmt.Fprintf(&text, "%-8s %-11s %s\n", status, f.Check, oneLine(f.Message))
		if f.Mend != "" {
			fmt.Fprintf(&text, "%20s To mend: %s\n", "", oneLine(f.Mend))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func verdictOf(findings []doctor.Finding) error {
	var checks []string
	for _, f := range findings {
		if f.Status == doctor.Failed && (len(checks) == 0 || checks[len(checks)-1] != f.Check) {
			checks = append(checks, f.Check)
		}
	}
	if len(checks) > 0 {
		return fmt.Errorf("these checks failed: %s", strings.Join(checks, ", "))
	}
	return nil
}
