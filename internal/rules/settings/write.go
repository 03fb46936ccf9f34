package settings

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/model"
)

// Write is one object of a release, in each form that bears on what deploying a chart does to it.
type Write struct {
	Live Live
	// Stored is the object in each of Helm's revisions that can be in force, the last good one first.
	// It is empty if Helm has no record of the object.
	Stored []Fields
	// After is the live object once it is written. Rendered is the chart's copy, and Twin that of a second rendering.
	After, Rendered, Twin Fields
	// Unasked renders the chart without the request's values. Earlier renders the installed chart with its own values,
	// as an install and as an upgrade.
	// Rendering is slow, so both are called only when needed; nil means that it failed.
	Unasked func() Fields
	Earlier func() []Fields
	// Exact says that the installed chart is known in full: it is the same version, or Helm's record holds all of it.
	Exact bool
	// Updated turns text of the installed version into the new one's, by its number and its image registry.
	// It is nil at the same version.
	Updated    *strings.Replacer
	Autoscaled bool
	// Vital and Inert are as in a profile.
	Vital, Inert model.Pattern
}

// Change is a field that gets another value. One that is absent on either side has nil there.
type Change struct {
	Path     string
	Was, Now *string
	// Editor is set for a hand edit, and Requested if the request gives that field a new value.
	Editor    string
	Requested bool
}

func (f Fields) at(path string) *string {
	if value, present := f[path]; present {
		return &value
	}
	return nil
}

func (f Fields) agrees(other Fields, path string) bool { return ptr.Equal(f.at(path), other.at(path)) }

