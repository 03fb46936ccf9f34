package model

import (
	"slices"
	"strings"
)

// Pattern matches text. "*" stands for any run of characters, "|" separates alternatives,
// and a leading "!" inverts the whole.
type Pattern string

// Matches reports whether all of text matches.
func (p Pattern) Matches(text string) bool {
	alternatives, inverted := strings.CutPrefix(string(p), "!")
	for glob := range strings.SplitSeq(alternatives, "|") {
		if globMatches(glob, text) {
			return !inverted
		}
	}
	return inverted
}

// globMatches differs from path.Match in letting "*" cross the slashes of labels and controller names.
func globMatches(glob, text string) bool {
	prefix, rest, wild := strings.Cut(glob, "*")
	if !wild {
		return glob == text
	}
	text, ok := strings.CutPrefix(text, prefix)
	for ok {
		var part string
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

// Match selects objects. Every part that is given must hold; a listed key must be present.
type Match struct {
	// Kind is matched against "Kind" for the core group and "Kind.group" otherwise.
	Kind        Pattern            `json:"kind,omitempty" yaml:"kind"`
	Namespace   Pattern            `json:"namespace,omitempty" yaml:"namespace"`
	Name        Pattern            `json:"name,omitempty" yaml:"name"`
	Labels      map[string]Pattern `json:"labels,omitempty" yaml:"labels"`
	Annotations map[string]Pattern `json:"annotations,omitempty" yaml:"annotations"`
	// Fields are keyed by dotted path, such as "spec.controllerName".
	Fields map[string]Pattern `json:"fields,omitempty" yaml:"fields"`
}

// Matches reports whether the object is selected.
func (m Match) Matches(o *Object) bool {
	return (m.Name == "" || m.Name.Matches(o.Name)) &&
		(m.Namespace == "" || m.Namespace.Matches(o.Namespace)) &&
		allMatch(m.Labels, o.Labels) && allMatch(m.Annotations, o.Annotations) && allMatch(m.Fields, o.Fields) &&
		(m.Kind == "" || m.Kind.Matches(string(o.Type())))
}

func allMatch(patterns map[string]Pattern, values map[string]string) bool {
	for key, pattern := range patterns {
		if value, ok := values[key]; !ok || !pattern.Matches(value) {
			return false
		}
	}
	return true
}

// Matches is a list of alternatives.
type Matches []Match

// Any reports whether one of the alternatives selects the object.
func (ms Matches) Any(o *Object) bool {
	return slices.ContainsFunc(ms, func(m Match) bool { return m.Matches(o) })
}

// WithFields returns the alternatives that need more than metadata.
func (ms Matches) WithFields() Matches {
	return slices.DeleteFunc(slices.Clone(ms), func(m Match) bool { return len(m.Fields) == 0 })
}
