package deploy

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Again renders releases that repeat stored revisions, in the order given. Each control plane keeps the identity
// that the cluster has.
func Again(
	ctx context.Context, o *observe.Observer, inv *cleanup.Inventory, m *cleanup.Mesh, releases []*helm.Deployment,
) (*Releases, *plan.Placement, error) {
	r, placement := &Releases{ByPath: map[string]*helm.Deployment{}, Observer: o}, &plan.Placement{Reverse: true}
	for _, release := range releases {
		r.ByPath[release.Path()] = release
		placement.Releases = append(placement.Releases, release.Rendering)
		if release.Component.Role != model.RoleControlPlane {
			continue
		}
		for _, plane := range m.ControlPlanes() {
			if plane.Release == release.Existing && placement.Plane == nil {
				placement.Plane, placement.Home = plane, plane.Namespace
			}
		}
		if rules := m.Profile.Identity; rules != nil {
			held, err := r.readIdentity(ctx, rules, release.Namespace)
			if err == nil {
				err = ReplaceIdentity(rules, release, held.pair(rules))
			}
			if err != nil {
				return nil, nil, err
			}
		}
	}
	return r, placement, r.renderAll(ctx, inv, placement)
}

// ReplaceIdentity takes out of a repeated revision the identity that it was made with, wherever the chart put it.
func ReplaceIdentity(rules *model.Identity, release *helm.Deployment, now identity.Pair) (err error) {
	rendered := func(kind, name string) map[string][]byte {
		return apiobject.Data(release.Repeated(apiobject.CoreRef(kind, release.Namespace, name).Key()))
	}
	// The values need not hold it, as when a wrapper's defaults do.
	made := heldIdentity{
		anchorData: rendered("ConfigMap", rules.AnchorConfigMap), issuerData: rendered("Secret", rules.IssuerSecret),
	}.pair(rules)
	given, values := pairIn(rules, release.Chart.Passed(release.Values)), helm.Values{}
	for key, texts := range map[string][2]string{
		rules.AnchorValue:    {cmp.Or(given.Anchor, made.Anchor), now.Anchor},
		rules.IssuerValue:    {cmp.Or(given.Issuer, made.Issuer), now.Issuer},
		rules.IssuerKeyValue: {cmp.Or(given.IssuerKey, made.IssuerKey), now.IssuerKey},
	} {
		switch was, next := strings.TrimSpace(texts[0]), strings.TrimSpace(texts[1]); {
		case was == "" || was == next:
		case next == "":
			return errors.New("the cluster lacks the mesh's trust anchor or issuer, and an earlier one is never " +
				"brought back; " +
				"restore it first, or give one to meshctl upgrade")
		default:
			// A chart may hash the value whole, and the manifest's hashes keep the form that they had.
			_, end, _ := strings.Cut(texts[0], was)
			err = errors.Join(err, helm.SetText(values, key, next+end))
		}
	}
	release.Values = helm.Merge(release.Values, release.Chart.Nest(values))
	replace := identity.Replacer(now, made, given)
	return errors.Join(err, release.Amend(func(o *unstructured.Unstructured) error {
		if o.GetKind() != model.TypeCRD.Kind() {
			apiobject.ReplaceText(o, replace)
		}
		return nil
	}))
}
