package ops

import (
	"context"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
)

// Offline is what rendering an installation file takes in place of a cluster.
type Offline struct {
	KubernetesVersion string
	ProfileFiles      []string
	Timeout           time.Duration
}

func (o Offline) read(path string) (*observe.Observer, *installation.File, error) {
	_, profiles, err := mesh.Read(o.ProfileFiles)
	if err != nil {
		return nil, nil, input.Bad(err)
	}
	file, err := installation.Read(path, profiles)
	return &observe.Observer{Profiles: profiles}, file, err
}

// Convert writes an installation file as a controller's objects.
func (o Offline) Convert(
	ctx context.Context, choice FileChoice, format gitops.Format,
) (text string, notes []string, err error) {
	observer, whole, err := o.read(choice.Path)
	if err != nil {
		return "", nil, err
	}
	files, err := whole.Named(choice.Environment)
	if err != nil {
		return "", nil, err
	} else if len(files) > 1 {
		return "", nil, pickEnvironment(whole)
	}
	profile, _ := observer.Profile(whole.Mesh)
	inputs := deploy.FromFile(files[0], choice.Source)
	described, err := inputs.Describe(ctx, profile, o.KubernetesVersion, o.Timeout)
	if err != nil {
		return "", nil, err
	}
	if text, notes, err = format.Write(described); whole.Canary {
		notes = append(notes, "The file's strategy is a canary, and a controller upgrades in place.")
	}
	return text, notes, input.Bad(err)
}

func pickEnvironment(file *installation.File) error {
	return input.Badf("pick one of the file's environments with --environment: %s",
		prose.Some(file.EnvironmentNames(), 10))
}

// Template renders an installation file. Only its images can be had for several environments at once.
func (o Offline) Template(ctx context.Context, choice FileChoice, onlyImages bool) (*deploy.Printed, error) {
	observer, whole, err := o.read(choice.Path)
	if err != nil {
		return nil, err
	}
	profile, _ := observer.Profile(whole.Mesh)
	files, err := whole.Named(choice.Environment)
	if len(files) > 1 && !onlyImages {
		return nil, pickEnvironment(whole)
	}
	all := &deploy.Printed{}
	for _, file := range files {
		inputs := deploy.FromFile(file, choice.Source)
		printed, err := inputs.Print(ctx, profile, o.KubernetesVersion, o.Timeout)
		if err != nil {
			return nil, err
		}
		all.Manifests, all.Images = printed.Manifests, append(all.Images, printed.Images...)
		all.Findings, all.Notes = append(all.Findings, printed.Findings...), append(all.Notes, printed.Notes...)
	}
	all.Images = slices.Compact(slices.Sorted(slices.Values(all.Images)))
	return all, err
}
