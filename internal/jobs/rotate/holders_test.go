package rotate

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func holder(t *testing.T, ref model.Ref, entries ...string) *unstructured.Unstructured {
	o, data := apiobject.New(ref), map[string][]byte{}
	for i := 0; i < len(entries); i += 2 {
		data[entries[i]] = []byte(entries[i+1])
	}
	if err := apiobject.SetData(o, data); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestHoldersGetEachStage(t *testing.T) {
	a := newAuthorities(t)
	linkerd, istio := Places(sketch.Profile(t, "linkerd"), "home"), Places(sketch.Profile(t, "istio"), "home")
	for name, objects := range map[string][]*unstructured.Unstructured{
		"linkerd": {
			holder(t, linkerd[0], "ca-bundle.crt", a.old.Anchor),
			holder(t, linkerd[1], "crt.pem", a.old.Issuer, "key.pem", a.old.IssuerKey),
		},
		"istio plugged in": {
			holder(t, istio[0], "root-cert.pem", a.old.Anchor, "ca-cert.pem", a.old.Issuer, "ca-key.pem",
				a.old.IssuerKey, "cert-chain.pem", a.old.Issuer+a.old.Anchor),
		},
		"istio as TLS": {
			holder(t, istio[0], "ca.crt", a.old.Anchor, "tls.crt", a.old.Issuer, "tls.key", a.old.IssuerKey),
		},
	} {
		profile, holders := sketch.Profile(t, strings.Fields(name)[0]), Holders{}
		for _, o := range objects {
			holders[apiobject.RefOf(o).Key()] = o
		}
		settings := holder(t, apiobject.CoreRef("ConfigMap", "home", "settings"), "anchors", a.old.Anchor)
		for job := a.job(TrustBoth); job.Stage != ""; job = job.Advanced() {
			edit := job.Edit(profile, holders.Read(profile, "home"))
			for _, o := range append(objects, settings) {
				if err := edit(o); err != nil {
					t.Fatal(err)
				}
			}
			live, copied := holders.Read(profile, "home"), string(apiobject.Data(settings)["anchors"])
			if worded(live.Pair) != worded(job.Wanted()) || live.IssuerKey != job.Wanted().IssuerKey ||
				!identity.Same(copied, live.Anchor) {
				t.Errorf("%s at %s: %s", name, job.Stage, worded(live.Pair))
			}
		}
	}
	own := Holders{istio[1].Key(): holder(t, istio[1], "ca-cert.pem", a.old.Anchor, "ca-key.pem",
		a.old.AnchorKey)}.Read(sketch.Profile(t, "istio"), "home")
	if !own.SelfSigned || own.AnchorKey != a.old.AnchorKey || worded(own.Pair) != "old, old" {
		t.Error("a self-signed CA is misread")
	}
}

func TestWhatControllersWriteIsNotEdited(t *testing.T) {
	a, profile := newAuthorities(t), sketch.Profile(t, "linkerd")
	places := Places(profile, "home")
	anchors := holder(t, places[0], "ca-bundle.crt", a.old.Anchor+a.next.Anchor)
	issuer := holder(t, places[1], "tls.crt", a.old.Issuer)
	anchors.SetLabels(map[string]string{"trust.cert-manager.io/bundle": "roots"})
	issuer.SetAnnotations(map[string]string{"cert-manager.io/certificate-name": "issuer"})
	holders := Holders{places[0].Key(): anchors, places[1].Key(): issuer}
	live := holders.Read(profile, "home")
	for _, stage := range a.job("").Stages() {
		if edit := a.job(stage).Edit(profile, live); edit(anchors) != nil || edit(issuer) != nil ||
			holders.Read(profile, "home") != live {
			t.Errorf("%s writes over a controller", stage)
		}
	}
}

func TestTurnOn(t *testing.T) {
	for manifest, want := range map[string]string{
		"{kind: Deployment, metadata: {name: istiod-a}, spec: {template: {spec: {containers: [{name: c}]}}}}": "ISTIO_MULTIROOT_MESH",
		"{kind: ConfigMap, metadata: {name: istio-a}, data: {mesh: 'trustDomain: kept'}}":                     "PROXY_CONFIG_XDS_AGENT & kept",
		"{kind: ConfigMap, metadata: {name: istio}, data: {mesh: ''}}":                                        "no PROXY_CONFIG",
	} {
		o := sketch.Manifest(t, manifest)
		err := TurnOn(sketch.Profile(t, "istio"), "a")(o)
		sketch.Expect(t, fmt.Sprint(err, o), "<nil> & "+want)
	}
}
