package installation

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Environment is some clusters, and the file as it is for them.
type Environment struct {
	// Contexts are names, in which * stands for any text.
	Contexts []string
	*File
}

const longestName = 63

var environmentName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (r reader) environments(base File, listed []writtenEnvironment) (all []Environment, err error) {
	if len(listed) > maxItems {
		return nil, r.Mistake("environments", fmt.Sprintf("more than %d", maxItems))
	} else if r.Line("environments") > 0 && len(listed) == 0 {
		// Read as no environments, an emptied list would let the file go to any cluster.
		return nil, r.Mistake("environments", "lists none; remove the field if the file is for any cluster")
	}
	for i, w := range listed {
		at := fmt.Sprintf("environments[%d].", i)
		switch {
		case !environmentName.MatchString(w.Name) || len(w.Name) > longestName:
			return nil, r.Mistake(at+"name", "needs at most 63 letters, digits, dots, hyphens and underscores")
		case slices.ContainsFunc(all, func(e Environment) bool { return e.Environment == w.Name }):
			return nil, r.Mistake(at+"name", "there are two environments "+w.Name)
		case len(w.Contexts) == 0 || slices.Contains(w.Contexts, ""):
			return nil, r.Mistake(at+"contexts", "list the contexts of its clusters, in which * stands for any text")
		}
		base.Environment, base.Turn = w.Name, i
		file, err := r.layer(at, base, w)
		if err != nil {
			return nil, err
		}
		all = append(all, Environment{Contexts: w.Contexts, File: file})
	}
	return all, nil
}

// Claims reports whether a context is one of the environment's.
func (e Environment) Claims(context string) bool {
	return slices.ContainsFunc(e.Contexts, func(pattern string) bool { return MatchesContext(pattern, context) })
}

// MatchesContext lets * stand for any text, slashes too, which EKS puts into its contexts' names.
func MatchesContext(pattern, context string) bool {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	matches, _ := regexp.MatchString("^"+strings.ReplaceAll(quoted, `\*`, ".*")+"$", context)
	return matches
}

// Named returns the file of one environment or, for "", those of all. A file without environments stands for itself.
func (f *File) Named(name string) (files []*File, err error) {
	if len(f.Environments) == 0 && name == "" {
		return []*File{f}, nil
	} else if len(f.Environments) == 0 {
		return nil, input.Badf("--environment: the file has no environments")
	}
	for _, e := range f.Environments {
		if name == "" || e.Environment == name {
			files = append(files, e.File)
		}
	}
	if len(files) == 0 {
		return nil, input.Badf("--environment: %s", prose.Unknown("environment", name, f.EnvironmentNames()))
	}
	return files, nil
}

// EnvironmentNames lists them in their order.
func (f *File) EnvironmentNames() (names []string) {
	for _, e := range f.Environments {
		names = append(names, e.Environment)
	}
	return names
}

// For returns the file as it is for a context, and a blocker if that is not certain to be the file for it.
// name, unless empty, picks the environment.
func (f *File) For(context, name string) (*File, *model.Finding, error) {
	files, err := f.Named(name)
	if err != nil || len(f.Environments) == 0 {
		return f, nil, err
	}
	var claiming []string
	chosen := files[0]
	for _, e := range f.Environments {
		if !e.Claims(context) {
			continue
		}
		if claiming = append(claiming, e.Environment); name == "" {
			chosen = e.File
		}
	}
	blocker := model.Finding{Code: model.WrongCluster, Severity: model.Blocker}
	switch owners := prose.Some(claiming, 5); {
	case slices.Contains(claiming, name), name == "" && len(claiming) == 1:
		return chosen, nil, nil
	case name != "":
		blocker.Message = fmt.Sprintf("Context %s is not one of environment %s, but of %s.", context, name,
			cmp.Or(owners, "none"))
		own := prose.Some(f.Environments[chosen.Turn].Contexts, 5)
		blocker = blocker.Advised("Choose one of its own: " + own + ".").
			Offering(model.Allow(model.WrongCluster, "treat this cluster as "+name+" regardless"))
	case len(claiming) == 0:
		blocker.Message = fmt.Sprintf("Context %s is in none of the file's environments: %s.", context,
			prose.Some(f.EnvironmentNames(), 10))
		blocker = blocker.Advised("Add it to the contexts of one, or leave this cluster out.")
	default:
		blocker.Message = fmt.Sprintf("Context %s is in several of the file's environments: %s.", context, owners)
		blocker = blocker.Advised("Narrow their contexts, or pick one with --environment.")
	}
	return chosen, &blocker, nil
}

// Contested blocks on the contexts of an environment that another claims too, as far as their patterns show.
func (f *File) Contested(name string) (findings model.Findings) {
	for _, e := range f.Environments {
		for _, context := range e.Contexts {
			if _, stray, _ := f.For(context, ""); e.Environment == name && stray != nil {
				findings = append(findings, *stray)
			}
		}
	}
	return findings
}
