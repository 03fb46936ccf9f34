# K8S picks the Kubernetes version of the test cluster: 1.34 or 1.30.
K8S ?= 1.34
kubernetes_1.34 := 1.34.3
kubernetes_1.30 := 1.30.3

# Set MESHCTL_TEST_BIN to a folder with kube-apiserver, kube-controller-manager, kubectl, helm, helm4, rclone, age,
# age-keygen, zsh, fish and prometheus to use those. Otherwise they are installed from conda-forge into .tools.
TOOLS := $(CURDIR)/.tools
ifndef MESHCTL_TEST_BIN
MESHCTL_TEST_BIN := $(TOOLS)/bin-$(K8S)
CLUSTER_TOOLS := $(MESHCTL_TEST_BIN)/.complete
TEST_TOOLS := $(CLUSTER_TOOLS) $(MESHCTL_TEST_BIN)/.extras
endif
export MESHCTL_TEST_BIN

# As in a release. With cgo, Kustomize's support for plugins keeps all unused code, and each link takes far longer.
export CGO_ENABLED := 0

# Most of a test's time is spent waiting for Kubernetes, so more run at once than there are cores.
# make lint runs all of go vet.
GO_TEST := go test -vet=off -count=1 -parallel 7 -timeout 60m
QUICK = $$(go list ./... | grep -v /internal/testing/e2e)

.PHONY: build test test-unit coverage test-upstream test-real test-faults test-disturbances test-undo test-lagging fuzz lint demo playground reference bench dist test-dist

build:
	go build -buildvcs=auto -o meshctl .

test: $(TEST_TOOLS)
	go test -vet=off $(TESTFLAGS) $(QUICK)
	$(GO_TEST) $(TESTFLAGS) ./internal/testing/e2e

test-unit:
	go test $(TESTFLAGS) $(QUICK)

# These take values and return values, so their own tests must reach nine statements in ten without a cluster.
PURE := model cleanup checks plan internal/rules/... internal/jobs/...
coverage:
	@go test -vet=off -cover $(addprefix ./,$(PURE)) | awk '{print} $$1 != "ok" || $$5 + 0 < 90 {low = 1} END {exit low}'

test-upstream: $(TEST_TOOLS)
	@test -d "$(CHARTS)" || { echo "usage: make test-upstream CHARTS=DIR; docs/testing.md gives the folder's layout" >&2; exit 2; }
	MESHCTL_TEST_CHARTS="$(abspath $(CHARTS))" $(GO_TEST) $(TESTFLAGS) ./internal/testing/e2e

# The programs get networks of their own, which takes root's rights within a user namespace.
test-real: $(CLUSTER_TOOLS)
	@test -d "$(REAL)" || { echo "usage: make test-real REAL=DIR; docs/testing.md says what the folder holds" >&2; exit 2; }
	go mod download
	MESHCTL_TEST_REAL="$(abspath $(REAL))" MESHCTL_TEST_CHARTS="$(abspath $(or $(CHARTS),$(REAL)/charts))" \
		$(GO_TEST) -tags real -exec 'unshare --map-root-user --net --pid --fork --kill-child' -parallel 4 -v -run TestReal $(TESTFLAGS) ./internal/testing/e2e

test-faults: $(CLUSTER_TOOLS)
	MESHCTL_TEST_FAULTS=all $(GO_TEST) -timeout 4h -v -run TestKilledAtEachWrite $(TESTFLAGS) ./internal/testing/e2e

test-disturbances: $(CLUSTER_TOOLS)
	MESHCTL_TEST_DISTURBANCES=all $(GO_TEST) -timeout 4h -v -run TestEveryJobOutlives $(TESTFLAGS) ./internal/testing/e2e

SEEDS ?= 50
test-undo: $(CLUSTER_TOOLS)
	MESHCTL_TEST_SEEDS=$(SEEDS) $(GO_TEST) -timeout 4h -v -run TestPurgeAndRestoreLoseNothing $(TESTFLAGS) ./internal/testing/e2e

test-lagging: $(TEST_TOOLS)
	MESHCTL_TEST_LAG=1 $(GO_TEST) $(TESTFLAGS) ./internal/testing/e2e

