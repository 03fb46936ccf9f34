package gitops

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/controllers"
	"github.com/meshctl/meshctl/model"
)

const (
	inCluster = "https://kubernetes.default.svc"
	syncWave  = "argocd.argoproj.io/sync-wave"
)

type argoHelm struct {
	ReleaseName  string           `json:"releaseName,omitempty"`
	Namespace    string           `json:"namespace,omitempty"`
	ValueFiles   []string         `json:"valueFiles,omitempty"`
	Values       string           `json:"values,omitempty"`
	ValuesObject helm.ExactValues `json:"valuesObject,omitempty"`
	Parameters   []struct {
		Name, Value string
		ForceString bool
	} `json:"parameters,omitempty"`
	FileParameters          []struct{ Name, Path string } `json:"fileParameters,omitempty"`
	IgnoreMissingValueFiles bool                          `json:"ignoreMissingValueFiles,omitempty"`
	SkipCRDs                bool                          `json:"skipCrds,omitempty"`
}

type argoSource struct {
	RepoURL        string   `json:"repoURL"`
	Chart          string   `json:"chart,omitempty"`
	Path           string   `json:"path,omitempty"`
	TargetRevision string   `json:"targetRevision"`
	Helm           argoHelm `json:"helm"`
}

type argoSources struct {
	Source  *argoSource  `json:"source,omitempty"`
	Sources []argoSource `json:"sources,omitempty"`
}

// all goes by Argo CD, which ignores the single source if there is a list.
func (s argoSources) all() []argoSource {
	if len(s.Sources) == 0 && s.Source != nil {
		return []argoSource{*s.Source}
	}
	return s.Sources
}

type ignoredDifference struct {
	Group             string   `json:"group,omitempty"`
	Kind              string   `json:"kind"`
	Name              string   `json:"name,omitempty"`
	JQPathExpressions []string `json:"jqPathExpressions,omitempty"`
}

type applicationSpec struct {
	argoSources
	Project     string `json:"project"`
	Destination struct {
		Server    string `json:"server,omitempty"`
		Name      string `json:"name,omitempty"`
		Namespace string `json:"namespace"`
	} `json:"destination"`
	SyncPolicy struct {
		Automated *struct {
			Prune   bool
			Enabled *bool
		} `json:"automated,omitempty"`
		SyncOptions []string `json:"syncOptions"`
	} `json:"syncPolicy"`
	IgnoreDifferences []ignoredDifference `json:"ignoreDifferences,omitempty"`
}

type application struct {
	Spec   applicationSpec
	Status struct {
		History []struct {
			argoSources
			Revision  string
			Revisions []string
		}
	}
}

// synced returns the sources of the last sync, with the versions that it chose, or else those of the spec.
func (a application) synced() []argoSource {
	if len(a.Status.History) == 0 {
		return a.Spec.all()
	}
	last := a.Status.History[len(a.Status.History)-1]
	sources := last.all()
	for i, revision := range append(last.Revisions, last.Revision) {
		if i < len(sources) && sources[i].Chart != "" {
			sources[i].TargetRevision = cmp.Or(revision, sources[i].TargetRevision)
		}
	}
	return sources
}

func (r Resolver) application(ref model.Ref, o *unstructured.Unstructured) (releases []*Release) {
	app, err := decode[application](o)
	spec, sources := app.Spec, app.Spec.all()
	if r.Synced {
		sources = app.synced()
	}
	automated := spec.SyncPolicy.Automated
	declared := controllers.Declaration{
		Object: ref, Controller: controllers.ArgoCD,
		Prunes: automated != nil && automated.Prune && ptr.Deref(automated.Enabled, true),
	}
	to := cmp.Or(spec.Destination.Name, spec.Destination.Server)
	if !model.Pattern("in-cluster|" + inCluster + "*").Matches(to) {
		declared.Destination = helm.Redacted(to)
	}
	declared.Wave, _ = strconv.Atoi(o.GetAnnotations()[syncWave])
	for _, ignored := range spec.IgnoreDifferences {
		if slices.Contains(spec.SyncPolicy.SyncOptions, "RespectIgnoreDifferences=true") {
			declared.Ignored = append(declared.Ignored, model.Match{
				Kind: model.Pattern(ignored.Kind + "|" + ignored.Kind + ".*"), Name: model.Pattern(ignored.Name),
			})
		}
	}
	for _, source := range sources {
		if source.Chart == "" && source.Path == "" && !strings.HasPrefix(source.RepoURL, "oci://") {
			continue
		}
		release := &Release{Declaration: declared}
		release.Name, release.Namespace = cmp.Or(source.Helm.ReleaseName, ref.Name),
			cmp.Or(source.Helm.Namespace, spec.Destination.Namespace)
		applies := !source.Helm.SkipCRDs
		release.CreatesCRDs, release.AddsCRDs, release.ReplacesCRDs = applies, applies, applies
		if err != nil {
			release.lacks("%v", err)
		} else if release.Namespace == "" {
			release.lacks("its destination names no namespace")
		}
		argoChart(release, source)
		r.argoValues(release, source.Helm)
		releases = append(releases, release)
	}
	for _, release := range releases {
		if slices.ContainsFunc(releases, func(other *Release) bool {
			return other.Chart != release.Chart && cmp.Or(other.RenderedAs, other.Name) == release.Name
		}) {
			release.RenderedAs, release.Name = release.Name, release.Name+"-"+release.Chart
		}
	}
	return releases
}