func differingPaths(a, b Fields) []string {
	var paths []string
	for _, side := range []Fields{a, b} {
		for path := range side {
			if !a.agrees(b, path) {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Changes returns the settings that the write changes, without what is generated or belongs to controllers.
func (w Write) Changes() []Change {
	var changes []Change
	for _, path := range differingPaths(w.Live.Fields, w.After) {
		c := Change{Path: path, Was: w.Live.Fields.at(path), Now: w.After.at(path)}
		refilled := c.Now == nil && serverDefaults.Matches(path+"="+*c.Was)
		if !refilled && w.isSetting(path) && !w.Live.writtenByController(path) {
			changes = append(changes, c)
		}
	}
	return changes
}

// ReplacesPods reports whether the write changes a workload's template, be it only in a checksum.
func (w Write) ReplacesPods() bool {
	if w.After["spec.updateStrategy.type"] == "OnDelete" {
		return false
	}
	return slices.ContainsFunc(differingPaths(w.Live.Fields, w.After), func(path string) bool {
		return strings.HasPrefix(path, "spec.template.") &&
			(w.After.at(path) != nil || !serverDefaults.Matches(path+"="+w.Live.Fields[path]))
	})
}

// Shown returns the changes that a person should see, each with its editor and whether it was requested.
func (w Write) Shown() (shown []Change) {
	edits := w.HandEdits()
	for _, c := range w.Changes() {
		if at := slices.IndexFunc(edits, func(edit Change) bool { return edit.Path == c.Path }); at >= 0 {
			c = edits[at]
		}
		if c.Requested = w.requested(c.Path); c.Requested || c.Editor != "" || !c.Refilled() {
			shown = append(shown, c)
		}
	}
	return shown
}

func (w Write) isSetting(path string) bool {
	generated := w.Twin != nil && !w.Rendered.agrees(w.Twin, path)
	return !generated && !controllerFields.Matches(path) && !installerFields.Matches(path) && !w.Inert.Matches(path) &&
		(path != "spec.replicas" || !w.Autoscaled)
}

// Refilled reports whether a field goes that Istio's charts give only at first, and that istiod sets.
func (c Change) Refilled() bool { return c.Now == nil && strings.HasSuffix(c.Path, "].failurePolicy") }

// Losses returns the changes that neither the request nor the new chart accounts for, and the hand edits that the
// request overrides.
func (w Write) Losses() []Change {
	losses := w.HandEdits()
	for i, edit := range losses {
		losses[i].Requested = w.requested(edit.Path)
	}
	for _, c := range w.Changes() {
		if w.departs(c.Path) {
			continue
		}
		fromFailedRevision := len(w.Stored) > 0 && !w.Stored[0].agrees(w.Live.Fields, c.Path)
		if !fromFailedRevision && (w.Vital.Matches(c.Path) && c.Was != nil || !w.cameWithChart(c)) &&
			!w.requested(c.Path) {
			losses = append(losses, c)
		}
	}
	return losses
}

// HandEdits returns the changes that erase what a person did.
func (w Write) HandEdits() (edits []Change) {
	for _, c := range w.Changes() {
		if w.departs(c.Path) {
			c.Editor = w.Live.editorOf(c.Path, declares(w.Stored[0], c.Path))
			if c.Editor != "" {
				edits = append(edits, c)
			}
		}
	}
	return edits
}

// departs reports whether a live field differs from every stored revision.
func (w Write) departs(path string) bool {
	return len(w.Stored) > 0 && !slices.ContainsFunc(w.Stored, func(stored Fields) bool {
		return stored.agrees(w.Live.Fields, path)
	})
}

// declares also counts all of a ConfigMap's or Secret's data, where the API server fills nothing in.
func declares(manifest Fields, path string) bool {
	return manifest.at(path) != nil || strings.HasPrefix(path, "data.")
}

func (w Write) requested(path string) bool {
	unasked := w.Unasked()
	return unasked != nil && !unasked.agrees(w.Rendered, path)
}

// tunables are what operators adjust and vendors seldom do.
const tunables model.Pattern = "spec.replicas|spec.minReplicas|spec.maxReplicas|spec.type|spec.minAvailable|" +
	"spec.maxUnavailable|" +
	"*.failurePolicy|*.resources.limits.*|*.resources.requests.*|*.nodeSelector.*|*.tolerations[*|*.affinity.*|" +
	"*.priorityClassName|" +
	"*.topologySpreadConstraints[*|*.imagePullSecrets[*|*.image|*.env[*].value|*.args[-*]"

// cameWithChart reports whether the step from the installed chart to the new one explains a change.
func (w Write) cameWithChart(c Change) bool {
	switch {
	case c.Was == nil:
		// Absence is a setting only where it can be seen to have been chosen.
		return !w.Exact || !tunables.Matches(c.Path) ||
			(len(w.Stored) > 0 || w.Earlier() != nil) && w.wasRendered(c.Path)
	case c.Now != nil && w.Updated != nil && w.Updated.Replace(*c.Was) == *c.Now:
		return true
	case len(w.Stored) > 0:
		return !w.Exact && !w.looksChosen(c) || w.wasRendered(c.Path)
	case w.Earlier() != nil:
		return w.wasRendered(c.Path)
	case w.Exact:
		return false
	}
	editedLater := slices.ContainsFunc(w.Live.managersOf(c.Path), func(manager string) bool {
		return manager != w.Live.creator
	})
	return !editedLater && (!w.looksChosen(c) || c.Now == nil && strings.Contains(c.Path, ".args[") || w.ownTagMoves(c))
}

// wasRendered reports whether the installed chart gave a field its value, and not a post-renderer.
func (w Write) wasRendered(path string) bool {
	earlier := w.Earlier()
	return earlier == nil || slices.ContainsFunc(earlier, func(rendered Fields) bool {
		return rendered.agrees(w.Live.Fields, path)
	})
}

// plainDatum matches an entry of a ConfigMap that is one value, and no document.
var plainDatum = regexp.MustCompile(`^data\.[^.\[]+$`)

// nameInPath finds the name of a variable, a label or an annotation, up to the end of its vendor's prefix.
var nameInPath = regexp.MustCompile(`\.(env\[[^_\]]*|(labels|annotations)\.[^/]*)`)

// looksChosen guesses, where the installed chart is not known in full, whether a value is an operator's.
// A variable, label or annotation that goes is the vendor's if others with its prefix stay.
func (w Write) looksChosen(c Change) bool {
	prefix := nameInPath.FindString(c.Path)
	if prefix == "" || c.Now != nil {
		return tunables.Matches(c.Path) || plainDatum.MatchString(c.Path) && c.Now != nil &&
			!strings.Contains(*c.Was, "\n")
	}
	if labels := strings.Split(prefix, "."); len(labels) > 3 {
		// "config.example.io" and "example.io" are one vendor's.
		prefix = strings.Join(labels[len(labels)-2:], ".")
	}
	for path := range w.Rendered {
		if strings.Contains(path, prefix) {
			return false
		}
	}
	return true
}

// ownTagMoves reports whether an image with numbers of its own only gets another tag.
func (w Write) ownTagMoves(c Change) bool {
	if !strings.HasSuffix(c.Path, ".image") || c.Now == nil || w.Updated != nil && w.Updated.Replace(*c.Was) != *c.Was {
		return false
	}
	repository := func(image string) string { return strings.TrimSuffix(image, model.ImageTag(image)) }
	return repository(*c.Was) == repository(*c.Now)
}

// Unmet returns the fields of the written manifest, which is Rendered, that are not in force.
// Admission may adjust a workload as it is written, but nothing may adjust the data of a ConfigMap or a Secret.
func (w Write) Unmet() []Change {
	var unmet []Change
	for _, path := range differingPaths(w.Live.Fields, w.Rendered) {
		c := Change{Path: path, Was: w.Live.Fields.at(path), Now: w.Rendered.at(path)}
		if c.Now == nil && !w.Vital.Matches(path) || !w.isSetting(path) || w.Live.writtenByController(path) {
			continue
		}
		c.Editor = w.Live.editorOf(path, true)
		if c.Editor != "" || strings.HasPrefix(path, "data.") {
			unmet = append(unmet, c)
		}
	}
	return unmet
}

// EditedSince returns the fields that somebody other than a controller has changed since an object was written as
// Rendered, and that writing After would change again.
func (w Write) EditedSince() (paths []string) {
	for _, path := range differingPaths(w.Live.Fields, w.Rendered) {
		if w.isSetting(path) && !w.Live.writtenByController(path) && !w.Live.Fields.agrees(w.After, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Missing returns the fields that have not kept their value in another form of the object.
func (f Fields) Missing(from Fields) []string {
	return slices.DeleteFunc(differingPaths(f, from), func(path string) bool { return f.at(path) == nil })
}

// Autoscaled reports whether an autoscaler decides a workload's replicas.
func Autoscaled(s *model.Snapshot, ref model.Ref) bool {
	return ref.Type().RunsPods() && slices.ContainsFunc(s.OfType("HorizontalPodAutoscaler.autoscaling"),
		func(scaler *model.Object) bool {
			return scaler.Namespace == ref.Namespace &&
				scaler.Fields["spec.scaleTargetRef.kind"] == ref.Kind &&
				scaler.Fields["spec.scaleTargetRef.name"] == ref.Name
		})
}
