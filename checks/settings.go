package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Settings blocks a release's deployment if it would erase a hand edit, or change a setting that nobody asked to
// change.
func Settings(c *cleanup.Changeset) model.Findings {
	var findings model.Findings
	losses := slices.DeleteFunc(slices.Clone(c.Losses), func(loss model.Loss) bool {
		return !overwrites(c, loss.Object.Key())
	})
	if c.Existing != nil && c.Existing.EverDeployed() && c.Wraps != c.Wrapped {
		findings = append(findings, wrapperSwapped(c))
		// That one cause is behind every setting that changes.
		losses = slices.DeleteFunc(losses, func(loss model.Loss) bool { return loss.Editor == "" })
	}
	for len(losses) > 0 {
		first := losses[0]
		var changes []string
		losses = slices.DeleteFunc(losses, func(loss model.Loss) bool {
			alike := loss.Object == first.Object && loss.Editor == first.Editor && loss.Requested == first.Requested
			if alike {
				changes = append(changes, loss.Change)
			}
			return alike
		})
		findings = append(findings, lossFinding(c, first, changes))
	}
	return findings
}

// overwrites reports whether the deployment writes or deletes an object.
func overwrites(c *cleanup.Changeset, key model.Key) bool {
	is := func(o *model.Object) bool { return o.Key() == key }
	return slices.ContainsFunc(c.Deleted, is) ||
		!slices.ContainsFunc(c.Omitted, is) && !slices.ContainsFunc(c.Contested, is) &&
			slices.ContainsFunc(c.Objects, func(o model.Rendered) bool { return is(o.Object) })
}

func lossFinding(c *cleanup.Changeset, loss model.Loss, changes []string) model.Finding {
	const shown = 12
	list := strings.Join(changes[:min(len(changes), shown)], "; ")
	if rest := len(changes) - shown; rest > 0 {
		list += "; and " + prose.Count(rest, "more field")
	}
	f := model.Finding{Code: model.HandEdit, Severity: blockUnless(loss.Requested), Object: loss.Object}
	switch {
	case loss.Requested:
		f.Message = fmt.Sprintf("%s was edited outside Helm, by %s, and your values replace that: %s.",
			loss.Object, loss.Editor, list)
		return f
	case loss.Editor != "":
		f.Message = fmt.Sprintf("%s was edited outside Helm, by %s, and this run would erase that: %s.",
			loss.Object, loss.Editor, list)
	case c.Existing == nil:
		f.Code = model.SettingLost
		f.Message = fmt.Sprintf("%s has settings that the chart would change: %s.", loss.Object, list)
	default:
		f.Code = model.SettingLost
		f.Message = fmt.Sprintf("%s has settings that the release's values do not give it, as after a post-renderer "+
			"or with an edited chart: %s.", loss.Object, list)
	}
	f = f.Advised(fmt.Sprintf("To keep a setting, find its value in chart %s, and give that with "+
		"--set %s:KEY=VALUE or in your installation file.", c.Component.Chart, c.Component.Name))
	return offer(f, model.Allow(f.Code, "back up the objects and overwrite these fields"))
}

func wrapperSwapped(c *cleanup.Changeset) model.Finding {
	f := model.Finding{
		Code: model.SettingLost, Severity: model.Blocker, Object: releaseRef(c.Existing),
		Message: fmt.Sprintf("Release %s is of a wrapper around chart %s. The vendor's own chart would ignore its "+
			"settings, and drop what it adds.", c.Path(), c.Component.Chart),
	}.Advised("Give the wrapper chart, with its dependency updated, in --charts.")
	if c.Wraps {
		f.Message = fmt.Sprintf("Release %s is of the vendor's chart, and the new one is a wrapper around that, "+
			"which would not pass the release's values on.", c.Path())
		f = f.Advised("Give the vendor's chart in --charts, or move the values into the wrapper.")
	}
	return offer(f, model.Allow(model.SettingLost, "swap the charts, and lose those settings"))
}

// Withdrawn reports the switches that a deployment turns off under a component that needs them, and that stays.
// It blocks if that component carries pods.
func Withdrawn(
	inv *cleanup.Inventory, m *cleanup.Mesh, c *cleanup.Changeset, departing []*cleanup.Part,
) (findings model.Findings) {
	for _, p := range m.Parts {
		losses := c.Withdrawn[p.Component.Name]
		if len(losses) == 0 || !p.Installed() || slices.Contains(departing, p) {
			continue
		}
		var carried []model.Ref
		for _, w := range cleanup.MeshedWorkloads(inv, m) {
			if p.Role() != model.RoleNodeProxy || !w.HasSidecar(m) {
				carried = append(carried, w.Ref)
			}
		}
		f := model.Finding{
			Code: model.SettingLost, Severity: blockUnless(len(carried) == 0),
			Object: losses[0].Object, Related: carried,
			Message: fmt.Sprintf("Component %s stays, and needs what this would turn off in %s: %s.",
				p.Component.Name, losses[0].Object, losses[0].Change),
		}.Advised("Keep that setting, or remove the component first.")
		if len(carried) > 0 {
			f.Message += " It carries " + prose.Some(carried, examples) + "."
		}
		if p.Release != nil {
			f = f.Advised("Keep that setting, or remove the component first:", "meshctl", "uninstall", "--release",
				p.Release.Path())
		}
		findings = append(findings, offer(f, model.Allow(model.SettingLost, "turn it off, and cut those pods off")))
	}
	return findings
}
