package ops

import (
	"context"
	"time"

	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
)

// Template renders an installation file without a cluster.
func Template(
	ctx context.Context, path, source, kubernetesVersion string, profileFiles []string, timeout time.Duration,
) (*deploy.Printed, error) {
	_, profiles, err := mesh.Read(profileFiles)
	if err != nil {
		return nil, input.Bad(err)
	}
	file, err := installation.Read(path, profiles)
	if err != nil {
		return nil, err
	}
	profile, err := (&observe.Observer{Profiles: profiles}).Profile(file.Mesh)
	if err != nil {
		return nil, err
	}
	inputs := deploy.FromFile(file, source)
	return inputs.Print(ctx, profile, kubernetesVersion, timeout)
}
