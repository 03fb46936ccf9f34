package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestRevisionUse(t *testing.T) {
	unlabelled := sketch.Label("Namespace early", "istio.io/rev", "")
	sketch.Table{
		"a namespace names it": sketch.Gives("blocker revision-in-use Namespace early & istio.io/rev=default " +
			"--overwrite"),
		"none does": sketch.Gives("", unlabelled),
		"a tag points at it": sketch.Gives("blocker revision-in-use & Tag prod", unlabelled,
			sketch.Label("Mutating*-canary", "istio.io/tag", "prod")),
	}.CheckFindings(t, "istio", onRemoval(t, "istio", "canary", purge, RevisionUse))
	sketch.Table{"the whole mesh": sketch.Gives("")}.CheckFindings(t, "istio", onRemoval(t, "istio", "", purge,
		RevisionUse))
}

func TestIgnoredRevisions(t *testing.T) {
	sketch.Table{
		"one label each": sketch.Gives(""),
		"both": sketch.Gives("warning revision-ignored Namespace early & kubectl label namespace/early "+
			"istio-injection-",
			sketch.Label("Namespace early", "istio-injection", "enabled")),
	}.CheckFindings(t, "istio", onMesh(t, "istio", IgnoredRevisions))
}
