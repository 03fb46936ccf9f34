package settings_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestReplacedCertificates(t *testing.T) {
	ends := time.Date(2040, time.March, 1, 0, 0, 0, 0, time.UTC)
	root := sketch.NewCertificate(t, "root", ends, nil)
	issuer, server := sketch.NewCertificate(t, "issuer", ends, root), sketch.NewCertificate(t, "a.svc", ends, root)
	next, twin := sketch.NewCertificate(t, "b.svc", ends, root), sketch.NewCertificate(t, "b.svc", ends, root)
	holding := func(text string) *unstructured.Unstructured {
		return sketch.Manifest(t, fmt.Sprintf("{kind: Secret, stringData: {tls.crt: %q}}", text))
	}
	for _, c := range []struct{ was, now, twin, want string }{
		{server.PEM, server.PEM, server.PEM, ""},
		{root.PEM, issuer.PEM + root.PEM, "", ""},
		{server.PEM, next.PEM, next.PEM, "serving CN=a.svc to CN=b.svc ECDSA P-256"},
		{server.PEM, next.PEM, twin.PEM, "serving CN=a.svc to CN=b.svc RSA 2048"},
		{issuer.PEM + root.PEM, "", "", "issuer CN=issuer & anchor CN=root"},
	} {
		got := ""
		for _, change := range settings.ReplacedCertificates(holding(c.was), holding(c.now), holding(c.twin)) {
			got += fmt.Sprintln(change.Role, change.Old.Subject, "to", change.New.Subject, change.New.Key)
		}
		sketch.Expect(t, got, c.want)
	}
}

func TestReplacesPods(t *testing.T) {
	const checksum, protocol = "spec.template.metadata.annotations.checksum/config", "spec.template.spec.containers[a].ports[0].protocol"
	live := settings.Live{Fields: settings.Fields{checksum: "1", protocol: "TCP", "spec.replicas": "1"}}
	if (settings.Write{Live: live, After: settings.Fields{checksum: "1", "spec.replicas": "2"}}).ReplacesPods() ||
		!(settings.Write{Live: live, After: settings.Fields{checksum: "2", protocol: "TCP"}}).ReplacesPods() {
		t.Error("only a checksum should replace the pods, and neither the replicas nor a default")
	}
}
