package deploy

import (
	"cmp"
	"context"
	"fmt"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// recoverSettings gives the release of a component that Helm did not install the values that the mesh itself has
// recorded.
// What it misses shows when the chart is compared with the live objects.
func (r *Releases) recoverSettings(
	ctx context.Context, m *cleanup.Mesh, plane *cleanup.Part, release *helm.Deployment,
) error {
	add := func(values helm.Values) { release.Values = helm.Merge(release.Values, release.Chart.Nest(values)) }
	profile := m.Profile
	if release.Component.Role != model.RoleControlPlane {
		// Only a control plane keeps a record, so the best guess is what the installed components imply.
		var installed []string
		for _, p := range m.Parts {
			installed = append(installed, p.Component.Name)
		}
		implied, err := valuesSetBy(profile, installed, release.Component)
		add(implied)
		return err
	}
	if id := profile.Identity; id != nil {
		overrides, err := r.document(ctx, apiobject.CoreRef("Secret", release.Namespace, id.SettingsSecret),
			id.SettingsDataKey)
		if err != nil {
			return err
		}
		effective, err := r.document(ctx, apiobject.CoreRef("ConfigMap", release.Namespace, id.EffectiveConfigMap),
			id.EffectiveDataKey)
		if err != nil {
			return err
		}
		if defaults := cmp.Or(release.Installed, release.Chart); len(overrides) == 0 ||
			plane.Version == defaults.AppVersion() {
			add(defaults.Departures(effective, plane.Version))
		}
		add(helm.WithoutVersion(overrides, plane.Version))
	}
	if revisions := profile.Revisions; revisions != nil && revisions.Value != "" &&
		plane.Revision != revisions.Default {
		add(helm.Values{revisions.Value: plane.Revision})
	}
	for _, recorded := range profile.Settings.Recorded {
		place := apiobject.CoreRef("ConfigMap",
			release.Namespace, profile.Revisions.Qualify(recorded.ConfigMap, plane.Revision))
		values, err := r.document(ctx, place, recorded.DataKey)
		if err != nil {
			return err
		}
		if recorded.Under == "" {
			add(helm.WithoutVersion(values, plane.Version))
		} else if overrides := release.Overrides(ctx, place, recorded.DataKey, values); len(overrides) > 0 {
			add(helm.Values{recorded.Under: overrides})
		}
	}
	return nil
}

// document reads values from a Secret or a ConfigMap. One that does not exist has none.
func (r *Releases) document(ctx context.Context, place model.Ref, dataKey string) (helm.Values, error) {
	data, err := r.Data(ctx, place)
	if err != nil {
		return nil, err
	}
	values, err := helm.ParseValues(string(data[dataKey]))
	if err != nil {
		return nil, fmt.Errorf("the settings in %s, under %s, cannot be read: %w", place, dataKey, err)
	}
	return values, nil
}
