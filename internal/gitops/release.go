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
	// RenderedAs, unless empty, is the name that the chart is shown, which several releases of an Application share.
	RenderedAs string
	// UsesInput is set if something that it refers to was taken from the files.
	UsesInput bool
	// FromGit is set for a folder of a repository, which may hold a chart or anything else.
	FromGit bool
	// EarlierOverlay is that of the same object in the cluster.
	Overlay, EarlierOverlay helm.Overlay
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

// variables are what is substituted on the way to a controller: by Flux after kustomize, or by Argo CD or its plugins.
var variables = map[controllers.Controller]*regexp.Regexp{
	controllers.Flux:   regexp.MustCompile(`\$+\{[A-Za-z_]\w*([:=/#%^,-][^}]*)?\}`),
	controllers.ArgoCD: regexp.MustCompile(`\$\{?ARGOCD_\w+|<path:[^>#]+#[^>]+>`),
}

var variableName = regexp.MustCompile(`<path:[^>]+>|\w+`)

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

// noteVariables finds those that have yet to be substituted in some content of an object. One that the cluster's own
// copy has too is plain text, such as a line of a script.
func (r *Release) noteVariables(content helm.Values, live ...*unstructured.Unstructured) {
	find := func(tree helm.Values) (found []string) {
		secrecy.Rewrite(tree, secrecy.Place{}, func(_ secrecy.Place, value any) any {
			text, _ := value.(string)
			found = append(found, variables[r.Controller].FindAllString(text, -1)...)
			return value
		})
		return found
	}
	var plain, names []string
	for _, o := range live {
		if o != nil {
			plain = append(plain, find(o.Object)...)
		}
	}
	for _, variable := range find(content) {
		if !slices.Contains(plain, variable) && !strings.HasPrefix(variable, "$$") {
			// Its default can be a secret.
			names = append(names, variableName.FindString(variable))
		}
	}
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
	if c != nil && c.GenericChart && c.Chart != profile.Name && r.FromGit && !r.IsVendors(profile) {
		// Any repository has a folder "base".
		return nil
	}
	if c == nil || !c.GenericChart || c.Chart == profile.Name || r.SourceNames(profile) ||
		slices.ContainsFunc(others, func(other *Release) bool {
			return cmp.Or(other.Source, other.Origin) == cmp.Or(r.Source, r.Origin) && named(other) != nil &&
				!named(other).GenericChart
		}) {
		return c
	}
	return nil
}

// IsVendors reports whether a folder in git is one of the mesh's own repository.
func (r *Release) IsVendors(profile *model.Profile) bool {
	return profile.Source != "" && strings.Contains(r.Origin, profile.Source)
}

// SourceNames reports whether the release's source is named after a mesh.
func (r *Release) SourceNames(profile *model.Profile) bool {
	return strings.Contains(strings.ToLower(r.Source+" "+r.Origin), profile.Name)
}

// SharesObject reports whether two releases are of the same object, perhaps at different times.
func (r *Release) SharesObject(other *Release) bool { return r.Object.Key() == other.Object.Key() }
