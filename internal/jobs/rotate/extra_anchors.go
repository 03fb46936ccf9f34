package rotate

import (
	"crypto/x509"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
)

// usesExtraAnchors reports whether the mesh's settings must hold any second anchor, since cert-manager writes only the
// one that signs.
func (s Snapshot) usesExtraAnchors() bool {
	return s.Mesh.Profile.Rotation.ExtraAnchors != nil && s.Live.AnchorRef == s.Live.IssuerRef && s.Chain.Issuer != nil
}

func anchorsOf(entry any) []*x509.Certificate {
	fields, _ := entry.(map[string]any)
	text, _ := fields["pem"].(string)
	return identity.Parse(text)
}

// withExtraAnchors returns the bundle with the anchors that the settings add to it.
func (s Snapshot) withExtraAnchors(read certmanager.Reader) string {
	rules, bundle := *s.Mesh.Profile.Rotation.ExtraAnchors, identity.Parse(s.Live.Anchor)
	for _, plane := range s.Mesh.ControlPlanes()[:min(len(s.Mesh.ControlPlanes()), 1)] {
		// Settings that cannot be read add nothing, and fail their edit.
		document, _ := apiobject.Document(read(apiobject.CoreRef("ConfigMap", s.Home,
			s.Mesh.Profile.Revisions.Qualify(rules.ConfigMap, plane.Revision))), rules.DataKey)
		entries, _, _ := unstructured.NestedFieldNoCopy(document, strings.Split(rules.Path, ".")...)
		list, _ := entries.([]any)
		for _, entry := range list {
			bundle = append(bundle, identity.Without(anchorsOf(entry), bundle)...)
		}
	}
	return identity.Encode(bundle...)
}

// editExtraAnchors lists both of the job's anchors for as long as both are needed, and then neither.
func (j Job) editExtraAnchors(s Snapshot) (steps []jobs.Step) {
	rules, t := *s.Mesh.Profile.Rotation.ExtraAnchors, j.trust()
	wanted, unwanted := t.Wanted, t.Leaving
	if j.Stage == "" || j.Advanced().Stage == "" {
		own := identity.Parse(s.Live.Own)
		wanted, unwanted = identity.Without(t.Wanted, own), slices.Concat(t.Leaving, own)
	}
	list := func(path string) func(map[string]any) error {
		return func(document map[string]any) error {
			return editList(document, strings.Split(path, "."), wanted, unwanted)
		}
	}
	for _, plane := range s.Mesh.ControlPlanes() {
		steps = append(steps, jobs.Amend("it gives proxies the anchors that do not sign", jobs.Amendment{
			Part: plane, Live: configMapsOf(plane), Values: list(rules.Value),
			Change: func(o *unstructured.Unstructured) error {
				if !holds(s.Mesh.Profile, plane, rules, apiobject.RefOf(o)) {
					return nil
				}
				return apiobject.EditDocument(o, rules.DataKey, list(rules.Path))
			},
		}))
	}
	return steps
}

func editList(document map[string]any, path []string, wanted, unwanted []*x509.Certificate) error {
	held, _, _ := unstructured.NestedFieldNoCopy(document, path...)
	before, _ := held.([]any)
	entries := slices.DeleteFunc(slices.Clone(before), func(entry any) bool {
		anchors := anchorsOf(entry)
		wanted = identity.Without(wanted, anchors)
		return len(anchors) > 0 && len(identity.Without(anchors, unwanted)) == 0
	})
	if len(entries) == len(before) && len(wanted) == 0 {
		return nil
	}
	for _, anchor := range wanted {
		entries = append(entries, map[string]any{"pem": identity.Encode(anchor)})
	}
	if unstructured.RemoveNestedField(document, path...); len(entries) == 0 {
		return nil
	}
	return unstructured.SetNestedSlice(document, entries, path...)
}
