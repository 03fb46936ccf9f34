package certmanager

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

// setup is Linkerd's guide, by "Kind/name".
type setup struct {
	inv               *cleanup.Inventory
	whole             map[string]*unstructured.Unstructured
	old, next, issuer *sketch.Certificate
}

const root, previous = "{secret: {name: root, key: tls.crt}}", "{secret: {name: previous, key: tls.crt}}"

func newSetup(t *testing.T, renewed bool, rootFields, sources string) (setup, Chain) {
	snapshot := sketch.Snapshot(t, "empty")
	ends := snapshot.Time.AddDate(1, 0, 0)
	s := setup{whole: map[string]*unstructured.Unstructured{}, old: sketch.NewCertificate(t, "old", ends, nil), next: sketch.NewCertificate(t, "next", ends, nil)}
	s.issuer = sketch.NewCertificate(t, "issuer", ends, s.old)
	ca := map[bool]*sketch.Certificate{false: s.old, true: s.next}[renewed]
	const written, v1 = "annotations: {" + CertificateAnnotation + ": %s}", "cert-manager.io/v1"
	var objects []*model.Object
	for _, o := range [][5]string{
		{"v1", "Secret", "linkerd/issuer", fmt.Sprintf(written, "issuer")},
		{"v1", "ConfigMap", "linkerd/roots", "labels: {" + BundleLabel + ": roots}"},
		{"v1", "Secret", "cert-manager/root", fmt.Sprintf(written, "root"), fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %s}", ca.PEM, ca.Subject.CommonName)},
		{"v1", "Secret", "cert-manager/previous", fmt.Sprintf(written, "root"), fmt.Sprintf("stringData: {tls.crt: %q, tls.key: old}", s.old.PEM)},
		{"v1", "Secret", "cert-manager/second", fmt.Sprintf(written, "second"), fmt.Sprintf("stringData: {tls.crt: %q}", s.old.PEM)},
		{"v1", "ConfigMap", "trust/list", "", fmt.Sprintf("data: {all: %q}", s.old.PEM)},
		{v1, "Certificate", "linkerd/issuer", "", "spec: {issuerRef: {name: ca, kind: ClusterIssuer}}"},
		{v1, "Certificate", "shop/web", "", "spec: {issuerRef: {name: ca, kind: ClusterIssuer}}"},
		{v1, "Certificate", "cert-manager/root", "", strings.ReplaceAll(rootFields, "SOON", snapshot.Time.AddDate(0, 0, 7).UTC().Format(time.RFC3339))},
		{v1, "Certificate", "cert-manager/second", "", "spec: {secretName: second}"},
		{v1, "CertificateRequest", "cert-manager/root-1", fmt.Sprintf(written, "root")},
		{v1, "ClusterIssuer", "/ca", "", "spec: {ca: {secretName: root}}"},
		{"trust.cert-manager.io/v1alpha1", "Bundle", "/roots", "", "spec: {sources: [" + strings.ReplaceAll(sources, "OLD", fmt.Sprintf("%q", s.old.PEM)) + "]}"},
	} {
		namespace, name, _ := strings.Cut(o[2], "/")
		whole := sketch.Manifest(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %s, uid: %q, %s}, %s}", o[0], o[1], namespace, name, o[1]+o[2], o[3], o[4]))
		fields := map[string]string{}
		for _, path := range []string{issuerName, issuerKind} {
			fields[path], _, _ = unstructured.NestedString(whole.Object, strings.Split(path, ".")...)
		}
		s.whole[o[1]+"/"+name] = whole
		objects = append(objects, &model.Object{Ref: apiobject.RefOf(whole), UID: string(whole.GetUID()), Labels: whole.GetLabels(), Annotations: whole.GetAnnotations(), Fields: fields})
	}
	snapshot.Index(objects)
	s.inv = cleanup.NewInventory(snapshot)
	return s, Follow(s.inv, func(ref model.Ref) *unstructured.Unstructured { return s.whole[ref.Kind+"/"+ref.Name] }, objects[0], objects[1])
}

