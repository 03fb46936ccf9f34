package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

// byObject joins the changes to one object by one editor.
func byObject(
	losses []model.Loss, word func(first model.Loss, changes string) model.Finding,
) (findings model.Findings) {
	const shown = 30
	for len(losses) > 0 {
		first, changes := losses[0], []string{}
		losses = slices.DeleteFunc(slices.Clone(losses), func(loss model.Loss) bool {
			alike := loss.Object == first.Object && loss.Editor == first.Editor
			if alike {
				changes = append(changes, loss.Change)
			}
			return alike
		})
		list := strings.Join(changes[:min(len(changes), shown)], "; ")
		if len(changes) > shown {
			list += "; and " + prose.Count(len(changes)-shown, "more field")
		}
		findings = append(findings, word(first, list))
	}
	return findings
}

// HandEdits reports how live objects differ from their release.
func HandEdits(release string, edits []model.Loss, severity model.Severity, advice string) model.Findings {
	return byObject(edits, func(first model.Loss, changes string) model.Finding {
		by := ", after an edit by " + first.Editor
		if first.Editor == settings.Somebody {
			by = ""
		}
		return model.Finding{
			Code: model.HandEdit, Severity: severity, Object: first.Object,
			Message: fmt.Sprintf("%s differs from release %s%s: %s.", first.Object, release, by, changes),
		}.Advised(advice)
	})
}

// Drift reports how a release differs from what a file renders. fields are those of the stored manifest, and values
// name the values that differ.
func Drift(c *cleanup.Changeset, fields []model.Loss, values []string) (findings model.Findings) {
	home, r := model.NamespaceRef(c.Namespace), c.Existing
	switch {
	case r == nil || !r.EverDeployed():
		return model.Findings{drift(home, "Release %s, of component %s, is not installed.", c.Path(), c.Component.Name)}
	case r.Status != "deployed":
		findings = append(findings, drift(home, "Release %s is %s.", c.Path(), r.Status))
	case c.Differs && r.ChartVersion != c.ChartVersion && !strings.HasPrefix(r.ChartVersion, c.ChartVersion+"+"):
		findings = append(findings,
			drift(home, "Release %s has chart %s, and should have %s.", c.Path(), r.ChartVersion, c.ChartVersion))
	}
	findings = append(findings, manifestDrift(c, fields, values)...)
	for _, o := range slices.Concat(c.Created, c.Changed) {
		if o.InCRDFolder && slices.ContainsFunc(c.Changed, is(o.Object)) {
			findings = append(findings, drift(o.Ref, "%s differs from the chart's copy.", o.Ref))
		} else if o.InCRDFolder {
			findings = append(findings, drift(o.Ref, "%s should exist, and does not.", o.Ref))
		}
	}
	for _, o := range slices.Concat(c.Unowned, c.Inherited, c.Contested) {
		findings = append(findings, drift(o.Ref, "%s should belong to release %s, and does not.", o.Ref, c.Path()))
	}
	if len(findings) == 0 && (c.Differs || len(c.Changed) > 0) {
		findings = append(findings, drift(home,
			"Release %s has another registry, other patches or another copy of its chart than the file.", c.Path()))
	}
	return findings
}

func is(o *model.Object) func(model.Rendered) bool {
	return func(other model.Rendered) bool { return other.Object == o }
}

// manifestDrift compares what a file renders with the release's own values and manifest.
func manifestDrift(c *cleanup.Changeset, fields []model.Loss, values []string) (findings model.Findings) {
	if len(values) > 0 {
		findings = append(findings, drift(model.NamespaceRef(c.Namespace),
			"Release %s has other values than the file for %s.", c.Path(), prose.Some(values, 20)))
	}
	findings = append(findings, byObject(fields, func(first model.Loss, changes string) model.Finding {
		return drift(first.Object, "%s: %s.", first.Object, changes)
	})...)
	for _, o := range c.Created {
		// One that the release has, and the cluster has not, was deleted by hand.
		if !o.InCRDFolder && !isStored(c, o.Ref) {
			findings = append(findings, drift(o.Ref, "%s should exist, and does not.", o.Ref))
		}
	}
	for _, o := range c.Deleted {
		findings = append(findings, drift(o.Ref, "%s is in release %s, and should not be.", o.Ref, c.Path()))
	}
	return findings
}

func isStored(c *cleanup.Changeset, o model.Ref) bool {
	return slices.ContainsFunc(c.Stored, func(ref model.Ref) bool { return ref.Key() == o.Key() })
}

// Unexported blocks an export whose file renders something other than the release's deployed revision.
func Unexported(c *cleanup.Changeset, fields []model.Loss, values []string) model.Findings {
	deployed := *c
	deployed.Deleted = slices.DeleteFunc(slices.Clone(c.Deleted), func(o *model.Object) bool {
		return !isStored(c, o.Ref)
	})
	findings := manifestDrift(&deployed, fields, values)
	for i, f := range findings {
		f.Severity, f.Message = model.Blocker, "Applying the file would change this. "+f.Message
		findings[i] = f.Advised("A post-renderer or an edited chart may have made the release. Name that chart " +
			"with --charts.").Offering(model.Allow(model.Drift, "write the file regardless, and add the rest by hand"))
	}
	return findings
}

func drift(object model.Ref, format string, args ...any) model.Finding {
	message := fmt.Sprintf(format, args...)
	return model.Finding{Code: model.Drift, Severity: model.Error, Object: object, Message: message}.
		Advised("Apply the file, or change it to match.")
}

// Unlisted blocks on a part that an installation file does not list.
func Unlisted(part *cleanup.Part) model.Finding {
	f := model.Finding{
		Code: model.UnlistedComponent, Severity: model.Blocker, Object: model.NamespaceRef(part.Namespace),
	}
	if part.Release == nil {
		f.Message = fmt.Sprintf("Component %s is installed in namespace %s, without Helm, and the file does not "+
			"list it.", part.Component.Name, part.Namespace)
		return f.Advised(fmt.Sprintf("List it, with release: %s, and add --adopt. Or remove it with the tool that "+
			"installed it.", part.Name))
	}
	f.Message = fmt.Sprintf("Component %s is installed, as release %s, and the file does not list it.",
		part.Component.Name, part.Release.Path())
	return f.Advised("To keep it, list it with that release and namespace.").
		Offering(model.Choice{Flags: []string{"--prune"}, Effect: "back it up and remove it"})
}

// UnlistedDrift is the same as a difference.
func UnlistedDrift(part *cleanup.Part) model.Finding {
	f := Unlisted(part)
	return drift(f.Object, "%s", f.Message).Advised("List it, or apply the file with --prune.")
}
