package undo

import (
	"cmp"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestAdditionsToAPlatformsObject(t *testing.T) {
	const start = "{apiVersion: v1, kind: ServiceAccount, "
	for saved, want := range map[string]string{
		"metadata: {name: a, labels: {olm.managed: x}}, secrets: [{name: a-dockercfg-1}]}": "",
		"metadata: {name: a, labels: {team: x}}}":                                          "labels:{team:x}",
		"imagePullSecrets: [{name: mine}]}":                                                "[{name:theirs},{name:mine}]",
		"automountServiceAccountToken: false}":                                             "Token:false",
	} {
		was, live := sketch.Manifest(t, start+saved), sketch.Manifest(t, start+"imagePullSecrets: [{name: theirs}]}")
		if Customised(was) != (want != "") || LacksAdditions(live, was) != (want != "") {
			t.Errorf("%s is misjudged", saved)
		}
		MergeAdditions(live, was)
		sketch.Expect(t, text(t, live), cmp.Or(want, "[{name:theirs}] & no olm & no dockercfg"))
	}
}
