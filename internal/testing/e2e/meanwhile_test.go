package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// The cluster changes between a plan and its steps. What the plan did not show must survive.

func TestSuccessorOfTheSameNameIsNotDeleted(t *testing.T) {
	s := newScene(t)
	role := object("rbac.authorization.k8s.io/v1", "ClusterRole", "shared-name", "", "")
	s.installOperator("default", "widgets", role)
	s.justBefore(http.MethodDelete, "/clusterroles/shared-name", func() {
		s.Kubectl("delete clusterrole shared-name")
		s.Apply(role)
	})
	s.meshctl(failed, "uninstall --release default/widgets --yes").
		expect(model.Error, model.GitOpsManaged, "ClusterRole shared-name", "new UID")
	s.expectPresent("clusterrole shared-name")
}

func TestSuccessorOfTheSameNameIsNotEdited(t *testing.T) {
	s := newScene(t)
	s.Apply(validators("mixed", hook("entry", "gone/hook", "CREATE", "limitranges", "")))
	s.justBefore(http.MethodPost, "/configmaps", func() {
		s.Kubectl("delete validatingwebhookconfiguration mixed")
		s.Apply(validators("mixed", hook("entry", "default/kubernetes", "CREATE", "limitranges", ""),
			hook("other", "default/kubernetes", "CREATE", "limitranges", "")))
	})
	s.meshctl(done, "cleanup --yes")
	s.expectField("validatingwebhookconfiguration mixed", ".webhooks[*].name", "entry.example.com other.example.com")
}

func TestWhatArrivesAtThePromptStopsTheRun(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	runner, err := lifecycle.New(s.Config,
		lifecycle.Options{BackupDir: s.backups, Confirm: func(*lifecycle.Report) bool {
			s.Apply(serviceProfile("default/late.default.svc.cluster.local"))
			s.mark()
			// Only an answer that takes as long as a person's is followed by another look.
			time.Sleep(time.Second)
			return true
		}})
	s.Must(err)
	report, err := runner.Uninstall(t.Context(), plan.UninstallRequest{Choices: cleanup.Choices{CRDs: cleanup.Delete}})
	s.Must(err)
	(&result{Report: *report, t: t}).expect(model.Blocker, model.StalePlan, "default/late", "not in the reviewed plan")
	s.expectLeft()
}

func TestNamespaceThatCannotBeRecheckedStays(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "")
	direct := s.refusing(func(request *http.Request) bool {
		return request.URL.Path == "/api/v1/namespaces/ops/persistentvolumeclaims"
	})
	expectContains(t, s.meshctl(failed, "uninstall --release ops/widgets --yes").Error,
		"PersistentVolumeClaim cannot be read, so the namespaces stay")
	s.expectField("namespace ops", ".status.phase", "Active")
	direct()
	s.meshctl(done, "uninstall --release ops/widgets --yes")
	s.expectLeft()
}

func TestWorkloadThatJoinsDuringUnmeshingKeepsItsControlPlane(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	s.justBefore(http.MethodPatch, "/deployments/web", func() {
		s.Apply(pod("default/late", "annotations: {"+injectLinkerd+"}", ""))
	})
	s.meshctl(failed, "uninstall --workloads unmesh --yes").expect(model.Error, model.MeshedWorkload, "default/late")
	s.expectPresent("deployment -n linkerd linkerd-identity", injectorConfig)
}

func TestRolloutThatMissesItsGoalIsNoSuccess(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	s.justBefore(http.MethodPatch, "/deployments/web", func() {
		s.Kubectl("annotate namespace default linkerd.io/inject=enabled")
	})
	expectContains(t, s.meshctl(failed, "uninstall --workloads unmesh --yes").Error, "still has a proxy")
	s.expectPresent("deployment -n linkerd linkerd-identity")
	s.Kubectl("annotate namespace default linkerd.io/inject-")
}

func TestNamespaceThatSomebodyElseUsesIsNotDeletedToFreeWhatWasStranded(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("doomed", ""), configMap("doomed/settings", held))
	s.stick("doomed", finalizersRemain)
	s.Run(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "doomed"}}`,
		"kubectl", "replace", "--raw", "/api/v1/namespaces/doomed/finalize", "-f", "-")
	s.Eventually("the namespace has gone", func() bool { return !s.exists("namespace doomed") })
	const repair = "repair-namespace doomed --yes --remove-finalizer example.com/cleanup"

	direct := s.justBefore(http.MethodPost, "/leases", func() { s.Apply(namespace("doomed", "")) })
	expectContains(t, s.meshctl(failed, repair).Error, "somebody else has just created this namespace")
	direct()
	s.expectField("namespace doomed", ".status.phase", "Active")

	// The mark of a repair that was killed before it deleted the namespace again holds only until somebody moves in.
	s.Kubectl("annotate namespace doomed " + plan.RevivedAnnotation + "=earlier")
	expectContains(t, s.meshctl(done, "cleanup --plan --remove-finalizer example.com/cleanup").stdout,
		"revive-namespace:Namespace/doomed")
	time.Sleep(wholeSecond)
	s.Apply(configMap("doomed/newcomer", ""))
	s.meshctl(done, repair)
	s.meshctl(done, "cleanup --yes").expectNothingToDo()
	s.expectField("namespace doomed", ".status.phase", "Active")
}
