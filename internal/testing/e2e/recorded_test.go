package e2e

import (
	"bytes"
	"os"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

// recordedScenes stage the clusters behind the golden plans.
var recordedScenes = map[string]func(*scene){
	"empty": (*scene).mark,
	"linkerd": func(s *scene) {
		s.linkerdWithViz()
		s.InstallAdapter("linkerd")
		s.Apply(
			namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""),
			workload("StatefulSet", "default/db", "", "", injectLinkerd), pod("shop/bare", "", ""),
			serviceProfile("shop/web.shop.svc.cluster.local"), boundClaim("linkerd/data", "Delete"),
			secret("linkerd/mine", ""), object("v1", "ServiceAccount", "linkerd/deployer", "", ""),
		)
		s.Settle()
	},
	"istio": func(s *scene) {
		s.installIstio(stage.IstioOld)
		s.Install("istio-system", "istiod-canary", s.Chart(stage.Istio, "istiod"), "--set", "revision=canary")
		s.Install("istio-system", "istio-cni", s.Chart(stage.IstioOld, "cni"))
		s.Install("ingress", "ingress", s.Chart(stage.IstioOld, "gateway"))
		s.actAsIstiod()
		s.Apply(
			namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""),
			namespace("early", "labels: {istio.io/rev: canary}"), deployment("early/api", ""),
			object("security.istio.io/v1", "PeerAuthentication", "shop/strict", "", "spec: {mtls: {mode: STRICT}}"),
			secret("istio-system/cacerts", ""),
		)
		s.Settle()
	},
	"kuma": func(s *scene) {
		s.Apply(meshTimeout("default/mine", s.installKuma()))
		s.Apply(namespace("shop", "labels: {kuma.io/sidecar-injection: enabled}"), deployment("shop/web", ""))
		s.Settle()
	},
	"stuck": func(s *scene) {
		s.Apply(namespace("doomed", ""), configMap("doomed/settings", held),
			apiService("dead.example.com", "doomed/gone"))
		s.Apply(validators("dead", hook("dead", "doomed/gone", "CREATE, UPDATE", "leases, configmaps", "")))
		s.stick("doomed", discoveryFails)
	},
}

func (s *scene) snapshot() *model.Snapshot {
	profiles, err := mesh.Profiles(nil)
	s.Must(err)
	client, err := cluster.New(s.Config, time.Minute)
	s.Must(err)
	snapshot, err := client.Observe(s.t.Context(), cluster.Look{Fields: cleanup.FieldsToRead(profiles)})
	s.Must(err)
	_, err = helm.ReadReleases(s.t.Context(), client, snapshot, func(*model.Release) bool { return false })
	s.Must(err)
	return snapshot
}

// With MESHCTL_TEST_RECORD set, this also replaces the recordings.
func TestScenesSurviveRecording(t *testing.T) {
	t.Parallel()
	for name, stageIt := range recordedScenes {
		t.Run(name, func(t *testing.T) {
			s := sampleScene(t)
			stageIt(s)
			live := s.snapshot()
			var file bytes.Buffer
			s.Must(recorded.Write(&file, live))
			read, err := recorded.Read(bytes.NewReader(file.Bytes()))
			s.Must(err)
			options := []gocmp.Option{cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(model.Snapshot{})}
			if lost := gocmp.Diff(live, read, options...) +
				gocmp.Diff(live.Objects(), read.Objects(), options...); lost != "" {
				t.Fatalf("the recording differs:\n%.3000s", lost)
			}
			if os.Getenv("MESHCTL_TEST_RECORD") != "" {
				s.Must(os.WriteFile(recorded.Path(name), file.Bytes(), 0o600))
			}
		})
	}
}
