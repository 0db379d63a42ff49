# Only the race detector's tests pass the compiler a flag: each new one recompiles every dependency.
HELM ?= helm
GOLANGCI_LINT ?= golangci-lint
CONTROLLER_GEN := .tools/controller-gen
# make VERSION=1.2.3 overrides the chart's version.
VERSION :=
export GANGLINE_VERSION := $(VERSION)

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.PHONY: build test bench chaos demo generate lint python torchrun clean help
.PHONY: install dist images test-race test-cluster test-operators test-compat test-packages test-browser fuzz

build: ## Build every command, and kubectl, into bin/
	@hack/build.sh

install: ## Install the commands in PREFIX/bin, by default ~/.local/bin
	@hack/install.sh

dist: build ## Pack a release into dist/; takes PLATFORMS, IMAGE, DOWNLOAD_URL and VERSION
	@HELM='$(HELM)' hack/dist.sh

images: build ## Build the container image; takes IMAGE, BASE, ENGINE and VERSION
	@hack/images.sh

test: build ## Run every test
	@hack/test.sh

test-race: ## Run only the tests that make test runs under the race detector
	@hack/test.sh race

test-browser: build ## Drive the console in Chromium; SCREENSHOTS=DIR keeps a picture of each page
	@GANGLINE_E2E_BUILT=1 GANGLINE_E2E_BROWSER=1 GANGLINE_E2E_SCREENSHOTS='$(abspath $(SCREENSHOTS))' \
	  go test -vet=off -ldflags='-s -w' -count=1 -run '^TestBrowser' ./test/e2e 2>&1 | hack/quiet-cgo.sh

test-cluster: build ## Install the image and the chart on two nodes with real containers; needs root
	@HELM='$(HELM)' RUN='$(RUN)' hack/test-cluster.sh

test-compat: build ## Run the main scenarios against Kubernetes 1.34
	@hack/test-compat.sh

test-operators: build ## Run jobs under Kubeflow's operators, JobSet, KubeRay, LeaderWorkerSet and Kueue
	@hack/test-operators.sh

test-packages: build ## Run a job with the binaries of make dist, and of make install in a clone
	@PLATFORMS=host HELM='$(HELM)' hack/dist.sh
	@hack/test-packages.sh

fuzz: ## Fuzz the parsers of the master, of traces and of topologies, side by side; takes FUZZTIME, by default 10m
	@FUZZTIME='$(FUZZTIME)' hack/fuzz.sh

chaos: build ## Run 600 gangs through 100 kills of the scheduler, dead nodes and failed GPUs, and 1,000 claim pods; SEED=N picks another round
	@GANGLINE_E2E_BUILT=1 GANGLINE_CHAOS_GANGS=600 GANGLINE_CHAOS_KILLS=100 GANGLINE_CLAIM_PODS=1000 GANGLINE_CHAOS_SEED='$(SEED)' \
	  go test -vet=off -ldflags='-s -w' -v -count=1 -timeout=60m -run '^TestChaos$$|^TestClaimPodsBoundInBursts' ./test/e2e 2>&1 | hack/quiet-cgo.sh

bench: build ## Measure Gangline against kube-scheduler, in about 20 minutes; BENCH=-help lists the flags
	@go run -ldflags='-s -w' ./test/bench $(BENCH)

demo: build ## Start a sandbox, run jobs on it and stop it; with KEEP=1, leave it running
	@KEEP='$(KEEP)' hack/demo.sh

generate: $(CONTROLLER_GEN) ## Remake deep copies, CRDs and manifests/install.yaml
	$(CONTROLLER_GEN) object crd:allowDangerousTypes=true paths=./pkg/apis/... output:crd:dir=manifests/chart/crds
	$(CONTROLLER_GEN) crd paths=sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1 output:crd:dir=.tools/crds
	cp .tools/crds/scheduling.x-k8s.io_podgroups.yaml manifests/chart/podgroup-crd.yaml
	HELM='$(HELM)' hack/install-yaml.sh manifests/chart > .tools/install.yaml
	mv .tools/install.yaml manifests/install.yaml

# With a cold cache staticcheck analyses all of Kubernetes. Collecting garbage less often saves much
# of that time, and the limit is the peak that it reaches anyway.
lint: ## Run golangci-lint and go vet
	GOGC=400 GOMEMLIMIT=7GiB $(GOLANGCI_LINT) run ./...
	go vet ./... 2>&1 | hack/quiet-cgo.sh

python: ## Lint and test the Python client, with tools from conda-forge
	@hack/python.sh check

torchrun: build ## Train python/examples/train.py under torchrun, as a TrainingJob on a sandbox
	@hack/python.sh torchrun

clean: ## Remove bin/, dist/ and .tools/
	rm -rf bin dist .tools

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(CONTROLLER_GEN): tools/go.mod
	go -C tools build -o ../$@ sigs.k8s.io/controller-tools/cmd/controller-gen