func argoChart(release *Release, source argoSource) {
	release.Chart, release.Version, release.Source = source.Chart, source.TargetRevision, source.RepoURL
	switch {
	case source.Chart == "" && strings.HasPrefix(source.RepoURL, "oci://"):
		release.Source, release.Chart = path.Split(strings.TrimSuffix(source.RepoURL, "/"))
	case source.Chart == "":
		release.Chart, release.Source, release.Origin = path.Base(source.Path), "", source.RepoURL+" "+source.Path
		release.Unreachable, release.FromGit = "its manifests come from the folder "+source.Path+" in git", true
	case !strings.Contains(source.RepoURL, "://"):
		release.Source = "oci://" + source.RepoURL
	}
}

// bareComma is one that Argo CD escapes before it passes a parameter to Helm.
var bareComma = regexp.MustCompile(`\\?,`)

// argoValues lays the files, then the inline values, and then the parameters.
func (r Resolver) argoValues(release *Release, given argoHelm) {
	for _, name := range given.ValueFiles {
		if !strings.HasPrefix(name, "$") && !strings.Contains(name, "://") {
			release.mergeChartFile(name, given.IgnoreMissingValueFiles)
		} else if text, err := r.repositoryFile(name); err == nil {
			release.mergeText(name, text)
		} else if !given.IgnoreMissingValueFiles || !errors.Is(err, os.ErrNotExist) {
			release.lacks("%v", err)
		} else {
			release.Assumed = append(release.Assumed, "the optional file "+name+" does not exist")
		}
	}
	if given.ValuesObject != nil {
		release.merge(given.ValuesObject)
		release.noteVariables(given.ValuesObject)
	} else {
		release.mergeText("values", given.Values)
		release.noteVariables(helm.Values{"": given.Values})
	}
	for _, p := range given.Parameters {
		value, set := p.Value, helm.Set
		if p.ForceString {
			set = helm.SetString
		}
		if !strings.HasPrefix(value, "{") || !strings.HasSuffix(value, "}") {
			value = bareComma.ReplaceAllLiteralString(value, `\,`)
		}
		release.noteVariables(helm.Values{"": value})
		release.set(func(values helm.Values) error { return set(values, p.Name+"="+value) })
	}
	for _, p := range given.FileParameters {
		text, err := r.repositoryFile(p.Path)
		if err != nil {
			release.lacks("%v", err)
		}
		release.set(func(values helm.Values) error { return helm.SetText(values, p.Name, text) })
	}
}

// repositoryFile reads "$ref/path" from the checkout that the input lies in. It reads nothing outside that.
func (r Resolver) repositoryFile(name string) (string, error) {
	_, within, _ := strings.Cut(name, "/")
	if !strings.HasPrefix(name, "$") || !filepath.IsLocal(within) || strings.ContainsAny(within, "*?[$") {
		return "", fmt.Errorf("the file %s is no plain path in a repository", helm.Redacted(name))
	} else if len(r.Roots) == 0 {
		return "", fmt.Errorf("the file %s lies in git", name)
	}
	for _, root := range r.Roots {
		file, err := os.OpenInRoot(root, within)
		if err != nil {
			continue
		}
		text, err := files.Text(file, helm.MaxValuesFile)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		return string(text), nil
	}
	return "", fmt.Errorf("%s, in this checkout: %w", name, os.ErrNotExist)
}
