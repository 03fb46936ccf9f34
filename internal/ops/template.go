package ops

import (
	"context"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/deploy"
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

// Template renders an installation file. Only its images can be had for several environments at once.
func (o Offline) Template(ctx context.Context, choice FileChoice, onlyImages bool) (*deploy.Printed, error) {
	observer, whole, err := o.read(choice.Path)
	if err != nil {
		return nil, err
	}
	profile, _ := observer.Profile(whole.Mesh)
	files, err := whole.Named(choice.Environment)
	if len(files) > 1 && !onlyImages {
		return nil, input.Badf("pick one of the file's environments with --environment: %s",
			prose.Some(whole.EnvironmentNames(), 10))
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
