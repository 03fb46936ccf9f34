package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// deployment orders the steps of an install or an upgrade.
type deployment struct {
	*builder
	mesh      *cleanup.Mesh
	req       DeployRequest
	placement *Placement
	changes   []*cleanup.Changeset
	earlier   Ledger
	// touched are the releases that this job changes, in this run or an interrupted one.
	touched []*cleanup.Changeset
	// written are those that this run writes.
	written []*cleanup.Changeset
	// lastGateway is the gate after the gateway whose turn was last.
	lastGateway after
}

// Deploy plans an install or an upgrade from the rendered releases.
// The identity is nil for a mesh whose chart needs none.
func Deploy(
	inv *cleanup.Inventory, m *cleanup.Mesh, req DeployRequest, placement *Placement, identity *model.IdentityChange,
	setting Setting,
) *Plan {
	d := &deployment{
		builder: newBuilder(inv, setting, m.Profile.Name), mesh: m, req: req, placement: placement,
		earlier: setting.Ledgers[m.Profile.Name],
	}
	d.plan.Ledger.Baselines = maps.Clone(d.earlier.Baselines)
	if d.plan.Ledger.Baselines == nil {
		d.plan.Ledger.Baselines = map[string]Baseline{}
	}
	maps.DeleteFunc(d.plan.Ledger.Baselines, func(_ string, baseline Baseline) bool { return baseline.Untouched })
	d.plan.Ledger.ProxySettings = d.earlier.ProxySettings
	var plane *cleanup.Changeset
	for i := range placement.Releases {
		c := cleanup.Changes(inv, m.Profile, &placement.Releases[i])
		newer := c.Existing != nil && checks.IsDowngrade(c.Existing.ChartVersion, c.ChartVersion)
		if newer && c.Component.Role == model.RoleCRDs && len(m.ControlPlanes()) > 1 && !placement.ByController {
			d.plan.Notes = append(d.plan.Notes,
				"Release "+c.Path()+" is newer, for another control plane, and stays as it is.")
			continue
		}
		if baseline := d.earlier.Baselines[c.Path()]; baseline.outdatedBy(c.Existing) {
			delete(d.plan.Ledger.Baselines, c.Path())
		}
		d.changes = append(d.changes, c)
		if c.Component.Role == model.RoleControlPlane {
			plane = cmp.Or(plane, c)
		}
	}
	d.title(plane)
	d.report(checks.Prerequisites(inv, m, d.changes), checks.Identity(inv, m, identity),
		checks.Abandoned(inv, d.changes), checks.DroppedRevisions(inv, m, d.changes), d.gaps())
	d.report(checks.EndOfLife(m.Profile), managed(inv, m, req), d.retired(plane))
	if identity != nil && identity.Generated {
		d.plan.Notes = append(d.plan.Notes,
			"No identity was given, so this generates a new root CA (trust anchor) and an issuer. "+
				"The root's key is saved beside the backup.")
	}

	ready := map[string]after{}
	var all after
	if placement.Reverse {
		d.changes = gatewaysLast(d.changes)
	}
	setting.Waves.orderGateways(d.changes)
	for _, c := range d.changes {
		var prior after
		for _, other := range d.changes {
			if d.follows(c.Component, other.Component) {
				prior = append(prior, ready[other.Component.Name]...)
			}
		}
		release := d.release
		if c.Component.Role == model.RoleGateway {
			release = d.releaseInTurn
		}
		done := release(c, prior)
		ready[c.Component.Name] = append(ready[c.Component.Name], done...)
		all = append(all, done...)
	}
	if len(d.plan.Steps) > 0 {
		d.guardWrites()
		d.report(d.doubleInjection())
		all = d.add(Step{
			Action: Probe, Component: "verify", Mesh: m.Profile.Name,
			Reason: "injection must work, and no orphan may be left",
		}, all)
		d.rollbacks()
	}
	d.restart(plane, identity, d.reload(all))
	return d.finish()
}

// follows reports whether one component waits for another. Going back, dependents are first, but for gateways: their
// pods get their program from the injector, and would come back with the one that is being left.
func (d *deployment) follows(c, other *model.Component) bool {
	if d.placement.Reverse && c.Role != model.RoleGateway {
		return other.Role != model.RoleGateway && d.mesh.Profile.DependsOn(other.Name, c.Name)
	}
	return d.mesh.Profile.DependsOn(c.Name, other.Name)
}

