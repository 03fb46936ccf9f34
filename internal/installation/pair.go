package installation

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/internal/prose"
)

// Change is some clusters of one environment, in two versions of a file. Old is nil if it is new, and Next if it has
// gone.
type Change struct {
	Name      string
	Old, Next *File
	// Differences are those that no manifest shows.
	Differences []string
}

// Pair sets each environment of a file beside what an earlier version of the file gave its clusters.
func Pair(old, next *File) (changes []Change) {
	switch {
	case len(old.Environments)+len(next.Environments) == 0:
		changes = []Change{{Old: old, Next: next}}
	case len(next.Environments) == 0:
		for _, e := range old.Environments {
			changes = append(changes, Change{
				e.Environment, e.File, next,
				[]string{"The file no longer has environments."},
			})
		}
	default:
		changes = pairEnvironments(old, next)
	}
	for i, c := range changes {
		if c.Next != nil && old.Canary != next.Canary {
			strategy := map[bool]string{true: byCanary, false: inPlace}
			changes[i].Differences = append(changes[i].Differences,
				fmt.Sprintf("The strategy is %s, and would be %s.", strategy[old.Canary], strategy[next.Canary]))
		}
	}
	return changes
}

func pairEnvironments(old, next *File) (changes []Change) {
	staying := func(f, other *File) []string {
		return slices.DeleteFunc(f.EnvironmentNames(), func(name string) bool {
			return !slices.Contains(other.EnvironmentNames(), name)
		})
	}
	was, now := staying(old, next), staying(next, old)
	for _, e := range next.Environments {
		c := Change{Name: e.Environment, Next: e.File}
		differs := func(format string, args ...any) {
			c.Differences = append(c.Differences, fmt.Sprintf(format, args...))
		}
		at := slices.Index(old.EnvironmentNames(), c.Name)
		if at < 0 {
			differs("The environment is new, for %s.", prose.Some(e.Contexts, 10))
			// It may only have been renamed, or split off.
			at = slices.IndexFunc(old.Environments, func(earlier Environment) bool {
				return slices.ContainsFunc(e.Contexts, earlier.Claims) ||
					slices.ContainsFunc(earlier.Contexts, e.Claims)
			})
		} else if earlier := old.Environments[at].Contexts; !slices.Equal(slices.Sorted(slices.Values(earlier)),
			slices.Sorted(slices.Values(e.Contexts))) {
			differs("Its contexts are %s, and would be %s.", prose.Some(earlier, 10), prose.Some(e.Contexts, 10))
		}
		if slices.Index(was, c.Name) != slices.Index(now, c.Name) {
			differs("The order of the environments would be %s.", prose.Some(next.EnvironmentNames(), 10))
		}
		if at >= 0 {
			c.Old = old.Environments[at].File
		} else if len(old.Environments) == 0 {
			c.Old = old
		}
		changes = append(append(changes, c), arrivals(old, at, e)...)
	}
	for _, e := range old.Environments {
		if !slices.Contains(now, e.Environment) {
			changes = append(changes, Change{
				Name: e.Environment, Old: e.File,
				Differences: []string{"The environment is gone from the file. Its clusters stay as they are."},
			})
		}
	}
	return changes
}

// arrivals returns what the clusters go through that an environment takes from others than its own earlier form, which
// has some index in the old file.
func arrivals(old *File, own int, e Environment) (changes []Change) {
	for i, earlier := range old.Environments {
		moved := slices.DeleteFunc(slices.Concat(e.Contexts, earlier.Contexts), func(context string) bool {
			return !e.Claims(context) || !earlier.Claims(context) || own >= 0 && old.Environments[own].Claims(context)
		})
		if moved = slices.Compact(slices.Sorted(slices.Values(moved))); i != own && len(moved) > 0 {
			changes = append(changes, Change{e.Environment, earlier.File, e.File, []string{
				fmt.Sprintf("It takes %s from environment %s.", prose.Some(moved, 10), earlier.Environment),
			}})
		}
	}
	return changes
}
