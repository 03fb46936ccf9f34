package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWavesFollowTheOrderOfNamespaces(t *testing.T) {
	var rolls []Step
	for _, namespace := range strings.Fields("bank shop shop staging-a staging-b") {
		rolls = append(rolls, Step{Object: model.Ref{Namespace: namespace}, UID: fmt.Sprint(len(rolls))})
	}
	for want, waves := range map[string]Waves{
		"[[bank shop] [shop staging-a] [staging-b]]":   {},
		"[[staging-a staging-b] [shop shop] [bank]]":   {First: []string{"staging-*"}, Last: []string{"bank"}},
		"[[staging-b] [bank shop] [shop] [staging-a]]": {First: []string{"staging-b"}, Last: []string{"staging-*"}},
		"[[bank] [shop shop] [staging-a staging-b]]":   {First: []string{"*"}, Last: []string{"s*"}, MaxParallel: 9},
	} {
		var got [][]string
		for _, wave := range (&builder{setting: Setting{Waves: waves}}).inWaves(rolls, 2) {
			var namespaces []string
			for _, step := range wave {
				namespaces = append(namespaces, step.Object.Namespace)
			}
			got = append(got, namespaces)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v gives %v, want %s", waves, got, want)
		}
	}
	sketch.ExpectFindings(t, Waves{First: []string{"sh*"}, Last: []string{"bnak"}}.Unmatched(cleanup.NewInventory(sketch.Snapshot(t, "istio"))),
		"warning no-match & bnak & no sh*")
}
