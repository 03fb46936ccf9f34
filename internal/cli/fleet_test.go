package cli

import (
	"strings"
	"testing"
)

func TestPatternsSelectContexts(t *testing.T) {
	known := []string{"arn:aws:eks:eu-west-1:1:cluster/prod-a", "prod-b", "prod.c", "staging"}
	for patterns, want := range map[string]string{
		"prod-*":          "prod-b",
		"*prod-* staging": "arn:aws:eks:eu-west-1:1:cluster/prod-a prod-b staging",
		"prod.c":          "prod.c",
		"prod.b":          `no context matches "prod.b"`,
		"prod":            `no context matches "prod"`,
		"staging [a-z]*":  `no context matches "[a-z]*"`,
	} {
		selected, err := selectContexts(known, strings.Fields(patterns))
		got := strings.Join(selected, " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", patterns, got, want)
		}
	}
}
