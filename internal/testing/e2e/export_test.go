package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestExportAfterReuseValuesLosesNothing(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.InstallLinkerd(stage.LinkerdOld, "--set", "proxy.defaultInboundPolicy=deny,podAnnotations.serial=x",
		"--set", "serial=9007199254740993")
	reuse := func(charts string) {
		s.Helm("upgrade -n linkerd linkerd-crds " + s.Chart(charts, "linkerd-crds"))
		s.Helm("upgrade --reuse-values --set serial=9007199254740993 -n linkerd linkerd-control-plane " +
			s.Chart(charts, "linkerd-control-plane"))
		s.Settle()
	}
	reuse(stage.LinkerdOld)
	expectContains(t, s.roundTrip(stage.LinkerdOld), "defaultInboundPolicy: deny", "serial: 9007199254740993")
	offline := s.meshctl(done, "export").expect(model.Info, model.Unverified, "--charts")
	expectContains(t, offline.Document, "defaultInboundPolicy: deny")

	// Across versions, that flag also keeps the earlier chart's defaults in force.
	charts := stage.Linkerd
	if s.Charts == samples {
		defaults, err := os.ReadFile(s.Chart(charts, "linkerd-control-plane", "values.yaml"))
		s.Must(err)
		s.Charts, charts = s.editedCharts(charts, "linkerd-control-plane/values.yaml",
			strings.Replace(string(defaults), "controllerLogLevel: info", "controllerLogLevel: trace", 1)), ""
	}
	reuse(charts)
	file := s.file("mesh.yaml", s.roundTrip(charts))

	export := "export --out " + file + s.from(charts)
	expectContains(t, strings.Join(s.meshctl(done, export).Notes, "\n"), "Unchanged")
	s.Must(os.WriteFile(file, []byte("# mine\n"), 0o600))
	expectContains(t, s.meshctl(refused, export).Error, "--yes")
	if held, _ := os.ReadFile(file); string(held) != "# mine\n" {
		t.Fatal("the file was replaced")
	}
	s.meshctl(done, export+" --yes")
	s.expectEqual(file)

	s.meshctl(done, "upgrade --yes --set proxy.logLevel=debug"+s.from(charts))
	expectContains(t, s.meshctl(done, "export"+s.from(charts)).Document, "serial: 9007199254740993")
}

func TestExportFailsIfItsFileWouldChangeTheRelease(t *testing.T) {
	s := newScene(t)
	renderer := s.file("renderer", "#!/bin/sh\nsed 's/cluster.local/corp.example/'\n")
	s.Must(os.Chmod(renderer, 0o700))
	s.installIstio(stage.Istio, "--post-renderer", renderer)
	for _, charts := range []string{"", s.from(stage.Istio)} {
		if res := s.meshctl(failed, "export"+charts).expect(model.Error, model.Drift, "trustDomain"); res.Document != "" {
			t.Fatal("a file was written")
		}
	}
	expectContains(t, s.meshctl(done, "export --allow drift").expect(model.Warning, model.Drift).Document, "mesh: istio")
}

func TestASecretIsFilledOnlyWhereItsItemIsCertain(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.InstallLinkerd(stage.Linkerd)
	entry := func(host, password string) string {
		return fmt.Sprintf("{url: 'https://%s.example', basic_auth: {username: me, password: %s}}", host, password)
	}
	file := func(entries ...string) string {
		return s.installation(stage.Linkerd,
			"components: {viz: {values: {prometheus: {remoteWrite: ["+strings.Join(entries, ", ")+"]}}}}")
	}
	const marker = "(from the cluster)"
	s.meshctl(done, "apply --yes "+file(entry("first", "swordfish"), entry("second", "marlin-1")))
	expectLacks(t, s.roundTrip(stage.Linkerd), "swordfish", "marlin")
	expectContains(t, s.meshctl(badUsage, "apply --yes "+file(entry("third", marker))).Error, "remoteWrite[0]")

	res := s.meshctl(done, "apply --yes "+file(entry("second", marker)))
	expectLacks(t, res.stdout+res.stderr, "swordfish", "marlin")
	config := s.field("configmap -n linkerd-viz prometheus-config", ".data")
	expectContains(t, config, "second.example", "marlin-1")
	expectLacks(t, config, "swordfish")
}

func TestSecretsInsideTextReachNoOutput(t *testing.T) {
	s := newScene(t)
	secrets := []string{"pUqJrVyVRj5jsiYEkM", "4f3c9a17-agent", "0pen-sesame"}
	s.Install("consul", "consul", s.Chart(stage.Consul, "consul"), "-f", s.file("values.yaml", `
global: {acls: {manageSystemACLs: true}}
server:
  extraConfig: |
    {"encrypt": "pUqJrVyVRj5jsiYEkM/tFQ==", "acl": {"tokens": {"agent": "4f3c9a17-agent"}}}`))
	s.installIstio(stage.Istio, "-f", s.file("values.yaml", `
meshConfig:
  extensionProviders:
    - {name: otel, opentelemetry: {service: otel.example, port: 443, http: {headers: [{name: Authorization, value: 0pen-sesame}]}}}`))
	for _, charts := range []string{stage.Consul, stage.Istio} {
		mesh, _, _ := strings.Cut(charts, "-")
		exported := s.meshctl(done, "export "+mesh+s.from(charts)).Document
		s.expectEqual(s.file("exported.yaml", exported))
		bare := s.installation(charts, "")
		shown := s.meshctl(done, "apply --plan "+bare).stdout + s.text(done, "apply --plan -v "+bare) +
			s.meshctl(unhealthy, "diff "+bare).stdout
		expectLacks(t, exported+shown, secrets...)
		expectLacks(t, shown, "namespace: (masked", ")-server")
	}
}
