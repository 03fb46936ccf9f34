package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestRecordOfAnEarlierInstallationIsSetAside(t *testing.T) {
	t.Parallel()
	for _, history := range []string{"--keep-history=false", "--keep-history"} {
		t.Run(history, func(t *testing.T) { reinstallAfterAKilledUninstall(newScene(t), history) })
	}
}

func reinstallAfterAKilledUninstall(s *scene, history string) {
	t := s.t
	s.Install("kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"))
	const uninstall = "uninstall kuma --yes"
	hooks := func(res *result) (n int) {
		for _, step := range res.Steps {
			if step.Action == plan.RunHook {
				n++
			}
		}
		return n
	}
	want := hooks(s.meshctl(done, uninstall+" --plan"))
	s.killDuring(http.MethodDelete, "/deployments/", uninstall)
	killed := &result{t: t}
	s.lastBackup(killed, "uninstall")
	s.meshctl(done, uninstall+" --plan").expectCount(model.StaleRecord, 0)

	s.Helm("uninstall -n kuma-system kuma --no-hooks --wait " + history)
	time.Sleep(wholeSecond)
	s.Install("kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"), "--replace")
	s.meshctl(done, "status").expect(model.Warning, model.StaleRecord, killed.Backup)
	res := s.meshctl(done, uninstall).expect(model.Warning, model.StaleRecord, killed.Backup)
	if hooks(res) != want || want == 0 || res.Backup == killed.Backup {
		t.Fatalf("%d of %d hooks ran, and the backup is %s", hooks(res), want, res.Backup)
	}
	s.expectLeft()
}

func TestRestoreClearsTheRecordOfTheRunThatItUndoes(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.killDuring(http.MethodDelete, "/serviceaccounts/", "uninstall --yes")
	killed := &result{t: t}
	s.lastBackup(killed, "uninstall")
	expectContains(t, s.meshctl(done, "status").stdout, "uninstall linkerd")

	s.meshctl(done, "restore --yes "+killed.Backup).expectQuiet()
	expectLacks(t, s.meshctl(done, "status").stdout, "uninstall linkerd")
	if s.meshctl(done, "uninstall --yes").Backup == killed.Backup {
		t.Fatal("the backup of the undone run was continued")
	}
	s.expectLeft()
}

func TestBackupOverwritesAnotherClusterOnlyWithItsOwnConsent(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	issuer := s.issuer()
	restore := "restore --yes --allow restore-conflict " + s.meshctl(done, "uninstall --yes").Backup

	other := serialScene(t, charts)
	other.InstallLinkerd(stage.Linkerd)
	other.meshctl(refused, restore).expect(model.Blocker, model.WrongCluster, "would overwrite",
		"--allow wrong-cluster")
	other.meshctl(done, restore+" --allow wrong-cluster")
	if other.issuer() != issuer {
		t.Fatal("the issuer was not overwritten")
	}

	other.meshctl(done, "uninstall --yes")
	other.meshctl(done, restore).expectCount(model.WrongCluster, 0)
	if other.issuer() != issuer {
		t.Fatal("another identity came to the empty cluster")
	}
}