func gatewaysLast(changes []*cleanup.Changeset) []*cleanup.Changeset {
	isGateway := func(c *cleanup.Changeset) bool { return c.Component.Role == model.RoleGateway }
	others := slices.DeleteFunc(slices.Clone(changes), isGateway)
	return append(others, slices.DeleteFunc(slices.Clone(changes), func(c *cleanup.Changeset) bool {
		return !isGateway(c)
	})...)
}

// outdatedBy reports whether a release has been removed, or changed by somebody else, since an interrupted run.
func (b Baseline) outdatedBy(r *model.Release) bool {
	return b.Newest > 0 && (r == nil || r.Revision < b.Newest || b.Written > 0 && r.Revision > b.Written)
}

// Refuse plans nothing, for a request that findings block before any chart is read. It is nil if they do not.
func Refuse(inv *cleanup.Inventory, m *cleanup.Mesh, req DeployRequest, setting Setting) *Plan {
	b := newBuilder(inv, setting, m.Profile.Name)
	b.plan.Title = strings.TrimSpace("Make a change to " + m.Profile.Name + " " + m.Version())
	b.report(checks.EndOfLife(m.Profile), managed(inv, m, req))
	if !b.finish().Blocked() {
		return nil
	}
	return b.plan
}

// managed reports the operators and add-ons that run what a request would change, or join.
func managed(inv *cleanup.Inventory, m *cleanup.Mesh, req DeployRequest) model.Findings {
	return checks.Managed(inv, m.Profile, slices.DeleteFunc(slices.Clone(m.Parts), func(p *cleanup.Part) bool {
		elsewhere := req.Namespace != "" && p.Namespace != req.Namespace
		chosen := slices.ContainsFunc(m.ControlPlanes(), func(plane *cleanup.Part) bool {
			return plane.Revision == req.Revision
		})
		return p.Role() == model.RoleControlPlane && (elsewhere || chosen && p.Revision != req.Revision)
	}))
}

func (d *deployment) title(plane *cleanup.Changeset) {
	profile, version, subject := d.mesh.Profile, "", model.NamespaceRef(d.placement.Home)
	if plane != nil {
		version = cmp.Or(plane.AppVersion, plane.ChartVersion)
	}
	switch p := d.placement; {
	case plane == nil:
		d.plan.Title = "Change " + prose.Some(p.Requested, 5) + " of " + profile.Name
	case p.Reverse:
		d.plan.Title = fmt.Sprintf("Roll %s back to %s", profile.Name, version)
		return
	case p.Beside != nil:
		d.plan.Title = fmt.Sprintf("Install %s %s as revision %s, beside %s",
			profile.Name, version, d.req.Revision, p.Beside.InForce(d.inv))
		d.report(checks.ReleaseStep(d.inv, profile, p.Beside, plane, profile.Versions.MaxRevisionStep))
	case p.Plane != nil && (d.req.Upgrade || p.Plane.Deployed() != version):
		d.plan.Title = upgradeTitle(profile.Name, p.Plane.Deployed(), p.Plane.InForce(d.inv), version, plane.WouldRun())
		d.report(checks.ReleaseStep(d.inv, profile, p.Plane, plane, profile.Versions.MaxStep))
	case p.Plane != nil && p.Plane.Release != nil && p.Plane.Release.EverDeployed():
		d.plan.Title = fmt.Sprintf("Reconfigure %s %s", profile.Name, version)
	default:
		d.plan.Title = fmt.Sprintf("Install %s %s", profile.Name, version)
	}
	for _, c := range d.changes {
		if r := c.Existing; r != nil && c != plane && c.Component.Role == model.RoleControlPlane {
			d.report(checks.VersionStep(profile, subject, cmp.Or(r.DeployedVersion, c.AppVersion), c.AppVersion,
				profile.Versions.MaxStep))
		} else if planes := d.mesh.ControlPlanes(); r == nil && c != plane && len(planes) > 0 &&
			c.Component.Role == model.RoleControlPlane && d.placement.ByController {
			d.report(checks.ReleaseStep(d.inv, profile, planes[0], c, profile.Versions.MaxRevisionStep))
		}
		// Older CRDs would prune fields from users' resources, whatever the control plane's version.
		if r := c.Existing; r != nil && c.Component.Role == model.RoleCRDs && r.Status == "deployed" &&
			!d.plan.Blocked() && checks.IsDowngrade(r.ChartVersion, c.ChartVersion) {
			d.report(checks.VersionStep(profile, subject, r.ChartVersion, c.ChartVersion, 0))
		}
	}
}