FUZZTIME ?= 2m
fuzz:
	go test -run '^$$' -fuzz FuzzArguments -fuzztime $(FUZZTIME) ./internal/cli
	go test -run '^$$' -fuzz FuzzProfile -fuzztime $(FUZZTIME) ./internal/mesh
	go test -run '^$$' -fuzz FuzzInstallation -fuzztime $(FUZZTIME) ./internal/installation
	go test -run '^$$' -fuzz FuzzPlan -fuzztime $(FUZZTIME) ./internal/store
	go test -run '^$$' -fuzz FuzzBackup -fuzztime $(FUZZTIME) ./internal/store

lint: $(TOOLS)/golangci-lint@2.12.2 $(TOOLS)/actionlint@1.7.7
	$(word 2,$^)/bin/actionlint docs/examples/pipelines/github.yaml
	go vet -tags real ./...
	$</bin/golangci-lint run

demo: build $(CLUSTER_TOOLS)
	go run ./internal/testing/demo $(CURDIR)/meshctl

playground: build $(CLUSTER_TOOLS)
	@go run ./internal/testing/playground $(CURDIR)/.playground $(CURDIR)

reference:
	go test ./internal/cli -run TestReferenceIsCurrent -update

bench: build $(CLUSTER_TOOLS)
	MESHCTL_TEST_CHARTS="$(abspath $(CHARTS))" go run ./internal/testing/bench $(BENCHFLAGS) $(CURDIR)/meshctl

dist: $(TOOLS)/goreleaser@2.11.2 $(TOOLS)/syft@1.44.0
	$</bin/goreleaser check
	PATH="$(word 2,$^)/bin:$$PATH" $</bin/goreleaser release --snapshot --clean $(DISTFLAGS)
	go run ./internal/release/image dist/meshctl_image.oci.tar $(foreach arch,amd64 arm64,$(arch)="$$(echo dist/meshctl_linux_$(arch)*/meshctl)")
	cd dist && shasum -a 256 meshctl_image.oci.tar >> checksums.txt

# Run this after make dist.
test-dist: $(TEST_TOOLS)
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && tar xzf dist/meshctl_*_$$(go env GOOS)_$$(go env GOARCH).tar.gz -C "$$folder" && \
		MESHCTL_TEST_PROGRAM="$$folder/meshctl" $(GO_TEST) -run 'TestTranscripts|TestManual|TestCompletion' ./internal/testing/e2e

$(TOOLS)/bin-$(K8S)/.complete: $(TOOLS)/kubernetes-server@$(kubernetes_$(K8S)) $(TOOLS)/kubernetes-client@1.34.3 $(TOOLS)/kubernetes-helm@3.19.0 $(TOOLS)/kubernetes-helm@4.2.0
	mkdir -p $(@D)
	ln -sf $(word 1,$^)/bin/kube-apiserver $(word 1,$^)/bin/kube-controller-manager $(word 2,$^)/bin/kubectl $(word 3,$^)/bin/helm $(@D)
	ln -sf $(word 4,$^)/bin/helm $(@D)/helm4
	touch $@

$(TOOLS)/bin-$(K8S)/.extras: $(TOOLS)/rclone@1.73.3 $(TOOLS)/age@1.3.1 $(TOOLS)/zsh@5.9 $(TOOLS)/fish@4.6.0 \
		$(TOOLS)/prometheus@2.34.0
	mkdir -p $(@D)
	ln -sf $(word 1,$^)/bin/rclone $(word 2,$^)/bin/age $(word 2,$^)/bin/age-keygen $(word 3,$^)/bin/zsh $(word 4,$^)/bin/fish $(@D)
	ln -sf $(word 5,$^)/bin/prometheus $(@D)
	touch $@

# Each package gets a folder of its own, named PACKAGE@VERSION.
$(TOOLS)/%:
	@test -n "$(word 2,$(subst @, ,$*))" || { echo "K8S must be 1.34 or 1.30" >&2; exit 2; }
	@command -v micromamba >/dev/null || { echo "micromamba is needed to install $*: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2; exit 2; }
	micromamba create --yes --quiet --prefix $@ --channel conda-forge $(subst @,=,$*) || { rm -rf $@; exit 1; }
