package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gangline.dev/gangline/manifests"
)

// Names in install.yaml.
const (
	systemNamespace      = "gangline-system"
	schedulerDeployment  = "gangline-scheduler"
	controllerDeployment = "gangline-controller"
	agentDaemonSet       = "gangline-agent"
)

// manifest is install.yaml, split into what the API server takes and what the sandbox runs itself.
type manifest struct {
	objects     []*unstructured.Unstructured
	deployments map[string]*v1.PodSpec
	agent       *v1.PodSpec
	// webhooks is where the webhook configurations point instead of at their Service.
	webhooks net.Listener
}

func readManifest() (*manifest, error) {
	m := &manifest{deployments: map[string]*v1.PodSpec{}}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests.Install), 4096)
	for {
		object := new(unstructured.Unstructured)
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return m, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading install.yaml: %w", err)
		}
		if len(object.Object) == 0 {
			continue
		}
		m.objects = append(m.objects, object)
		if !isWorkload(object) {
			continue
		}
		// A DaemonSet keeps its pod template in the same place.
		var workload appsv1.Deployment
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &workload); err != nil {
			return nil, fmt.Errorf("reading %s in install.yaml: %w", object.GetName(), err)
		}
		switch workload.Name {
		case schedulerDeployment, controllerDeployment:
			m.deployments[workload.Name] = &workload.Spec.Template.Spec
		case agentDaemonSet:
			m.agent = &workload.Spec.Template.Spec
		}
	}
}

func isWorkload(object *unstructured.Unstructured) bool {
	return object.GetKind() == "Deployment" || object.GetKind() == "DaemonSet"
}

// install creates the manifest's objects. Workloads are only validated, by a dry run.
func (s *sandbox) install(ctx context.Context) (err error) {
	s.manifest.webhooks, err = net.Listen("tcp", address(0))
	if err != nil {
		return err
	}
	s.closeAtEnd(s.manifest.webhooks.Close)
	var kinds []schema.GroupVersionResource
	for _, object := range s.manifest.objects {
		options := metav1.CreateOptions{FieldManager: "gangline-sandbox", FieldValidation: metav1.FieldValidationStrict}
		switch kind := object.GetKind(); {
		case isWorkload(object):
			options.DryRun = []string{metav1.DryRunAll}
		case strings.HasSuffix(kind, "WebhookConfiguration"):
			redirectWebhooks(object, "https://"+s.manifest.webhooks.Addr().String())
		case kind == "CustomResourceDefinition":
			kinds = append(kinds, definedBy(object))
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if _, err := s.dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, options); err != nil {
			return fmt.Errorf("installing %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	for _, kind := range kinds {
		if err := await(ctx, func(ctx context.Context) error {
			_, err := s.dynamic.Resource(kind).List(ctx, metav1.ListOptions{})
			return err
		}); err != nil {
			return fmt.Errorf("%s are not served: %w", kind.Resource, err)
		}
	}
	return nil
}

// items returns the objects in a list field, not copied.
func items(object *unstructured.Unstructured, field ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, field...)
	list, _ := value.([]any)
	var all []map[string]any
	for _, item := range list {
		if item, ok := item.(map[string]any); ok {
			all = append(all, item)
		}
	}
	return all
}

func definedBy(crd *unstructured.Unstructured) schema.GroupVersionResource {
	resource := schema.ParseGroupResource(crd.GetName()).WithVersion("")
	for _, version := range items(crd, "spec", "versions") {
		resource.Version, _ = version["name"].(string)
	}
	return resource
}

func redirectWebhooks(configuration *unstructured.Unstructured, server string) {
	for _, webhook := range items(configuration, "webhooks") {
		path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
		webhook["clientConfig"] = map[string]any{"url": server + path}
	}
}

// runPod prepares the command that runs in place of a pod: the binary with its first container's
// arguments and environment, its config maps as files under dir, and dir/kubeconfig for its
// service account. The config maps come from the API server, so a restart picks up an edit.
func (s *sandbox) runPod(ctx context.Context, pod *v1.PodSpec, name, nodeName, dir string, binary ...string) (*exec.Cmd, error) {
	pod, err := s.installed(ctx, pod)
	if err != nil {
		return nil, err
	}
	if err := s.writeAccountKubeconfig(ctx, filepath.Join(dir, "kubeconfig"), pod.ServiceAccountName, nodeName); err != nil {
		return nil, err
	}
	container := pod.Containers[0]
	cmd := s.child(dir, binary[0], binary[1:]...)

	fields := map[string]string{"metadata.name": name, "metadata.namespace": systemNamespace, "spec.nodeName": nodeName}
	var replacements []string
	for _, env := range container.Env {
		if from := env.ValueFrom; from != nil && from.FieldRef != nil {
			env.Value = fields[from.FieldRef.FieldPath]
		}
		cmd.Env = append(cmd.Env, env.Name+"="+env.Value)
		replacements = append(replacements, "$("+env.Name+")", env.Value)
	}
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Volumes {
			if volume.Name != mount.Name || volume.ConfigMap == nil {
				continue
			}
			local := filepath.Join(dir, mount.MountPath)
			if err := s.writeConfigMap(ctx, volume.ConfigMap.Name, local); err != nil {
				return nil, err
			}
			replacements = append(replacements, "="+mount.MountPath, "="+local)
		}
	}
	args := container.Args
	if len(container.Command) > 1 {
		args = slices.Concat(container.Command[1:], args)
	}
	replacer := strings.NewReplacer(replacements...)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, replacer.Replace(arg))
	}
	return cmd, nil
}

func (s *sandbox) writeConfigMap(ctx context.Context, name, dir string) error {
	configMap, err := s.kube.CoreV1().ConfigMaps(systemNamespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for file, content := range configMap.Data {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
