package plan

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// fate says whether a saved object comes back, and what the report says if it does not.
type fate struct {
	stays    bool
	severity model.Severity
	why      string
}

var (
	comesBack = fate{}
	renewed   = fate{stays: true}
)

func leftOut(severity model.Severity, why string) fate {
	return fate{stays: true, severity: severity, why: why}
}

// sortOut divides the backup into what is brought back, by layer, and what has an edit undone.
// It reports what a person would miss of the rest.
func (r *restoration) sortOut(releases []newerRelease) (layered [layers][]Saved, edited []Saved) {
	fates, missed := map[string]fate{}, map[fate][]model.Ref{}
	var order []fate
	var vanished []model.Ref
	for _, s := range r.req.Saved {
		f := r.fateOf(s, fates)
		switch {
		case slices.ContainsFunc(releases, func(m newerRelease) bool { return m.records(s.Object) }):
		case f.why != "":
			missed[f] = append(missed[f], s.Ref)
			if len(missed[f]) == 1 {
				order = append(order, f)
			}
		case f.stays:
		case s.Edit != nil:
			edited = append(edited, s)
		default:
			r.returning[s.Key()] = s
			layered[r.layerOf(s.Object)] = append(layered[r.layerOf(s.Object)], s)
			if s.Vanished && r.inv.Get(s.Key()) == nil {
				vanished = append(vanished, s.Ref)
			}
			if s.Twice {
				r.report(checks.NotRestorable(s.Object,
					"the backup holds two of this name. The one from before the run comes back, "+
						"and not the one that appeared during it",
					"If you want the other, take it out of the backup with jq."))
			}
		}
	}
	for _, f := range order {
		r.report(model.Findings{{
			Code: model.NotRestorable, Severity: f.severity, Object: missed[f][0], Related: missed[f],
			Message: fmt.Sprintf("Not brought back, since %s: %s.", f.why, prose.Some(missed[f], 5)),
		}})
	}
	if len(vanished) > 0 {
		r.report(model.Findings{model.Finding{
			Code: model.RestoreConflict, Severity: model.Warning, Object: vanished[0], Related: vanished,
			Message: "Somebody else deleted these after the run had saved them, and they come back too: " +
				prose.Some(vanished, 5) + ".",
		}.Advised("To leave one out, add --ignore KIND/NAMESPACE/NAME.")})
	}
	return layered, edited
}

// fateOf remembers its answers, since an object's fate follows from its owners'.
func (r *restoration) fateOf(s Saved, known map[string]fate) fate {
	if f, seen := known[s.UID]; seen {
		return f
	}
	known[s.UID] = comesBack
	known[s.UID] = r.judge(s, known)
	return known[s.UID]
}

func (r *restoration) judge(s Saved, known map[string]fate) fate {
	_, served := r.inv.Resources[s.Type()]
	crd, ns := r.past.Definition(s.Type()), r.past.Namespace(s.Namespace)
	switch {
	case s.Edit != nil && r.inv.ByUID(s.UID) == nil:
		return leftOut(model.Info, "the run only edited it, and it is not there now")
	case s.Edit == nil && r.madeAgain(s):
		return renewed
	case s.Overruled:
		return leftOut(model.Warning, "its opt-in has been given another value since the run")
	case r.req.Ignore.Any(s.Object) || ns != nil && r.req.Ignore.Any(ns) ||
		crd != nil && !served && r.req.Ignore.Any(crd):
		return leftOut(model.Warning, "--ignore leaves it out")
	case s.Edit != nil:
		return comesBack
	case !served && crd == nil:
		return leftOut(model.Warning, "the cluster no longer serves its kind")
	case r.inv.ByUID(s.UID) != nil:
		return comesBack
	case s.Pod != nil && s.Pod.Finished,
		s.Type() == model.TypeJob && s.Workload != nil && (s.Workload.Unfinished == "" || s.Workload.Failed):
		return leftOut(model.Info, "it had finished, and would run again")
	case s.Annotations["helm.sh/hook"] != "" && s.Type().RunsPods():
		return leftOut(model.Info, "it is a Helm hook, which would run again")
	case derived(s.Object):
		return leftOut(model.Info, "it is for its controller to make")
	case s.Type() == model.TypeLease && s.Fields["spec.holderIdentity"] != "":
		return leftOut(model.Info, "it is a lock whose holder has stopped")
	}
	return r.fateByOwners(s, known)
}

// madeAgain reports whether an object is for Kubernetes or the platform to make again.
func (r *restoration) madeAgain(s Saved) bool {
	if s.Type() == model.TypeEndpoints {
		service := r.past.Get(model.Key{Type: model.TypeService, Namespace: s.Namespace, Name: s.Name})
		return service != nil && len(service.Service.Selector) > 0 ||
			service == nil && s.Labels["endpoints.kubernetes.io/managed-by"] != ""
	}
	owner, _ := s.Controller()
	builtIn := slices.Contains([]string{"", "apps", "batch"}, owner.Type.Group())
	return derived(s.Object) && builtIn || r.ofPlatform(s) && !s.Customised
}

// ofPlatform reports whether a platform puts the object into every namespace.
func (r *restoration) ofPlatform(s Saved) bool {
	t := s.Type()
	return len(s.Owners) == 0 && t != model.TypeEndpoints && t != model.TypeLease &&
		s.Annotations[model.ReleaseNameAnnotation] == "" && r.past.Renewed(s.Object)
}

// fateByOwners leaves out what garbage collection would take again, since none of its owners is there or comes back.
func (r *restoration) fateByOwners(s Saved, known map[string]fate) fate {
	f := comesBack
	for _, owner := range s.Owners {
		parent, isSaved := r.saved[owner.UID]
		switch {
		case r.inv.ByUID(owner.UID) != nil || isSaved && !r.fateOf(parent, known).stays:
			return comesBack
		case !isSaved && r.past.Get(model.Key{Type: owner.Type, Namespace: s.Namespace, Name: owner.Name}) != nil:
			return comesBack
		case owner.Type == model.TypePod || owner.Type == model.TypeReplicaSet:
			f = leftOut(model.Info, "it lasted only as long as a pod")
		default:
			f = leftOut(model.Warning, "its owner does not come back")
		}
	}
	return f
}

// derived reports whether an object is of a kind that controllers make, and has one.
func derived(o *model.Object) bool {
	_, controlled := o.Controller()
	return controlled && slices.Contains([]model.Type{
		model.TypePod, model.TypeReplicaSet, model.TypeJob, model.TypeEndpointSlice, "ControllerRevision.apps",
	}, o.Type())
}
