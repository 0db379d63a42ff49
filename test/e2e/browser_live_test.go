package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"gangline.dev/gangline/test/sandbox/control"
)

// The tests in this file are of the word Live, which the console may show only over what is current.

// comesBackWith runs mend, and checks that the page is not called live again before it has a text.
func (b *tab) comesBackWith(text string, mend func()) {
	b.c.t.Helper()
	b.record(fmt.Sprintf(`document.querySelector('.pulse').textContent + ' ' + document.querySelector('main').textContent.includes(%q)`, text))
	mend()
	b.sees(".pulse", "Live")
	b.sees("main", text)
	b.counts("#banners p", 0)
	if strings.Contains(b.recorded(), "Live false") {
		b.c.t.Errorf("the page was called live before it showed %s", text)
	}
}

func TestBrowserIsOfflineWhileTheAPIServerIsOutOfReach(t *testing.T) {
	c := newBrowserCluster(t)
	c.gangline("quota", "set", "before", "--gpus", "1")
	network := c.relayTo(c.config.Host)
	b := c.asPodLister("reader").openConsole("--server", network.address)
	b.click("Quotas")
	b.sees("main", "before")

	for name, mend := range map[string]func(){"after-a-hang": network.release, "after-a-cut": network.reroute} {
		network.hold()
		c.gangline("quota", "set", name, "--gpus", "1")
		b.sees("body", "Offline", "Disconnected: the cluster does not answer", "before")
		b.screenshot("cluster-silent")
		b.comesBackWith(name, mend)
	}

	// A starting API server refuses everybody until it has loaded its roles.
	c.do(control.Kill, control.APIServer)
	b.sees("body", "Offline", "Disconnected: the cluster does not answer")
	b.record(`document.body.innerText`)
	c.do(control.Start, control.APIServer)
	c.gangline("quota", "set", "after-a-restart", "--gpus", "1")
	b.sees("body", "after-a-restart", "Live")
	c.must(lacksNames(b.recorded(), "may not read", "is Gangline installed", "There are no quotas", "cannot be shown"))
}

func TestBrowserIsOfflineWhileTheConsoleIsOutOfReach(t *testing.T) {
	c := newBrowserCluster(t)
	b := c.openConsole()
	network := c.relayTo(b.origin)
	b.open(strings.Replace(b.link, b.origin, network.address, 1))
	b.click("Quotas")
	b.sees("main", "There are no quotas")

	network.hold()
	c.gangline("quota", "set", "after-a-cut", "--gpus", "1")
	b.sees("body", "Offline", "kubectl gangline console has stopped or cannot be reached")
	b.screenshot("console-silent")
	b.comesBackWith("after-a-cut", network.reroute)

	c.must(b.console.cmd.Process.Signal(syscall.SIGSTOP))
	// A stopped process would not end with the test.
	defer func() { _ = b.console.cmd.Process.Signal(syscall.SIGCONT) }()
	b.sees("body", "Offline", "cannot be reached")
	c.must(b.console.cmd.Process.Signal(syscall.SIGCONT))
	b.sees(".pulse", "Live")

	b.console.stop()
	b.sees("body", "Offline", "kubectl gangline console has stopped")
	c.startPlugin("console", "--port", b.origin[strings.LastIndex(b.origin, ":")+1:])
	b.sees("body", "Offline", "has been restarted. Open the new link")
	b.screenshot("console-restarted")
}

func TestBrowserIsOutOfDateWhileTheSchedulerIsDown(t *testing.T) {
	c := newBrowserCluster(t)
	c.addBareNode("hgx-h100")
	b := c.openConsole()
	b.click("Cluster")
	b.sees("main", "8 of 8")

	c.do(control.Stop, control.Scheduler)
	b.sees("body", "Out of date", "The scheduler last reported", "seems to be down")
	b.screenshot("scheduler-down")
	c.addBareNode("hgx-h100")
	c.do(control.Start, control.Scheduler)
	b.sees("body", "Live", "16 of 16")
	b.counts("#banners p", 0)
}