// upgradeTitle names the step of the pods, or that of the chart if they take none.
func upgradeTitle(mesh, deployed, running, chart, wouldRun string) string {
	switch {
	case running != wouldRun:
		return fmt.Sprintf("Upgrade %s from %s to %s", mesh, running, wouldRun)
	case deployed != chart:
		return fmt.Sprintf("Upgrade %s from %s to %s", mesh, deployed, chart)
	}
	return fmt.Sprintf("Reconfigure %s %s", mesh, running)
}

// retired reports the components that the new version lacks, and the registries that are closing.
func (d *deployment) retired(plane *cleanup.Changeset) model.Findings {
	var findings model.Findings
	for _, r := range d.placement.Retired {
		f := model.Finding{
			Code: model.Retired, Severity: model.Blocker, Object: model.NamespaceRef(r.Namespace),
			Message: fmt.Sprintf("%s retired the component %s in %s, so %s has no chart for it.",
				d.mesh.Profile.Title, r.Component.Name, r.Component.RetiredIn, plane.AppVersion),
			Choices: []model.Choice{model.Allow(model.Retired, "go on, and leave that component as it is")},
		}.Advised("Leave it out of --with.")
		if r.Existing != nil {
			f = f.Advised("Remove it first:", "meshctl", "uninstall", "--release", r.Path())
		} else if !slices.Contains(d.placement.Added, r.Component.Name) {
			f = f.Advised("Remove it first, with the tool that installed it.")
		}
		findings = append(findings, f)
	}
	if plane != nil && d.placement.Plane != nil && d.placement.Plane.Deployed() == plane.AppVersion {
		findings = append(findings, checks.RetiredRegistries(d.inv, d.mesh.Profile)...)
	}
	return findings
}

// doubleInjection blocks where the plan would bring it about, and warns where it is so already.
func (d *deployment) doubleInjection() model.Findings {
	var coming []*model.Object
	for _, c := range d.written {
		for _, o := range c.Objects {
			if o.Type() == model.TypeMutatingWebhooks {
				coming = append(coming, o.Object)
			}
		}
	}
	meshes := findMeshes(d.inv, d.setting.Profiles)
	before := checks.DoubleInjection(d.inv, meshes, model.Warning)
	findings := checks.DoubleInjection(d.inv, meshes, model.Blocker, coming...)
	for i, f := range findings {
		if at := slices.IndexFunc(before, func(known model.Finding) bool { return known.Object == f.Object }); at >= 0 {
			findings[i] = before[at]
		}
	}
	return findings
}

func (d *deployment) gaps() model.Findings {
	vital := []model.Type{model.TypeSecret, model.TypeConfigMap, model.TypeNamespace, model.TypeCRD}
	for _, c := range d.changes {
		for _, o := range c.Objects {
			vital = append(vital, o.Type())
		}
	}
	unreadable := checks.UnreadableReleases(d.inv, func(r *model.Release) bool {
		return slices.ContainsFunc(d.changes, func(c *cleanup.Changeset) bool { return c.Namespace == r.Namespace })
	})
	return append(checks.Gaps(d.inv, model.Blocker, vital...), unreadable...)
}

// guardWrites looks for what would refuse or undo the writes.
// A webhook that the plan replaces, or whose backend it does, is no obstacle.
func (d *deployment) guardWrites() {
	calls, replaced := d.lockCalls(), map[model.Key]bool{}
	var managed []*model.Object
	var releases []*model.Release
	for _, c := range d.touched {
		for _, o := range c.Objects {
			replaced[o.Key()] = true
			calls = append(calls, callsOn("CREATE", o.Object)...)
			if live := d.inv.Get(o.Key()); live != nil {
				managed = append(managed, live)
				calls[len(calls)-1] = cleanup.Call{Operation: "UPDATE", Object: live}
			}
			if o.Workload != nil {
				calls = append(calls, callsOn("CREATE", o.Workload.Template)...)
			}
		}
		for _, o := range c.Deleted {
			replaced[o.Key()] = true
			calls = append(calls, callsOn("DELETE", o)...)
		}
		if c.Existing != nil {
			releases = append(releases, c.Existing)
		}
	}
	for _, step := range d.plan.Steps {
		if step.Action == Install || step.Action == Upgrade || step.Action == CreateNamespace {
			calls = append(calls, callsOn("CREATE", &model.Object{Ref: step.Object})...)
		}
	}
	handled := func(hook cleanup.Interceptor) bool {
		return replaced[hook.Configuration.Key()] || replaced[hook.Webhook.Backend.Key()]
	}
	d.suspect(calls, handled)
	d.dryRunWrites(replaced)
	d.report(checks.Refusers(d.inv, slices.DeleteFunc(d.inv.Refusers(calls), handled)),
		checks.GitOps(cleanup.ManagersOf(d.inv, managed, releases)))
}
