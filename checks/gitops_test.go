package checks

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestGitOps(t *testing.T) {
	for want, manager := range map[string]cleanup.Manager{
		"blocker gitops-managed & back at once": {Tool: "Argo CD", Active: true},
		"blocker gitops-managed & next commit":  {Tool: "Argo CD", Active: true, WaitsForCommit: true},
		"blocker gitops-managed & kubectl edit": {
			Active: true, Generator: model.Ref{Kind: "ApplicationSet", Name: "all"},
		},
		"warning gitops-managed & flux suspend":    {Unseen: true, Suspend: []string{"flux", "suspend"}},
		"warning gitops-managed & not syncing now": {},
	} {
		sketch.ExpectFindings(t, GitOps([]cleanup.Manager{manager}), want)
	}
}
