package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/test/sandbox/control"
)

const (
	gpusInput   = `dialog [name="perUser.nvidia.com/gpu"]`
	cpusInput   = `dialog [name="perUser.cpu"]`
	memoryInput = `dialog [name="perUser.memory"]`
)

func (c *cluster) wantSetting(name, field, want string) {
	c.t.Helper()
	if got := quotaedit.Fields(c.storedQuota(name))[field]; got != want {
		c.t.Fatalf("%s of quota %s is %q, want %q", field, name, got, want)
	}
}

func TestBrowserAdminRaisesAQuotaAndTheJobStarts(t *testing.T) {
	c := newBrowserCluster(t)
	c.addBareNode("dgx1-v100")
	user := c.asEditor("user-a")
	c.grant("view", "user-b")
	b := c.asQuotaAdmin("quota-admin").openConsole()
	b.click("Quotas")
	b.sees("main", "There are no quotas")

	b.click("New quota")
	b.press("research")
	b.fill(gpusInput, "four"+kb.Enter)
	b.sees("dialog", `GPUs per user is "four"`)
	b.fill(gpusInput, "8G"+kb.Enter)
	b.sees("dialog", `GPUs per user is "8G": use a number below a million`)
	b.screenshot("new-quota")
	_, err := c.tryGangline("quota", "set", "research", "--gpus", "8G")
	c.refused(err, `--gpus is "8G": use a number below a million`)
	b.fill(gpusInput, "4"+kb.Enter)
	b.sees("main", "research", "GPUs per user 4", "It covers nobody yet")

	b.fill("#member", "SER-")
	b.sees(`[role=listbox][aria-busy=false]`, "user-a user · has a role", "user-b")
	b.press(kb.ArrowDown)
	b.screenshot("search")
	b.press(kb.Enter)
	b.sees("table", "user-a Named 0 of 4")

	user.create(c.job("first", 1, 4))
	c.waitRunning("first", 1)
	user.create(c.job("second", 1, 4))
	c.waitReason("second", "Over quota")
	b.sees("table", "user-a Named 4 of 4 4")
	b.screenshot("quota")

	// Another administrator changes the same limit, and one more, while the form is open.
	b.click("Edit limits")
	b.fill(gpusInput, "8")
	c.gangline("quota", "set", "research", "--gpus", "5", "--cpu", "64")
	b.click("Save")
	b.sees("dialog", "Not saved", "GPUs per user to 5", "CPUs per user to 64", "still has your value for GPUs per user")
	b.screenshot("collision")
	c.wantSetting("research", "perUser.nvidia.com/gpu", "5")
	b.click("Save")

	c.waitRunning("second", 1)
	b.sees("main", "GPUs per user 8", "CPUs per user 64", "user-a Named 8 of 8")
	b.click("Quotas")
	b.sees("main", "research 1 user")
	b.screenshot("quotas")
	b.click("research")
	b.click("Remove user-a")
	b.sees("main", "It covers nobody yet")

	b.click("Delete")
	b.sees("dialog", "Delete research?")
	c.gangline("quota", "set", "research", "--gpus", "6")
	b.click("Delete")
	b.sees("dialog", "Not deleted", "Delete again")
	b.screenshot("delete-collision")
	c.wantSetting("research", "perUser.nvidia.com/gpu", "6")
	b.click("Delete")
	b.sees("main", "There are no quotas")
}

// capCPUs is an admission policy that stores another limit than the one that was sent.
const capCPUs = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: cap-cpus}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [gangline.dev], apiVersions: ["*"], operations: [UPDATE], resources: [userquotas]}]}
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/perUser/cpu", value: "16"}]'}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: cap-cpus}
spec: {policyName: cap-cpus}
`

func TestBrowserSaysSavedOnlyOfWhatTheFormShows(t *testing.T) {
	c := newBrowserCluster(t)
	// Without the controller the webhook is passed over, as it was for the quotas of earlier versions.
	c.do(control.Stop, control.Controller)
	c.apply(`{apiVersion: gangline.dev/v1alpha1, kind: UserQuota, metadata: {name: team}, spec: {users: [user-a], perUser: {nvidia.com/gpu: 8G}}}`)
	c.do(control.Start, control.Controller)
	network := c.relayTo(c.config.Host)
	b := c.asQuotaAdmin("quota-admin").openConsole("--server", network.address)
	b.goTo("quota/team")
	b.click("Edit limits")
	b.fill(cpusInput, "32"+kb.Enter)
	b.sees("#toast", "Saved team")
	b.sees("main", "CPUs per user 32")
	c.wantSetting("team", "perUser.nvidia.com/gpu", "8000000000")

	// The form is untouched, and no longer what is stored.
	b.click("Edit limits")
	c.gangline("quota", "set", "team", "--gpus", "5", "--gpu-model", "H100=2")
	b.click("Save")
	b.sees("dialog", "Not saved", "GPUs per user to 5", "H100 GPUs per user to 2", "The form now shows that")
	if got := b.eval(fmt.Sprintf(`document.querySelector(%q).value`, gpusInput)); got != "5" {
		t.Errorf("the form has %s GPUs", got)
	}

	network.hold()
	b.fill(memoryInput, "64Gi"+kb.Enter)
	b.sees("dialog button:disabled", "Saving…")
	b.counts("dialog input:enabled", 0)
	b.screenshot("saving")
	b.click("Cancel")
	b.sees("#toast", "Stopped.")
	b.click("Remove user-a")
	b.sees("#toast", "Removing user-a…")
	b.screenshot("removing")
	b.click("Cancel")
	b.sees("body", "Stopped.", "Offline")
	b.screenshot("stopped")
	network.release()
	b.sees(".pulse", "Live")

	c.apply(capCPUs)
	t.Cleanup(func() { c.kubectl("delete", "mutatingadmissionpolicy,mutatingadmissionpolicybinding", "cap-cpus") })
	c.eventually("the policy holds", func() error {
		return hasParts(c.kubectl("annotate", "userquota", "team", "tried=yes", "--dry-run=server", "-o", "jsonpath={.spec.perUser.cpu}"), "16")
	})
	b.click("Edit limits")
	b.fill(cpusInput, "48"+kb.Enter)
	b.sees("#toast", "not as it was sent", "perUser.cpu to 16")
	b.sees("main", "CPUs per user 16", "user-a Named")
	b.screenshot("altered")
	c.wantSetting("team", "perUser.memory", "")
}
