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

func TestImageTag(t *testing.T) {
	for image, want := range map[string]string{"host:5000/proxy": "", "host:5000/proxy:1.2": "1.2", "proxy:1.2@sha256:ab": "1.2", "proxy@sha256:ab": ""} {
		if got := ImageTag(image); got != want {
			t.Errorf("%s: got %q", image, got)
		}
	}
}
