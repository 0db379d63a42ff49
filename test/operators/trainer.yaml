# Trainer's own overlay downloads JobSet's manifests. Here JobSet is installed by itself.
namespace: kubeflow-system
resources:
  - module/manifests/base/crds
  - module/manifests/base/manager
  - module/manifests/base/rbac
  - module/manifests/base/webhook
secretGenerator:
  - {name: kubeflow-trainer-webhook-cert, options: {disableNameSuffixHash: true}}
