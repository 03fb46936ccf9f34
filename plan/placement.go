package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// DeployRequest asks for a mesh to be installed or upgraded.
type DeployRequest struct {
	// Mesh may be empty for an upgrade if only one is installed.
	Mesh    string `json:"mesh,omitempty"`
	Upgrade bool   `json:"upgrade,omitempty"`
	// Namespace is the control plane's.
	Namespace string `json:"namespace,omitempty"`
	Revision  string `json:"revision,omitempty"`
	// With names optional components to add.
	With  []string `json:"with,omitempty"`
	Adopt bool     `json:"adopt,omitempty"`
	// Restart rolls the outdated workloads afterwards.
	Restart    bool `json:"restart,omitempty"`
	NoRollback bool `json:"noRollback,omitempty"`
}

// Placement says which releases a request concerns, in the order in which they are deployed.
type Placement struct {
	// Releases are yet to be rendered.
	Releases []model.Rendering
	// Retired are the releases that the new version has no chart for.
	Retired []model.Rendering
	Home    string
	// Plane is the control plane that is changed, or nil for a new one. Beside is the one that a canary joins.
	Plane  *cleanup.Part
	Beside *cleanup.Part
	// Added names the components that are new to the cluster.
	Added []string
	// Requested names the components that the request asks for, whether or not an earlier attempt has installed them.
	Requested []string
	// Declared is set if a file says what the releases are to be. A hand edit is then a reason to deploy one.
	Declared bool
	// Departing are the installed parts that the same run removes afterwards.
	Departing []*cleanup.Part
	// Reverse is set if the releases go back to earlier revisions, which dependents do first.
	Reverse bool
	// ByController is set if Flux or Argo CD deploys the releases, and so leaves out none.
	ByController bool
}

// Place decides the names and namespaces of the releases. An error means that the request does not fit the cluster.
func Place(inv *cleanup.Inventory, m *cleanup.Mesh, req DeployRequest) (*Placement, error) {
	profile := m.Profile
	wanted, err := requested(profile, req.With)
	if err != nil {
		return nil, err
	}
	p := &Placement{Requested: wanted}
	if err := p.choosePlane(m, req); err != nil {
		return nil, err
	}
	alone := len(m.ControlPlanes()) == 0 || len(m.ControlPlanes()) == 1 && p.Plane != nil
	for i := range profile.Components {
		c := &profile.Components[i]
		parts := slices.DeleteFunc(slices.Clone(m.Parts), func(part *cleanup.Part) bool {
			return part.Component != c || !part.Installed() || c.Role == model.RoleControlPlane && part != p.Plane
		})
		// With several control planes, what depends on them is not one's to move.
		if !slices.Contains(wanted, c.Name) && (!alone || !req.Upgrade && !req.Adopt) {
			continue
		}
		for _, part := range parts {
			target := model.Rendering{
				Component: c, Namespace: part.Namespace, Release: part.Name, Existing: part.Release,
				Wrapped: part.Wrapped,
			}
			if part.Release != nil {
				if part.Release.Chart != c.Chart {
					return nil, fmt.Errorf("release %s is of chart %s, which cannot be upgraded to %s in place",
						part.Release.Path(), part.Release.Chart, c.Chart)
				}
				target.Namespace = part.Release.Namespace
			}
			p.Releases = append(p.Releases, target)
		}
		if len(parts) == 0 && slices.Contains(wanted, c.Name) {
			if err := p.add(inv, profile, c, req.Revision); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// requested returns the required components, those asked for, and those that they need.
func requested(profile *model.Profile, with []string) ([]string, error) {
	var wanted []string
	for _, c := range profile.Components {
		if !c.Optional || c.Role == model.RoleControlPlane {
			wanted = append(wanted, c.Name)
		}
	}
	for queue := slices.Clone(with); len(queue) > 0; queue = queue[1:] {
		c := profile.Component(queue[0])
		if c == nil {
			return nil, errors.New("--with: " + prose.Unknown("component", queue[0], profile.ComponentNames()))
		}
		if !slices.Contains(wanted, c.Name) {
			wanted = append(wanted, c.Name)
			queue = append(queue, c.With...)
		}
	}
	return wanted, nil
}

func (p *Placement) choosePlane(m *cleanup.Mesh, req DeployRequest) error {
	profile, planes := m.Profile, m.ControlPlanes()
	if req.Revision != "" && profile.Revisions == nil {
		return fmt.Errorf("--revision: %s has no revisions", profile.Name)
	}
	nearby := slices.DeleteFunc(slices.Clone(planes), func(part *cleanup.Part) bool {
		return req.Namespace != "" && part.Namespace != req.Namespace
	})
	chosen := slices.DeleteFunc(slices.Clone(nearby), func(part *cleanup.Part) bool {
		return req.Revision != "" && part.Revision != req.Revision
	})
	switch {
	case len(chosen) == 1:
		p.Plane, p.Home = chosen[0], chosen[0].Namespace
	case len(chosen) > 1:
		return fmt.Errorf("%s has several control planes; choose one with -n or --revision: %s",
			profile.Name, describePlanes(m))
	case len(nearby) > 0:
		p.Beside = slices.MaxFunc(nearby, func(a, b *cleanup.Part) int {
			return checks.CompareVersions(a.Deployed(), b.Deployed())
		})
		p.Home = p.Beside.Namespace
	case len(planes) > 0:
		return fmt.Errorf("%s is not installed in namespace %s; it is at %s",
			profile.Name, req.Namespace, describePlanes(m))
	case req.Upgrade:
		return fmt.Errorf("%s is not installed; use meshctl install %[1]s", profile.Name)
	default:
		p.Home = cmp.Or(req.Namespace, profile.ControlPlane().Namespace)
	}
	return nil
}

func (p *Placement) add(inv *cleanup.Inventory, profile *model.Profile, c *model.Component, revision string) error {
	target := model.Rendering{Component: c, Namespace: c.Namespace, Release: c.Release}
	if c.Namespace == profile.ControlPlane().Namespace {
		target.Namespace = p.Home
	}
	if c.Role == model.RoleControlPlane {
		target.Release = profile.Revisions.Qualify(target.Release, revision)
	}
	// An unreadable record has a finding of its own.
	if taken := inv.Release(target.Namespace, target.Release); taken != nil && taken.Unreadable == "" {
		return fmt.Errorf("the name %s is taken by a release of chart %s", taken.Path(), taken.Chart)
	}
	p.Releases = append(p.Releases, target)
	p.Added = append(p.Added, c.Name)
	return nil
}
