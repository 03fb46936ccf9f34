package e2e

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// releasedJobs finish the jobs of testdata/formats/jobs-v1, by the names of their files.
var releasedJobs = map[string]func(*scene, recorded.Job){
	"linkerd-trust-both":    finishLinkerdRotation,
	"linkerd-switch-issuer": finishLinkerdRotation,
	"istio-trust-both":      finishIstioRotation,
	"istio-switch-issuer":   finishIstioRotation,
	"canary-install":        finishCanary,
	"canary-only":           finishCanary,
	"canary-move":           finishCanary,
	"migrate-shop":          finishMigration,
}

// alikePauses differ little from others, so only MESHCTL_TEST_PAUSES=all spends time on them.
var alikePauses = []string{"linkerd-trust-both", "istio-switch-issuer", "canary-install"}

// The cases run in turn and leave their clusters empty, so that they need no more than two.
func TestJobsThatAReleasePausedAreFinished(t *testing.T) {
	t.Parallel()
	for name, finish := range releasedJobs {
		if slices.Contains(alikePauses, name) && os.Getenv("MESHCTL_TEST_PAUSES") != "all" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s, job := serialScene(t, samples), recorded.ReadJob(t, name)
			replay([]*scene{s}, []recorded.Job{job})
			// Without this, a build that overlooked the job could pass by starting it afresh.
			s.meshctl(done, "status").expect(model.Warning, model.JobInProgress)
			finish(s, job)
			s.expectNoJob()
		})
	}
	t.Run("fleet-trust-both", finishFleetRotation)
}

func (s *scene) expectNoJob() {
	s.t.Helper()
	for name := range s.Census() {
		expectLacks(s.t, name, "/meshctl-")
	}
	s.meshctl(done, "diff").expectQuiet()
}

// expectNewIdentity requires the anchor and the issuer that a rotation was on its way to.
func (s *scene) expectNewIdentity(job recorded.Job, anchors, issuerInBase64 string) {
	s.t.Helper()
	var rotation struct {
		New struct{ Anchor, Issuer string }
	}
	s.Must(json.Unmarshal(job.Rotation, &rotation))
	issuer, err := base64.StdEncoding.DecodeString(issuerInBase64)
	s.Must(err)
	for _, pair := range [][2]string{{anchors, rotation.New.Anchor}, {string(issuer), rotation.New.Issuer}} {
		if got, want := strings.TrimSpace(pair[0]), strings.TrimSpace(pair[1]); got != want || want == "" {
			s.t.Fatalf("the mesh has\n%s\nand should have\n%s", got, want)
		}
	}
}

func (s *scene) expectNewLinkerdIdentity(job recorded.Job) {
	s.t.Helper()
	s.expectNewIdentity(job, s.anchors(), s.field("secret -n linkerd linkerd-identity-issuer", `.data.crt\.pem`))
	s.expectProxy("linkerd-proxy", "shop/web")
}

func finishLinkerdRotation(s *scene, job recorded.Job) {
	s.keepTrust()
	s.meshctl(done, "rotate anchor linkerd --yes").expectStages(lifecycle.Succeeded,
		"trust-both done, switch-issuer done, drop-old done")
	s.expectNewLinkerdIdentity(job)
}

func finishIstioRotation(s *scene, job recorded.Job) {
	s.keepTrust()
	s.meshctl(done, "rotate anchor istio --yes").expectStages(lifecycle.Succeeded,
		"trust-both done, switch-issuer done, drop-old done")
	s.expectNewIdentity(job, s.istioRoots(), s.field("secret -n istio-system cacerts", `.data.ca-cert\.pem`))
	s.expectProxy("istio-proxy", "shop/web", "bank/web")
}

func finishCanary(s *scene, _ recorded.Job) {
	// The job names its version, whichever the other tests have moved on to.
	folder := s.editedCharts(stage.Istio)
	for _, chart := range []string{"base", "istiod"} {
		s.Must(stage.Stamp(filepath.Join(folder, chart), "1.30.3", "1.30.3"))
	}
	s.keepTrust()
	s.meshctl(done, "upgrade istio --canary --yes --charts "+folder).expectStages(lifecycle.Succeeded,
		"install done, move done, retire done")
	s.Apply(deployment("shop/new", ""))
	s.expectRevision("1-30-3", "shop/web", "bank/web", "shop/new")
	s.expectField("deployments -n istio-system", ".items[*].metadata.name", "istiod-1-30-3")
	s.expectField("namespace shop", ".metadata.labels",
		`{"istio-injection":"enabled","kubernetes.io/metadata.name":"shop"}`)
}

func finishMigration(s *scene, _ recorded.Job) {
	s.expectProxy("linkerd-proxy", "bank/web")
	s.meshctl(done, toIstio).expectStages(lifecycle.Succeeded, "shop done, bank done")
	s.expectProxy("istio-proxy", "shop/web", "shop/twice", "bank/web")
	s.expectProxy("", "shop/plain")
}

func finishFleetRotation(t *testing.T) {
	a, b := serialScene(t, samples), serialScene(t, samples)
	f := &fleet{scene: a, members: []*scene{a, b}, kubeconfigs: map[string]string{"prod-a": a.Kubeconfig, "prod-b": b.Kubeconfig}}
	scenes := []*scene{a, b}
	jobs := []recorded.Job{recorded.ReadJob(t, "fleet-trust-both-a"), recorded.ReadJob(t, "fleet-trust-both-b")}
	replay(scenes, jobs)
	a.keepTrust()
	b.keepTrust()
	f.connect()
	f.meshctl(done, "rotate anchor --contexts prod-* --yes --max-clusters 2").
		expectRows("prod-a succeeded, prod-b succeeded")
	a.env = nil
	for i, s := range scenes {
		s.expectNewLinkerdIdentity(jobs[i])
		s.expectNoJob()
	}
}
