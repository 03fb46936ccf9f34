package sketch

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// Rendered returns an installed release as its own chart would render it, with nothing changed.
func Rendered(s *model.Snapshot, profile *model.Profile, r *model.Release) model.Rendering {
	rendering := model.Rendering{
		Namespace: r.Namespace, Release: r.Name, Existing: r, ChartVersion: r.ChartVersion, AppVersion: r.AppVersion,
	}
	for i, c := range profile.Components {
		if c.Chart == r.Chart {
			rendering.Component = &profile.Components[i]
		}
	}
	for _, declared := range r.Objects {
		rendering.Stored = append(rendering.Stored, declared.Ref)
		if live := s.Get(declared.Key()); live != nil {
			rendering.Objects = append(rendering.Objects, model.Rendered{Object: new(*live)})
		}
	}
	return rendering
}

// Drop takes objects out of a rendering, as a newer chart would.
func Drop(r *model.Rendering, pattern model.Pattern) {
	r.Objects = slices.DeleteFunc(r.Objects, func(o model.Rendered) bool {
		if pattern.Matches(o.String()) {
			r.Dropped = append(r.Dropped, o.Ref)
		}
		return pattern.Matches(o.String())
	})
}
