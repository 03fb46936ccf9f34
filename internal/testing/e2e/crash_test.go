package e2e

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// wayBack returns the words of the command that a failed run names.
func (res *result) wayBack() string {
	res.t.Helper()
	for _, note := range res.Notes {
		if command, found := strings.CutPrefix(note, "To go back: meshctl "); found {
			return command
		}
	}
	res.t.Fatalf("no way back is named:\n%s", res)
	return ""
}

func TestACrashIsExplainedAndTheWayBackWorks(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.IstioOld, true)
	const password = "correct-horse-battery"
	s.Apply(holding("istio-system/store", "", "login", "admin\n"+password))
	crash := " --yes --values istiod:" + s.file("values.yaml", "podAnnotations: {"+testcluster.FaultAnnotation+": "+
		testcluster.CrashLooping+"}") + s.from(stage.Istio)
	s.Node.SetLog("starting\nError: cannot log in with " + password + "\n")
	defer s.Node.SetLog("")
	for _, line := range []string{"upgrade --no-rollback", "upgrade istio --canary"} {
		res := s.meshctl(failed, line+crash).
			expect(model.Error, model.WorkloadUnready, "Its log ends", "cannot log in with (masked)")
		expectContains(t, res.Error, "still crashes")
		expectLacks(t, res.stdout+res.stderr, password)
		s.meshctl(unhealthy, "check").expect(model.Error, model.WorkloadUnready, "cannot log in with (masked)")
		s.meshctl(done, res.wayBack()+" --yes")
		s.Settle()
		s.meshctl(done, "check").expectCount(model.WorkloadUnready, 0)
		expectContains(t, s.field("deployments -n istio-system", "..image"), "1.29.6")
	}
	s.Kubectl("patch secret -n istio-system cacerts -p", "stringData: {ca-crl.pem: lists}")
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.MissingPrerequisite, "ca-crl.pem")
}
