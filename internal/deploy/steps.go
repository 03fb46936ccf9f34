package deploy

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/model"
)

// repositoryFor returns where a mesh publishes the charts of a version, which may be empty.
func repositoryFor(profile *model.Profile, version string) (string, error) {
	for _, repository := range profile.Repositories {
		if repository.Versions == "" || version != "" && repository.Versions.Matches(version) {
			return repository.URL, nil
		}
	}
	return "", fmt.Errorf("the profile of %s names no repository; use --charts", profile.Name)
}

// Offers lists the versions of a mesh that a source has or, without one, the vendor's repository for some version.
func Offers(
	ctx context.Context, profile *model.Profile, location, version string, timeout time.Duration,
) ([]helm.Offer, error) {
	return download(ctx, timeout, func() (offers []helm.Offer, err error) {
		if location == "" {
			if location, err = repositoryFor(profile, version); err != nil {
				return nil, err
			}
		}
		source, err := helm.OpenSource(location)
		if err != nil {
			return nil, err
		}
		return source.Offers(profile.ControlPlane().Chart)
	})
}

// Version is the one that was asked for, or "".
func (in *Inputs) Version() string { return in.version }

// Destination returns the version that was asked for as the mesh spells it, and all that are on offer.
func (in *Inputs) Destination(
	ctx context.Context, profile *model.Profile, timeout time.Duration,
) (version string, offered []string, err error) {
	offers, err := Offers(ctx, profile, in.source, in.version, timeout)
	if err != nil {
		return "", nil, badUnlessUnreachable(ctx, err)
	}
	for _, offer := range offers {
		offered = append(offered, offer.Version)
		for _, spelling := range spellings(profile.Versions, in.version) {
			if spelling == offer.Version || spelling == offer.Chart {
				version = cmp.Or(version, offer.Version)
			}
		}
	}
	if version == "" {
		return "", nil, input.Badf("the charts have no version %s of %s", in.version, profile.Name)
	}
	return version, offered, nil
}

// At returns the inputs for a version on the way, or at its end. Only that one has the charts that were chosen singly.
func (in *Inputs) At(version string, last bool) *Inputs {
	step := &Inputs{Values: in.Values, File: in.File, source: in.source, version: version}
	if last {
		step.chartVersions = in.chartVersions
	} else if in.File != nil {
		step.File = in.File.OnTheWay(version)
	}
	return step
}
