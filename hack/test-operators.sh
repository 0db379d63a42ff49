#!/usr/bin/env bash
# Builds the operators of test/operators/go.mod into .tools/operators, and runs the tests that need
# them. Arguments go to go test: -run TestOperatorsMPIJobV1 -v, say.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$PWD/.tools/operators

# Each name has a kustomization in test/operators, in which "module" is the package's module.
declare -A packages=(
  [training-operator]=github.com/kubeflow/training-operator/cmd/training-operator.v1
  [training-operator-without-mpi]=github.com/kubeflow/training-operator/cmd/training-operator.v1
  [mpi-operator]=github.com/kubeflow/mpi-operator/cmd/mpi-operator
  [trainer]=github.com/kubeflow/trainer/v2/cmd/trainer-controller-manager
  [jobset]=sigs.k8s.io/jobset
  [kuberay]=github.com/ray-project/kuberay/ray-operator
  [lws]=sigs.k8s.io/lws/cmd
  [kueue]=sigs.k8s.io/kueue/cmd/kueue
)

module_of() { go -C test/operators list -f '{{.Module.Dir}}' "$1"; }

build() {
  # Trainer's generated OpenAPI file names two types that Kubernetes 1.37 has dropped. Only its
  # tools for making clients call that file, so the build uses a copy of the module without it.
  local trainer
  trainer=$(module_of "${packages[trainer]}")
  rm -rf "$out/trainer-source"
  mkdir -p "$out/trainer-source"
  cp -r --no-preserve=mode "$trainer"/{go.mod,cmd,pkg} "$out/trainer-source"
  rm "$out/trainer-source/pkg/apis/trainer/v1alpha1/zz_generated.openapi.go"
  cp test/operators/go.{mod,sum} "$out"
  go mod edit -replace "github.com/kubeflow/trainer/v2=./trainer-source" "$out/go.mod"

  go -C "$out" build -buildvcs=false -ldflags='-s -w' -o bin/ tool
  go build -buildvcs=false -ldflags='-s -w' -o "$out/bin/" ./test/operatorpod
}

render() {
  local dir=$out/$1 package=${packages[$1]}
  mkdir -p "$dir"
  ln -sfn "$(module_of "$package")" "$dir/module"
  ln -sfn "../bin/${package##*/}" "$dir/manager"
  cp "test/operators/$1.yaml" "$dir/kustomization.yaml"
  # Kustomize warns of the old fields that some operators use.
  bin/kubectl kustomize "$dir" 2>&1 >"$dir/manifests.yaml" | { grep -v '^# Warning' || true; } >&2
}

echo "Building seven operators. The first time, this takes some minutes."
build
for name in "${!packages[@]}"; do
  render "$name"
done

echo "Running their jobs on a sandbox."
GANGLINE_E2E_OPERATORS=$out GANGLINE_E2E_BUILT=1 \
  go test -vet=off -ldflags='-s -w' -count=1 -timeout=30m ./test/e2e -run '^TestOperators' "$@" 2>&1 | hack/quiet-cgo.sh
