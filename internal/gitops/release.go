// Package gitops reads and writes the objects by which Flux and Argo CD deploy charts.
package gitops

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/controllers"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

// Release is one chart that a controller is told to deploy.
type Release struct {
	controllers.Declaration
	// Chart is its name, and Version a version or a range. Source is its repository, unless Unreachable says why that
	// is no place to fetch it from. Origin is whatever the object calls that place.
	Chart, Version, Source, Unreachable, Origin string
	// FromGit is set for a folder of a repository, which may hold a chart or anything else.
	FromGit bool
	Overlay helm.Overlay
	// layers give the values, in their order.
	layers []layer
	// Secrets are the texts among them that come from Secrets.
	Secrets []string
	// Unresolved says what is not known, and would change the result. Assumed says what was taken for granted.
	Unresolved, Assumed []string
}

// layer changes the values. Some are files of the chart.
type layer func(helm.Values, *helm.Chart) (helm.Values, error)

// Path is "namespace/name" of the release.
func (r *Release) Path() string { return r.Namespace + "/" + r.Name }

func (r *Release) lacks(format string, args ...any) {
	r.Unresolved = append(r.Unresolved, fmt.Sprintf(format, args...))
}

func (r *Release) merge(values helm.Values) {
	r.layers = append(r.layers, func(below helm.Values, _ *helm.Chart) (helm.Values, error) {
		return helm.Merge(below, values), nil
	})
}

// mergeText adds the text of a values file.
func (r *Release) mergeText(name, text string) {
	values, err := helm.ParseValues(text)
	if err != nil {
		r.lacks("%s: %v", name, err)
	}
	r.merge(values)
}

// mergeChartFile adds a values file that the chart itself holds.
func (r *Release) mergeChartFile(name string, optional bool) {
	r.layers = append(r.layers, func(below helm.Values, chart *helm.Chart) (helm.Values, error) {
		text, found := chart.File(name)
		if !found && !optional {
			return nil, fmt.Errorf("the chart has no file %s", name)
		}
		values, err := helm.ParseValues(text)
		return helm.Merge(below, values), err
	})
}

func (r *Release) set(set func(helm.Values) error) {
	r.layers = append(r.layers, func(below helm.Values, _ *helm.Chart) (helm.Values, error) {
		values := (&unstructured.Unstructured{Object: below}).DeepCopy().Object
		return values, set(values)
	})
}

// variable is what Flux substitutes after kustomize, and what Argo CD or its secret plugins do.
var variable = regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*(:?[=-][^}]*)?\}|\$\{?ARGOCD_[A-Z_]+|<path:[^>#]+#[^>]+>`)

// Values returns all that the controller gives the chart.
func (r *Release) Values(chart *helm.Chart) (values helm.Values, err error) {
	values = helm.Values{}
	for _, next := range r.layers {
		if values, err = next(values, chart); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// noteVariables finds those that have yet to be substituted in some content of an object.
func (r *Release) noteVariables(content helm.Values) {
	var names []string
	secrecy.Rewrite(content, secrecy.Place{}, func(_ secrecy.Place, value any) any {
		text, _ := value.(string)
		for _, name := range variable.FindAllString(text, -1) {
			// A default can be a secret.
			name, _, _ = strings.Cut(strings.Trim(name, "${}"), ":")
			name, _, _ = strings.Cut(name, "=")
			names = append(names, name)
		}
		return value
	})
	if len(names) > 0 {
		r.lacks("it has variables that are yet to be substituted: %s",
			prose.Some(slices.Compact(slices.Sorted(slices.Values(names))), 5))
	}
}

// ComponentIn returns the component of a mesh that the release is of, or nil. A name such as "gateway" says nothing by
// itself, so it counts only from a source that is named after the mesh, or that a plainer one of others has too.
func (r *Release) ComponentIn(profile *model.Profile, others []*Release) *model.Component {
	named := func(r *Release) *model.Component {
		at := slices.IndexFunc(profile.Components, func(c model.Component) bool { return c.Chart == r.Chart })
		if at < 0 {
			return nil
		}
		return &profile.Components[at]
	}
	c := named(r)
	if c == nil || !c.GenericChart || strings.Contains(strings.ToLower(r.Source+" "+r.Origin), profile.Name) ||
		slices.ContainsFunc(others, func(other *Release) bool {
			return cmp.Or(other.Source, other.Origin) == cmp.Or(r.Source, r.Origin) && named(other) != nil &&
				!named(other).GenericChart
		}) {
		return c
	}
	return nil
}