func TestTheChainIsFollowed(t *testing.T) {
	s, c := newSetup(t, false, "", root+", {useDefaultCAs: true}")
	sketch.Expect(t, fmt.Sprintln(c.CA, c.Root.Ref, c.Bundle.Ref, c.Sharers(s.inv), c.Requests(s.inv), WritesIn(s.inv, "linkerd"), WritesIn(s.inv, "shop")),
		"Secret cert-manager/root Certificate cert-manager/root Bundle roots [Certificate shop/web] [CertificateRequest cert-manager/root-1] true false")
	if _, c := newSetup(t, false, "", "{secret: {selector: {}, key: a}}"); c.Bundle != nil || Follow(s.inv, nil, nil, nil).Issuer != nil {
		t.Error("what cannot be told is taken for known")
	}
	o := sketch.Manifest(t, `{kind: Certificate, status: {conditions: [{type: Ready, status: "True"}, {type: Issuing, status: "False", message: denied}]}}`)
	before := ReadCertificate(o)
	if err := AskForReissue(s.inv.Time)(o); err != nil || before.Issuing || before.Trouble != "denied" || !ReadCertificate(o).Issuing ||
		strings.Count(fmt.Sprint(o), "type:") != 2 {
		t.Error(o, err)
	}
}

func TestARenewalWithoutAnOverlapIsReported(t *testing.T) {
	const soon = "status: {renewalTime: SOON}"
	for name, c := range map[string]struct {
		renewed                      bool
		root, sources, trusted, want string
	}{
		"far off":              {false, "", root, "old", ""},
		"soon":                 {false, soon, root, "old", "warning certificate-expiry & will renew"},
		"soon, and arranged":   {false, soon, root + "," + previous, "old", ""},
		"soon, with its key":   {false, soon + ", spec: {privateKey: {rotationPolicy: Never}}", root, "old", ""},
		"the new is unknown":   {true, "", previous, "old", "error certificate-expiry & proxy trusts the new one"},
		"the old has gone":     {true, "", root, "next", "error certificate-expiry & lost the old one"},
		"both are in a bundle": {true, "", root + "," + previous, "old next", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s, chain := newSetup(t, c.renewed, c.root, c.sources)
			anchors := strings.NewReplacer("old", s.old.PEM, "next", s.next.PEM, " ", "").Replace(c.trusted)
			sketch.ExpectFindings(t, chain.Unarranged("linkerd", anchors, s.issuer.PEM, s.inv.Time), c.want)
		})
	}
}

func TestSourcesAreEdited(t *testing.T) {
	for name, c := range map[string]struct {
		sources string
		final   bool
		want    string
	}{
		"the guide's has both":      {root + "," + previous, false, ""},
		"the old one is kept":       {root, false, "Bundle roots & meshctl rotate keeps & <old>"},
		"the copy follows the root": {root + "," + previous, true, "Secret cert-manager/previous & <next> & bmV4dA== & no Bundle"},
		"its own source goes":       {root + `, {inLine: "` + strings.TrimSpace(ownMark) + `\nx"}, {inLine: OLD}`, true, "Bundle roots & <next> & no meshctl & no <old>"},
		"a list elsewhere":          {"{configMap: {name: list, key: all}}", true, "ConfigMap trust/list & <next> & no <old>"},
		"another CA's Secret":       {root + ", {secret: {name: second, key: tls.crt}}", true, "Bundle roots & name:root & no second"},
	} {
		t.Run(name, func(t *testing.T) {
			s, chain := newSetup(t, true, "", c.sources)
			old, next := identity.Parse(s.old.PEM), identity.Parse(s.next.PEM)
			trust := Trust{Wanted: append(next, old...), Arriving: next}
			if c.final {
				trust.Wanted, trust.Leaving = next, old
			}
			answer := ""
			for _, edit := range chain.Edits(trust) {
				o := s.whole[edit.Object.Kind+"/"+edit.Object.Name]
				delete(o.Object, "stringData")
				answer += fmt.Sprintln(edit.Object, edit.Change(o), o.Object["spec"], o.Object["data"], string(apiobject.Data(o)[CertificateKey]))
			}
			sketch.Expect(t, strings.NewReplacer(s.old.PEM, "<old>", s.next.PEM, "<next>").Replace(answer), c.want)
		})
	}
}
