package foresight

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

// notes reports what the cluster has of the things that the versions on the way do otherwise.
func (c Change) notes() (findings model.Findings) {
	profile, from, to := c.Before.Profile, c.Before.Version, c.After.Version
	for _, note := range c.Before.Facts.Notes {
		crossed := from != "" && !checks.AtLeast(profile, from, note.Since)
		if !checks.AtLeast(profile, to, note.Since) || slices.ContainsFunc(note.Unless, c.given) ||
			slices.ContainsFunc(note.While, c.lacks) {
			continue
		}
		says := fmt.Sprintf("From %s %s on, %s", profile.Title, note.Since, note.Says)
		switch {
		case note.Kernel != "" && from != to:
			findings = append(findings, c.oldKernels(note, says)...)
		case crossed && note.Gone:
			findings = append(findings, c.dropped(note, says)...)
		case crossed:
			findings = append(findings, c.affected(note, says)...)
		}
	}
	return findings
}

func (c Change) given(value string) bool {
	return slices.ContainsFunc(c.Values, func(path string) bool { return strings.HasPrefix(path+".", value+".") })
}

func (c Change) lacks(place facts.Place) bool { return len(place.Holders(c.After.Snapshot)) == 0 }

func noted(note facts.Note, code model.Code, object model.Ref, message string) model.Finding {
	f := model.Finding{Code: code, Severity: cmp.Or(note.Severity, model.Blocker), Object: object, Message: message}.
		Advised(note.Advice + " Source: " + note.Source)
	if f.Severity == model.Blocker {
		return f.Offering(model.Allow(code, "go on regardless"))
	}
	return f
}

func (c Change) affected(note facts.Note, says string) (findings model.Findings) {
	for _, o := range note.Objects(c.After.Snapshot) {
		fields, live := note.In(facts.Root(o)), c.Before.Get(o.Key())
		if note.Not != "" {
			spared := regexp.MustCompile(note.Not)
			fields = slices.DeleteFunc(fields, func(f facts.Field) bool { return spared.MatchString(f.Text("")) })
		}
		if _, controlled := o.Controller(); len(fields) == 0 || controlled {
			continue
		}
		switch at := cmp.Or(fields[0].Path, "all of it"); {
		case note.Was == nil:
			findings = append(findings, noted(note, model.ConfigInvalid, o.Ref,
				fmt.Sprintf("%s This concerns %s: %s.", says, o.Ref, at)))
		case live != nil && note.Was.Matches(facts.Root(live).Text(note.At)):
			findings = append(findings, noted(note, model.BreakingChange, o.Ref,
				fmt.Sprintf("%s In %s, %s becomes %q.", says, o.Ref, at, fields[0].Text(""))))
		}
	}
	return findings
}

func (c Change) dropped(note facts.Note, says string) (findings model.Findings) {
	for _, o := range note.Holders(c.Before.Snapshot) {
		if next := c.After.Get(o.Key()); next != nil && len(note.In(facts.Root(next))) == 0 {
			findings = append(findings, noted(note, model.BreakingChange, o.Ref,
				fmt.Sprintf("%s %s would lose %s.", says, o.Ref, note.In(facts.Root(o))[0].Path)))
		}
	}
	return findings
}

var kernelLine = regexp.MustCompile(`^\d+\.\d+`)

func (c Change) oldKernels(note facts.Note, says string) model.Findings {
	var old []string
	var refs []model.Ref
	for _, o := range c.After.OfType(model.TypeNode) {
		kernel := o.Node.Kernel
		if checks.IsDowngrade(note.Kernel, kernelLine.FindString(kernel)) && !note.Except.Matches(kernel) {
			old, refs = append(old, o.Name+" has "+kernel), append(refs, o.Ref)
		}
	}
	if len(old) == 0 {
		return nil
	}
	f := noted(note, model.MissingPrerequisite, refs[0], says+" Node "+prose.Some(old, 5)+".")
	f.Related = refs
	return model.Findings{f}
}
