package e2e

import (
	"testing"

	"github.com/meshctl/meshctl/internal/stage"
	"github.com/meshctl/meshctl/model"
)

func TestRestoreUndoesAPurge(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	s.InstallAdapter("linkerd")
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""), deployment("default/solo", injectLinkerd),
		serviceProfile("shop/web.shop.svc.cluster.local"), boundClaim("linkerd/data", "Retain"))
	s.Settle()
	issuer, releases := s.issuer(), s.releases("helm")
	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup

	s.Apply(object("rbac.authorization.k8s.io/v1", "ClusterRole", "linkerd-linkerd-identity", "", "rules: [{apiGroups: [''], resources: [nodes], verbs: [get]}]"))
	s.meshctl(refused, restore).expect(model.Blocker, model.RestoreConflict, "linkerd-linkerd-identity").expectCount(model.RestoreConflict, 1)
	res := s.meshctl(done, restore+" --allow restore-conflict").expect(model.Warning, model.NotRestorable, "linkerd/data")
	expectContains(t, res.backup(), `"nodes"`)

	if s.expectReleases(releases); s.issuer() != issuer {
		t.Fatal("another identity came back")
	}
	s.expectPresent("serviceprofile -n shop web.shop.svc.cluster.local")
	s.expectProxies("shop", "web", "edge-26.8.3")
	s.expectProxies("default", "solo", "edge-26.8.3")
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, restore).expectNothingToDo()
}

func TestRestorePointsOwnersAtTheirNewUIDs(t *testing.T) {
	s := newScene(t)
	s.Apply(meshTimeout("default/mine", s.installKuma()))
	backup := s.meshctl(done, "uninstall --purge --yes").Backup

	res := s.meshctl(done, "restore --yes "+backup)
	s.expectField("meshtimeout mine", ".metadata.ownerReferences[0].uid", s.field("mesh default", ".metadata.uid"))
	res.expectOrder("create secrets kuma-system/dataplane-token", "create deployments", "create validatingwebhookconfigurations", "create secrets kuma-system/sh.helm")
	s.expectGone("jobs -n kuma-system")
}

func TestRestoreUndoesACleanupAndAnUpgrade(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.Apply(validators("mixed", hook("dead", "gone/hook", "CREATE", "limitranges", ""), hook("alive", "linkerd/linkerd-sp-validator", "CREATE", "limitranges", "")))
	s.meshctl(done, "restore --yes "+s.meshctl(done, "cleanup --yes").Backup).expect(model.Error, model.OrphanedWebhook, "dead.example.com")
	s.expectField("validatingwebhookconfiguration mixed", ".webhooks[*].name", "alive.example.com dead.example.com")
	s.Kubectl("delete validatingwebhookconfiguration mixed")

	restore := "restore --yes " + s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd)).Backup
	s.meshctl(refused, restore).expect(model.Blocker, model.RestoreConflict, "later revision")
	s.meshctl(done, restore+" --allow restore-conflict")
	s.expectReleases("linkerd-control-plane 1 deployed, linkerd-crds 1 deployed")
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec.template.spec.containers[*].image"), "edge-26.5.5")
}
