//go:build linux

package rig

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// controller is a Deployment with all rights, from its namespace, its program, its port for probes and its arguments.
const controller = `apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[2]s}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[2]s, namespace: %[1]s}
spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [
  {name: manager, image: %[2]s, readinessProbe: {httpGet: {%[3]s}}, args: [%[4]s]}]}}}`

func (r *Rig) startController(crds, namespace, program, probe, args string) {
	r.Kubectl("apply --server-side -f", filepath.Join(r.folder, "crds", crds))
	r.Kubectl("wait --for=condition=Established crds --all")
	r.Apply(fmt.Sprintf(controller, namespace, program, probe, args))
	r.Settle()
}

// StartCertManager runs its controller, without its webhook.
func (r *Rig) StartCertManager() {
	r.startController("cert-manager", "cert-manager", certManager, "port: 9403, path: /livez",
		"--leader-elect=false, --cluster-resource-namespace=cert-manager, --cluster-issuer-ambient-credentials=false")
}

const (
	chartServerPort = "9090"
	sourceGroup     = "source.toolkit.fluxcd.io"
	// sourceCRD takes any content, since the rig stands in for the controller that would read it.
	sourceCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.` + sourceGroup + `}
spec: {group: ` + sourceGroup + `, scope: Namespaced, names: {kind: %[1]s, plural: %[2]s}, versions: [{
  name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`
)

// StartFlux runs its helm-controller. The rig does the work of its source-controller, for some folders of charts.
func (r *Rig) StartFlux(charts ...string) {
	archives := filepath.Join(r.Dir, "archives")
	r.Helm("package --destination "+archives, charts...)
	server := httptest.NewServer(http.FileServer(http.Dir(archives)))
	context.AfterFunc(r.ctx, server.Close)
	r.mu.Lock()
	r.chartServer = server.Listener.Addr().String()
	r.mu.Unlock()
	r.Apply(fmt.Sprintf(sourceCRD, "HelmChart", "helmcharts"), fmt.Sprintf(sourceCRD, "HelmRepository",
		"helmrepositories"), fmt.Sprintf(sourceCRD, "OCIRepository", "ocirepositories"))
	r.running.Go(func() {
		wait.UntilWithContext(r.ctx, func(ctx context.Context) {
			r.fault(r.publishCharts(ctx, archives))
		}, time.Second/2)
	})
	r.startController("flux", "flux-system", helmController, "port: 9440, path: /readyz", "--requeue-dependency=1s")
}

func (r *Rig) dialChartServer() (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return net.Dial("tcp", r.chartServer)
}

type helmChart struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Chart, Version string }
	Status   struct{ ObservedGeneration int64 }
}

// chartStatus is a patch, from a generation, an archive's name, its version, its digest and the time.
const chartStatus = `{"status": {"observedGeneration": %[1]d,
  "artifact": {"path": %[2]q, "url": "http://` + loopback + ":" + chartServerPort + `/%[2]s", "revision": %[3]q,
    "digest": "sha256:%[4]x", "lastUpdateTime": %[5]q},
  "conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "",
    "observedGeneration": %[1]d, "lastTransitionTime": %[5]q}]}}`

// publishCharts gives each HelmChart the archive that it asks for.
func (r *Rig) publishCharts(ctx context.Context, archives string) error {
	const api = "/apis/" + sourceGroup + "/v1"
	client := r.Client.CoreV1().RESTClient()
	text, err := client.Get().AbsPath(api, "helmcharts").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return err
	}
	var list struct{ Items []helmChart }
	if err := json.Unmarshal(text, &list); err != nil {
		return err
	}
	for _, chart := range list.Items {
		if chart.Status.ObservedGeneration == chart.Metadata.Generation {
			continue
		}
		name := chart.Spec.Chart + "-" + chart.Spec.Version + ".tgz"
		archive, err := os.ReadFile(filepath.Join(archives, name))
		if err != nil {
			return err
		}
		// The next round tries again.
		_, _ = client.Patch(types.MergePatchType).
			AbsPath(api, "namespaces", chart.Metadata.Namespace, "helmcharts", chart.Metadata.Name, "status").
			Body(fmt.Appendf(nil, chartStatus, chart.Metadata.Generation, name, chart.Spec.Version,
				sha256.Sum256(archive), time.Now().Format(time.RFC3339))).DoRaw(ctx)
	}
	return nil
}
