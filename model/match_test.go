package model

import "testing"

func TestPattern(t *testing.T) {
	for pattern, cases := range map[Pattern]map[string]bool{
		"a|b":       {"a": true, "b": true, "ab": false, "": false},
		"a*b*c":     {"abc": true, "a/x/b.c": true, "acb": false, "abcd": false},
		"a*a":       {"a": false, "aa": true},
		"*":         {"": true, "any": true},
		"!on|off|":  {"on": false, "": false, "other": true},
		"*.kuma.io": {"Mesh.kuma.io": true, "Mesh.notkuma.io": false},
	} {
		for text, want := range cases {
			if pattern.Matches(text) != want {
				t.Errorf("%q on %q: want %t", pattern, text, want)
			}
		}
	}
}
