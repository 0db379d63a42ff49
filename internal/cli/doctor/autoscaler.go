package doctor

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/preflight"
)

// checkAutoscaler says whether the scheduler can make ProvisioningRequests, if it is set to.
func (e *exam) checkAutoscaler(ctx context.Context) ([]Finding, error) {
	class := e.provisioningClass(ctx)
	if class == "" {
		return nil, nil
	}
	kind := preflight.ProvisioningRequests
	if _, err := e.api.RESTMapper().KindFor(kind); meta.IsNoMatchError(err) {
		return []Finding{warning("the cluster does not serve ProvisioningRequests of "+kind.GroupVersion().String()+", so nodes are bought pod by pod",
			"install cluster-autoscaler's CRD, or unset scheduler.settings.provisioningClass")}, nil
	} else if err != nil {
		return nil, err
	}
	if err := e.server.Allowed(ctx, preflight.Provisioning(), "system:serviceaccount:"+e.namespace+":"+scheduler); err != nil {
		return nil, err
	}
	return []Finding{fine("gangs ask for nodes in ProvisioningRequests of the class %s", class)}, nil
}

// provisioningClass is empty too if the scheduler's configuration cannot be read.
func (e *exam) provisioningClass(ctx context.Context) string {
	var stored corev1.ConfigMap
	var config struct {
		Profiles []struct {
			PluginConfig []struct {
				Args struct{ ProvisioningClass string }
			}
		}
	}
	if found, _ := e.get(ctx, e.namespace, scheduler, &stored); !found || yaml.Unmarshal([]byte(stored.Data["config.yaml"]), &config) != nil {
		return ""
	}
	for _, profile := range config.Profiles {
		for _, plugin := range profile.PluginConfig {
			if plugin.Args.ProvisioningClass != "" {
				return plugin.Args.ProvisioningClass
			}
		}
	}
	return ""
}
