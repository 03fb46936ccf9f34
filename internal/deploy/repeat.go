package deploy

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/apiobject"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Again renders releases that repeat stored revisions, in the order given. Each control plane keeps the identity
// that the cluster has, or takes next if that is given.
func Again(
	ctx context.Context, o *observe.Observer, inv *cleanup.Inventory, m *cleanup.Mesh, releases []*helm.Deployment,
	next *identity.Pair,
) (*Releases, *plan.Placement, error) {
	r, placement := &Releases{ByPath: map[string]*helm.Deployment{}, Observer: o}, &plan.Placement{}
	for _, release := range releases {
		r.ByPath[release.Path()] = release
		placement.Releases = append(placement.Releases, release.Rendering)
		if release.Component.Role != model.RoleControlPlane {
			continue
		}
		for _, plane := range m.ControlPlanes() {
			if plane.Release == release.Existing {
				placement.Plane, placement.Home = plane, plane.Namespace
			}
		}
		if err := r.replaceIdentity(ctx, m.Profile.Identity, release, next); err != nil {
			return nil, nil, err
		}
	}
	return r, placement, r.render(ctx, inv, placement)
}

// replaceIdentity takes out of a stored revision the identity that it was made with, wherever the chart put it.
func (r *Releases) replaceIdentity(
	ctx context.Context, rules *model.Identity, release *helm.Deployment, next *identity.Pair,
) error {
	if rules == nil {
		return nil
	}
	held, err := r.readIdentity(ctx, rules, release.Namespace)
	if err != nil {
		return err
	}
	now, given := *cmp.Or(next, new(held.pair(rules))), pairIn(rules, release.Chart.Passed(release.Values))
	held.anchorData, held.issuerData = apiobject.Data(release.Repeated(held.anchorRef.Key())), apiobject.Data(
		release.Repeated(held.issuerRef.Key()))
	// The values need not hold it, as when a wrapper's defaults do.
	for _, was := range []identity.Pair{given, held.pair(rules)} {
		if was.Anchor != "" && now.Anchor == "" || was.IssuerKey != "" && now.IssuerKey == "" {
			return errors.New("the cluster lacks the mesh's trust anchor or issuer, and an earlier one is never " +
				"brought back; " +
				"restore it first, or give one to meshctl upgrade")
		}
	}
	made := held.pair(rules)
	replace := identity.Replacer(identity.Pair{
		Anchor: cmp.Or(made.Anchor, given.Anchor), Issuer: cmp.Or(made.Issuer, given.Issuer),
		IssuerKey: cmp.Or(made.IssuerKey, given.IssuerKey),
	}, now)
	values := helm.Values{}
	for key, texts := range map[string][2]string{
		rules.AnchorValue: {given.Anchor, now.Anchor}, rules.IssuerValue: {given.Issuer, now.Issuer},
		rules.IssuerKeyValue: {given.IssuerKey, now.IssuerKey},
	} {
		if texts[0] != "" && strings.TrimSpace(texts[0]) != strings.TrimSpace(texts[1]) {
			err = errors.Join(err, helm.SetText(values, key, texts[1]))
		}
	}
	release.Values = helm.Merge(release.Values, release.Chart.Nest(values))
	return errors.Join(err, release.Amend(func(o *unstructured.Unstructured) error {
		apiobject.ReplaceText(o, replace)
		return nil
	}))
}
