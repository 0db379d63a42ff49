package others

import (
	"context"
	"errors"
	"os"
	"time"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/agent/plugin"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	handBackTries = 3
	// settleTime lets the kubelet act on a stream that has just ended or begun. It gives no sign when it has.
	settleTime = 250 * time.Millisecond
)

// HandBack registers another plugin with the kubelet again, after the agent's own stream has ended.
//
// A plugin registers only when it or the kubelet starts. But when the agent hangs up, an older kubelet
// drops whichever plugin it has for the resource, and a newer one keeps the agent's list of devices.
func HandBack(ctx context.Context, dir kubelet.Dir, to Socket) (err error) {
	for range handBackTries {
		time.Sleep(settleTime)
		err = registerAlias(ctx, dir, to.Name)
		if err != nil {
			continue
		}
		time.Sleep(settleTime)
		var offered map[string][]string
		offered, err = dir.Offered(ctx)
		if err != nil || len(offered[v1alpha1.ResourceGPU]) > 0 {
			return err
		}
		err = errors.New("the kubelet still has no healthy GPU")
	}
	return err
}

// registerAlias registers a socket under a new name. Given a name to which it is still connected,
// a kubelet of 1.37 forgets to watch that connection, and refuses the plugin after its next restart.
func registerAlias(ctx context.Context, dir kubelet.Dir, socket string) error {
	alias := plugin.NewAlias()
	if err := os.Symlink(socket, dir.PluginPath(alias)); err != nil {
		return err
	}
	// The kubelet has connected by the time it answers.
	defer func() { _ = os.Remove(dir.PluginPath(alias)) }()
	return dir.Register(ctx, &api.RegisterRequest{Version: api.Version, Endpoint: alias, ResourceName: v1alpha1.ResourceGPU})
}
