package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// policy writes a ValidatingAdmissionPolicy that denies what fails an expression, with its binding.
func policy(name, operations, resources, expression string) string {
	const api = "admissionregistration.k8s.io/v1"
	return object(api, "ValidatingAdmissionPolicy", name, "", fmt.Sprintf(`spec: {validations: [{expression: %q}],
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [%s], resources: [%s]}]}}`,
		expression, operations, resources)) +
		"---\n" + object(api, "ValidatingAdmissionPolicyBinding", name, "",
		"spec: {policyName: "+name+", validationActions: [Deny]}")
}

// awaitDenial waits until a new policy is in force.
func (s *scene) awaitDenial(stdin, line string) {
	s.Eventually("the policy is in force", func() bool {
		out, _ := s.Try(stdin, "kubectl", strings.Fields(line+" --dry-run=server")...)
		return strings.Contains(out, "denied request")
	})
}

func TestInstallForeseesPodSecurityQuotasAndPolicies(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	install := "install linkerd --yes" + s.from(stage.Linkerd)
	res := s.meshctl(done, install+" --plan").expectQuiet().expect(model.Info, model.Unverified, "does not exist yet")
	expectContains(t, strings.Join(res.Notes, " "), "generates a new root CA")

	s.Apply(namespace("linkerd", "labels: {pod-security.kubernetes.io/enforce: restricted}"))
	s.mark()
	s.meshctl(refused, install).expect(model.Blocker, model.AdmissionRefused, "PodSecurity", "restricted",
		"Deployment linkerd/linkerd-identity")
	s.Kubectl("apply -f " + filepath.Join(stage.Root(), "docs", "examples", "reader-rbac.yaml"))
	s.meshctl(done, install+" --plan --as=reader --as-group=meshctl-readers").expectCount(model.AdmissionRefused, 0).
		expect(model.Info, model.Unverified, "forbidden")

	s.Apply(namespace("linkerd", ""), object("v1", "ResourceQuota", "linkerd/tight", "", "spec: {hard: {pods: 0}}"),
		policy("no-linkerd-crds", "CREATE", "customresourcedefinitions", "object.spec.group != 'linkerd.io'"))
	s.awaitDenial(crd("Thing", "linkerd.io", "", "v1"), "create -f -")
	s.Eventually("the quota has counted", func() bool {
		return s.field("quota -n linkerd tight", ".status.used.pods") == "0"
	})
	s.meshctl(refused, install).expect(model.Blocker, model.AdmissionRefused, "quota: tight").
		expect(model.Blocker, model.AdmissionRefused, "no-linkerd-crds", "serviceprofiles.linkerd.io")

	s.Kubectl("delete -n linkerd quota/tight validatingadmissionpolicybinding/no-linkerd-crds")
	s.Eventually("the policy has lapsed", func() bool {
		return s.start(install+" --plan -o json").finish(done, refused).Status == "planned"
	})
	expectContains(t, s.text(done, install), "Done and verified")
}

func TestUpgradeAndRestartForeseeRefusals(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("shop", ""), deployment("shop/web", injectLinkerd))
	s.InstallLinkerd(stage.LinkerdOld)
	s.Apply(policy("frozen", "UPDATE", "deployments",
		"object.metadata.name != 'linkerd-identity' || object.spec == oldObject.spec"))
	s.awaitDenial("", "set env -n linkerd deployment/linkerd-identity A=b")
	s.meshctl(refused, "upgrade --yes"+s.from(stage.Linkerd)).
		expect(model.Blocker, model.AdmissionRefused, "'frozen'", "update Deployment linkerd/linkerd-identity").
		expectCount(model.AdmissionRefused, 1)
	s.Kubectl("label namespace shop pod-security.kubernetes.io/enforce=restricted")
	s.meshctl(refused, "restart --yes").
		expect(model.Blocker, model.AdmissionRefused, "pods of Deployment shop/web", "PodSecurity")
}

