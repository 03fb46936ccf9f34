package checks

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// TeardownFinalizers is Finalizers with what a mesh's profile knows of its own. The profile may be nil.
func TeardownFinalizers(profile *model.Profile, holds []cleanup.Hold, force Force) (findings model.Findings) {
	for _, h := range holds {
		switch known := profile.Finalizer(h.Finalizer); {
		case known.Release:
		case known.Effect == "":
			findings = append(findings, Finalizers([]cleanup.Hold{h}, force)...)
		default:
			findings = append(findings, reachingOutside(h, known.Effect, force))
		}
	}
	return findings
}

// reachingOutside reports a finalizer that acts beyond the cluster. Without its controller, no wait would end.
func reachingOutside(h cleanup.Hold, effect string, force Force) model.Finding {
	f := model.Finding{
		Code: model.StuckFinalizer, Severity: model.Warning, Object: h.Objects[0].Ref, Related: refs(h.Objects),
		Message: fmt.Sprintf("Finalizer %s holds %s. %s", h.Finalizer, prose.Some(refs(h.Objects), examples), effect),
	}
	if slices.Contains(force.Finalizers, h.Finalizer) {
		f.Message += " It will be removed, so some of that may be left undone."
		return f
	}
	if !h.Running {
		f.Severity, f.Message = model.Blocker, f.Message+" "+controllerState(h)
	}
	f = f.Advised("If it does not clear, add " + prose.Command("--remove-finalizer", h.Finalizer) + ".")
	if h.Running {
		return f
	}
	return f.Advised("Start its controller, so that it can clean up.").
		Offering(choice("back the objects up and remove this finalizer alone", "--remove-finalizer", h.Finalizer))
}
