// Package history makes a mesh's past states from the revisions of its releases. It takes values and returns values.
package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/prose"
)

// Revision is what Helm has kept of one install, upgrade or rollback of a release.
type Revision struct {
	// Release is "namespace/name".
	Release                         string
	Number                          int
	Time                            time.Time
	Status, Description             string
	Chart, ChartVersion, AppVersion string
	// Digest is the same for revisions with the same chart version and settings.
	Digest string
	// Job names the run of meshctl that made it, if one did, and ReturnsTo the state that this went back to.
	Job, ReturnsTo string
}

// Failed reports whether the revision failed or never ended.
func (r Revision) Failed() bool { return r.Status != "deployed" && r.Status != "superseded" }

// Settings are a release's values as text, by their dotted paths.
type Settings map[string]string

// Differing names the values that others lack, add or have otherwise.
func (s Settings) Differing(others Settings) (paths []string) {
	for _, settings := range []Settings{s, others} {
		for path := range settings {
			own, has := s[path]
			if theirs, have := others[path]; own != theirs || has != have {
				paths = append(paths, path)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// State is the revision that each release had after one change of the mesh.
type State struct {
	Number int
	// ID names the state whatever its number, which moves as Helm drops old revisions.
	ID       string
	Releases map[string]Revision
	// Version is the control plane's.
	Version string
	// Changed are the revisions that made it, in order.
	Changed []Revision
	// newVersions is set while each of those has brought a release or a new version of one.
	newVersions bool
}

// Last is the revision that completed the state.
func (s State) Last() Revision { return s.Changed[len(s.Changed)-1] }

// returnsTo is the ID of the state that this one went back to, if it did.
func (s State) returnsTo() (id string) {
	for _, r := range s.Changed {
		id = cmp.Or(r.ReturnsTo, id)
	}
	return id
}

// Failed reports whether a release was left on a revision that failed or never ended.
func (s State) Failed() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Releases)), Revision.Failed)
}

// sameSitting is how far apart Helm's own commands can be, and still count as one install or upgrade of the mesh.
const sameSitting = time.Hour

// States lists the states of which every record is still there, and that have a control plane, oldest first.
// Each list of revisions is one release's, oldest first.
func States(releases [][]Revision, planes []string) []State {
	var states []State
	current := map[string]Revision{}
	for _, r := range inOrder(releases) {
		previous, existed := current[r.Release]
		newVersion := !existed || previous.ChartVersion != r.ChartVersion
		if last := len(states) - 1; last < 0 || !states[last].takes(r, newVersion) {
			states = append(states, State{ID: idOf(r), newVersions: true})
		}
		current[r.Release] = r
		s := &states[len(states)-1]
		s.Releases, s.Changed, s.newVersions = maps.Clone(current), append(s.Changed, r), s.newVersions && newVersion
	}
	states = slices.DeleteFunc(withoutUndoneJobs(states), func(s State) bool {
		lacksRecord := slices.ContainsFunc(releases, func(kept []Revision) bool {
			return len(kept) > 0 && kept[0].Number > 1 && s.Releases[kept[0].Release].Number == 0
		})
		return lacksRecord || !slices.ContainsFunc(planes, func(plane string) bool {
			return s.Releases[plane].Number > 0
		})
	})
	for i := range states {
		states[i].Number = i + 1
		for _, plane := range planes {
			states[i].Version = cmp.Or(states[i].Releases[plane].AppVersion, states[i].Version)
		}
	}
	return states
}

func idOf(first Revision) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", first.Release, first.Number))
	return hex.EncodeToString(sum[:6])
}

// inOrder merges the releases' revisions by time. The clocks of those who made them can differ, so a release's own
// order comes first.
func inOrder(releases [][]Revision) (all []Revision) {
	releases = slices.DeleteFunc(slices.Clone(releases), func(kept []Revision) bool { return len(kept) == 0 })
	for len(releases) > 0 {
		slices.SortStableFunc(releases, func(a, b []Revision) int { return a[0].Time.Compare(b[0].Time) })
		all = append(all, releases[0][0])
		if releases[0] = releases[0][1:]; len(releases[0]) == 0 {
			releases = releases[1:]
		}
	}
	return all
}