func TestPolicyThatDeniesADeletionIsNamedAndLeft(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", configMap("ops/precious", ""))
	s.Apply(namespace("doomed", ""), configMap("doomed/precious", ""), configMap("doomed/other", ""),
		policy("keep-precious", "DELETE", "configmaps", "oldObject.metadata.name != 'precious'"))
	s.awaitDenial("", "delete configmap -n doomed precious")
	res := s.meshctl(refused, "uninstall --release ops/widgets --yes").
		expect(model.Blocker, model.AdmissionRefused, "keep-precious", "ConfigMap ops/precious")
	if !slices.ContainsFunc(res.requests, func(r testcluster.Request) bool { return r.Verb == "delete" && r.DryRun }) {
		t.Fatal("the audit shows no dry-run delete")
	}
	s.expectPresent("configmap -n ops kube-root-ca.crt")

	s.stick("doomed", contentFails)
	s.meshctl(refused, "repair-namespace doomed --yes").
		expect(model.Blocker, model.AdmissionRefused, "keep-precious", "ConfigMap doomed/precious").
		expectCount(model.AdmissionRefused, 1)
	s.expectPresent("configmap -n doomed precious",
		"validatingadmissionpolicy keep-precious", "validatingadmissionpolicybinding keep-precious")
}

func TestAuditGoesByTheBodyOfADelete(t *testing.T) {
	s := newScene(t)
	s.Apply(configMap("default/one", ""))
	for _, test := range []struct {
		query, body string
		writes      bool
	}{{"", `{"dryRun":["All"]}`, false}, {"?dryRun=All", `{"propagationPolicy":"Background"}`, true}} {
		mark := s.MarkAudit()
		s.Run(test.body, "kubectl", "KUBECONFIG="+s.Kubeconfig, "delete", "--raw",
			"/api/v1/namespaces/default/configmaps/one"+test.query, "-f", "-")
		s.Eventually("the delete is in the audit", func() bool {
			requests, err := s.RequestsSince(mark)
			s.Must(err)
			return slices.ContainsFunc(requests, func(r testcluster.Request) bool {
				return r.Verb == "delete" && r.Writes() == test.writes
			})
		})
		if s.exists("configmap one") == test.writes {
			t.Fatalf("the API server read %+v otherwise", test)
		}
	}
}

// A zone's webhook denies users the deletion of what the global control plane syncs.
func TestFederatedKumaZoneStopsBeforeItsResourcesGo(t *testing.T) {
	s := newScene(t)
	s.Install("kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"), "--set",
		"controlPlane.mode=zone,controlPlane.zone=east,controlPlane.kdsGlobalAddress=grpcs://global.example:5685")
	s.Apply(object("kuma.io/v1alpha1", "Mesh", "default", "", ""))
	s.Kubectl("patch validatingwebhookconfiguration kuma-validating-webhook-configuration --type=json -p",
		`[{"op":"replace","path":"/webhooks/0/clientConfig/service/path","value":"/deny"}]`)
	s.meshctl(done, "uninstall --yes").
		expectOrder("create jobs", "delete validatingwebhookconfigurations", "delete deployments", "delete meshes",
			"delete customresourcedefinitions")
	s.expectLeft()
}

func TestConversionOfAnOlderStoredVersionIsRepaired(t *testing.T) {
	s := newScene(t)
	s.Apply(crd("Widget", "example.com", "", "v1"), namespace("doomed", ""), widget("doomed/mine", ""),
		object("example.com/v1", "Widget", "default/bystander", "", "spec: {size: 3}"))
	s.Apply(crd("Widget", "example.com", conversionThrough("gone/converter"), "v2", "v1"))
	s.stick("doomed", contentFails)
	s.meshctl(refused, "repair-namespace doomed --yes").
		expect(model.Blocker, model.DeadConversionWebhook, "widgets.example.com")
	s.meshctl(done, "repair-namespace doomed --yes --allow dead-conversion-webhook")
	s.expectGone("namespace doomed")
	s.expectField("crd widgets.example.com", ".spec.conversion.strategy", "Webhook")
	s.Kubectl("patch crd widgets.example.com --type=merge -p", `{"spec":{"conversion":null}}`)
	s.Eventually("the bystander is intact", func() bool {
		out, _ := s.Try("", "kubectl", "get", "widget", "bystander", "-o=jsonpath={.spec.size}")
		return out == "3"
	})
}
