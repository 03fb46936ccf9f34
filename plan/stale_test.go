package plan

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestStale(t *testing.T) {
	secret := func(name, uid string) []model.Target {
		return []model.Target{{Ref: model.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "a", Name: name}, UID: uid}}
	}
	edit := func(message string) model.Findings {
		return model.Findings{{Code: model.HandEdit, Severity: model.Warning, Message: message}}
	}
	reviewed := &Plan{Affected: secret("one", "1"), Backup: secret("saved", "2"), Findings: edit("seen")}
	for name, c := range map[string]struct {
		fresh Plan
		want  string
	}{
		"the same":            {*reviewed, ""},
		"less":                {Plan{}, ""},
		"what was only saved": {Plan{Affected: secret("saved", "2")}, ""},
		"another object":      {Plan{Affected: secret("other", "3")}, "blocker stale-plan & is not in the reviewed plan"},
		"a successor":         {Plan{Affected: secret("one", "3")}, "blocker stale-plan & has been replaced"},
		"another loss":        {Plan{Findings: edit("unseen")}, "blocker stale-plan & unseen"},
	} {
		t.Run(name, func(t *testing.T) { sketch.ExpectFindings(t, Stale(reviewed, &c.fresh), c.want) })
	}
}
