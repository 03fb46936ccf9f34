// Package checks holds the preflight and health rules. Each is a function from what was observed to findings.
package checks

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// examples is how many objects a message names before it counts the rest.
const examples = 5

// blockUnless is a blocker, or a warning once a flag has accepted it.
func blockUnless(accepted bool) model.Severity {
	if accepted {
		return model.Warning
	}
	return model.Blocker
}

// offer adds the ways past a finding, if it is a blocker.
func offer(f model.Finding, choices ...model.Choice) model.Finding {
	if f.Severity != model.Blocker {
		return f
	}
	return f.Offering(choices...)
}

func advice(text string, command ...string) model.Advice {
	return model.Advice{Text: text, Command: command}
}

func advised(f model.Finding, a model.Advice) model.Finding { return f.Advised(a.Text, a.Command...) }

func choice(effect string, flags ...string) model.Choice {
	return model.Choice{Flags: flags, Effect: effect}
}

func refs(objects []*model.Object) []model.Ref {
	list := make([]model.Ref, len(objects))
	for i, o := range objects {
		list[i] = o.Ref
	}
	return list
}

func kinds(objects []*model.Object) string {
	var names []string
	for _, o := range objects {
		if len(o.Owners) == 0 && o.Type() != model.TypeEndpoints && !slices.Contains(names, o.Kind) {
			names = append(names, o.Kind)
		}
	}
	if len(names) == 0 {
		return prose.Count(len(objects), "object")
	}
	return prose.Some(names, examples+1)
}

// kubectl returns the words of a command on one object.
func kubectl(verb string, ref model.Ref, more ...string) []string {
	words := slices.Concat([]string{"kubectl"}, strings.Fields(verb),
		[]string{strings.ToLower(string(ref.Type())) + "/" + ref.Name})
	if ref.Namespace != "" {
		words = append(words, "-n", ref.Namespace)
	}
	return append(words, more...)
}

func releaseRef(r *model.Release) model.Ref { return r.Records[len(r.Records)-1].Ref }