// takes reports whether a revision belongs to the same change as those of a state.
func (s State) takes(r Revision, newVersion bool) bool {
	last := s.Last()
	if r.Job != "" || last.Job != "" {
		return r.Job == last.Job
	}
	again := slices.ContainsFunc(s.Changed, func(other Revision) bool { return other.Release == r.Release })
	return s.newVersions && newVersion && !again && r.Time.Sub(last.Time) < sameSitting
}

// withoutUndoneJobs folds a job that failed and rolled itself back into the state that it came back to.
func withoutUndoneJobs(states []State) (kept []State) {
	for _, s := range states {
		last := s.Last()
		undone := len(kept) > 0 && len(s.Changed) > 1 && last.Job != "" && strings.HasPrefix(last.Description,
			"Rollback") &&
			last.ReturnsTo == "" && !s.Failed() &&
			maps.EqualFunc(s.Releases, kept[len(kept)-1].Releases, func(a, b Revision) bool {
				return a.Digest == b.Digest
			})
		if undone {
			kept[len(kept)-1].Releases = s.Releases
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}

// WithRetired is States for a mesh whose control plane a job has replaced, and of which one revision was kept.
// The states that had both, before the job's last, are left out.
func WithRetired(releases [][]Revision, planes []string, retired Revision, job string) []State {
	for _, r := range slices.Concat(releases...) {
		if r.Job == job && !r.Time.After(retired.Time) {
			retired.Time, retired.Job = r.Time.Add(-time.Nanosecond), ""
		}
	}
	states := States(append(slices.Clone(releases), []Revision{retired}), append([]string{retired.Release}, planes...))
	first, last := len(states), len(states)
	for i, s := range states {
		if slices.ContainsFunc(planes, func(plane string) bool { return s.Releases[plane].Number > 0 }) {
			first = min(first, i)
		}
		if s.Last().Job == job {
			last = i
		}
	}
	if last < len(states) {
		states = slices.Concat(states[:min(first, last)], states[last:])
	}
	for i := range states {
		states[i].Number = i + 1
	}
	return states
}

// Choose returns the state with a number or, for 0, the last good one before the present.
// After a rollback that is the rollback's own target, so that repeating the command finishes it and does not undo it.
func Choose(states []State, number int) (State, error) {
	if number != 0 {
		switch {
		case number < 0 || number > len(states):
			return State{}, fmt.Errorf("there is no state %d; the history has %s", number, prose.Count(len(states),
				"state"))
		case states[number-1].Failed():
			return State{}, fmt.Errorf("state %d has a revision that failed or never ended; choose another", number)
		}
		return states[number-1], nil
	}
	if len(states) == 0 {
		return State{}, ErrNoEarlierState
	}
	present := states[len(states)-1]
	target := present.returnsTo()
	for _, s := range slices.Backward(states[:len(states)-1]) {
		if s.ID == target || target == "" && !s.Failed() {
			return s, nil
		}
	}
	if target != "" {
		// Helm has dropped that state's records, so the nearest thing to it is the rollback itself.
		return Choose(states, present.Number)
	}
	return State{}, ErrNoEarlierState
}

// ErrNoEarlierState says that there is nothing to go back to.
var ErrNoEarlierState = errors.New("the releases' records hold no earlier state. A release that has been " +
	"uninstalled takes its states along; upgrade to the version that you want instead")

// Describe says what a state changed.
func (s State) Describe(states []State) string {
	var releases []string
	for _, r := range s.Changed {
		if _, name, _ := strings.Cut(r.Release, "/"); !slices.Contains(releases, name) {
			releases = append(releases, name)
		}
	}
	last, verb := s.Last(), "changed "
	target := slices.IndexFunc(states, func(other State) bool { return other.ID == s.returnsTo() })
	switch {
	case target >= 0:
		return fmt.Sprintf("rolled back to %d", states[target].Number)
	case strings.HasPrefix(last.Description, "Rollback"):
		verb = "rolled back "
	case !slices.ContainsFunc(s.Changed, func(r Revision) bool { return r.Number > 1 }):
		verb = "installed "
	case s.newVersions:
		verb = "upgraded "
	}
	return verb + prose.Some(releases, 3)
}
