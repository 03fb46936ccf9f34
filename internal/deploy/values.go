package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Given merges the flags, by component.
func (in *Inputs) Given(profile *model.Profile, placement *plan.Placement) (map[string]helm.Values, error) {
	given := map[string]helm.Values{}
	for _, r := range placement.Releases {
		given[r.Component.Name] = helm.Values{}
	}
	for _, value := range in.Values {
		name := cmp.Or(value.Component, profile.ControlPlane().Name)
		if profile.Component(name) != nil && given[name] == nil {
			return nil, fmt.Errorf("%s is for component %s, which this run does not deploy; add --with %[2]s",
				value.Flag, name)
		} else if given[name] == nil {
			return nil, fmt.Errorf("%s: %s", value.Flag, prose.Unknown("component", name, profile.ComponentNames()))
		}
		// Taken for "not given", a failed export would leave the old identity in place, or have a new root made.
		if id := profile.Identity; id != nil && value.Flag == "--set-file" && strings.TrimSpace(value.Text) == "" &&
			slices.Contains([]string{id.AnchorValue, id.IssuerValue, id.IssuerKeyValue}, value.Name) {
			return nil, fmt.Errorf("--set-file %s: the file is empty", value.Name)
		}
		if err := value.apply(given[name]); err != nil {
			return nil, fmt.Errorf("%s %w", value.Flag, err)
		}
	}
	for name, values := range given {
		given[name] = withTidyKeys(values)
	}
	return given, nil
}

// withTidyKeys covers every value, since a mesh reads its webhooks' keys as it does its issuer's.
func withTidyKeys(values helm.Values) helm.Values {
	tidy := helm.Values{}
	for key, value := range values {
		switch value := value.(type) {
		case helm.Values:
			tidy[key] = withTidyKeys(value)
		case string:
			tidy[key] = identity.WithoutParameters(value)
		default:
			tidy[key] = value
		}
	}
	return tidy
}

// impliedValues returns what the profile sets on a release because of where it goes and what comes with it.
func impliedValues(
	profile *model.Profile, placement *plan.Placement, c *model.Component, req plan.DeployRequest,
) (helm.Values, error) {
	values, err := valuesSetBy(profile, placement.Requested, c)
	errs := []error{err}
	if c.HomeValue != "" && placement.Home != profile.ControlPlane().Namespace &&
		slices.Contains(placement.Added, c.Name) {
		errs = append(errs, helm.SetText(values, c.HomeValue, placement.Home))
	}
	if revisions := profile.Revisions; revisions != nil && req.Revision != "" && req.Revision != revisions.Default {
		if c.Role == model.RoleControlPlane {
			errs = append(errs, helm.SetText(values, revisions.Value, req.Revision))
		}
		if target, key := splitComponent(revisions.DefaultValue); target == c.Name &&
			slices.Contains(placement.Added, c.Name) && placement.Beside == nil {
			errs = append(errs, helm.SetText(values, key, req.Revision))
		}
	}
	// These find their control plane by its revision, and would otherwise stay with the old one, or find none.
	if follows := c.Role == model.RoleGateway ||
		c.Role == model.RoleNodeProxy; follows && req.Revision != "" && slices.Contains(placement.Requested, c.Name) {
		revision := req.Revision
		if revision == profile.Revisions.Default {
			revision = ""
		}
		errs = append(errs, helm.SetText(values, profile.Revisions.Value, revision))
	}
	return values, errors.Join(errs...)
}

// valuesSetBy returns what the named components need of another.
func valuesSetBy(profile *model.Profile, names []string, c *model.Component) (helm.Values, error) {
	values := helm.Values{}
	var errs []error
	for _, name := range names {
		for _, expression := range profile.Component(name).Set {
			if target, rest := splitComponent(expression); cmp.Or(target, name) == c.Name {
				errs = append(errs, helm.Set(values, rest))
			}
		}
	}
	return values, errors.Join(errs...)
}

// runningVersion is that of the component which a release would replace, or "" for a new one.
func runningVersion(m *cleanup.Mesh, target model.Rendering) string {
	for _, p := range m.Parts {
		same := p.Release == nil && p.Name == target.Release && p.Namespace == target.Namespace ||
			p.Release != nil && p.Release == target.Existing
		switch {
		case !same || p.Component != target.Component:
		case p.Release == nil && p.Role() == model.RoleCNI:
			// A network plugin's image can have numbers of its own.
			return m.Version()
		case p.Release == nil || p.Release.EverDeployed():
			return p.Deployed()
		}
	}
	if target.Component.Role == model.RoleCRDs {
		return m.Version()
	}
	return ""
}

// leaveRetiredRegistries points a release away from a default registry that is closing, and says so.
func leaveRetiredRegistries(profile *model.Profile, release *helm.Deployment, mayMove bool) (notes []string) {
	for _, retired := range profile.RetiredRegistries {
		moved := helm.Values{}
		if mayMove && release.Chart.DefaultsTo(release.Values, retired.Value, retired.Registry) &&
			helm.SetText(moved, retired.Value, retired.Replacement) == nil {
			// This excuses no other change of an image, so it is no part of the request.
			moved = release.Chart.Nest(moved)
			release.Values = helm.Merge(release.Values, moved)
			release.Unasked = helm.Merge(release.Unasked, moved)
			notes = append(notes, fmt.Sprintf("Release %s gets %s=%s, since its chart's default, %s, is retired.",
				release.Path(), retired.Value, retired.Replacement, retired.Registry))
		}
	}
	return notes
}
