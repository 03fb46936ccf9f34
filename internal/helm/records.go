// Package helm is the only user of the Helm SDK: release records, charts, rendering, and Helm's actions.
package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/model"
)

const (
	// maxRecord is the limit on a release record after decompression.
	maxRecord = 64 * files.MiB
	recordKey = "release"
)

// record is the part of a stored revision that meshctl reads. Helm 3 and 4 write the same fields.
type record struct {
	Version   int           `json:"version"`
	Namespace string        `json:"namespace"`
	Info      *release.Info `json:"info"`
	Chart     struct {
		Metadata *chart.Metadata `json:"metadata"`
		Files    []File          `json:"files"`
		Values   Values          `json:"values"`
	} `json:"chart"`
	RawConfig   json.RawMessage `json:"config"`
	Config      Values          `json:"-"`
	Manifest    string          `json:"manifest"`
	Hooks       []*release.Hook `json:"hooks"`
	ApplyMethod string          `json:"apply_method"`

	source *model.Object
	// packed is the record as stored, from which the chart's templates can be read when they are needed.
	packed []byte
	// configChanged is set by an edit. Other values are left as they were written.
	configChanged bool
}

// Records holds the private side of the releases in a snapshot: values and manifests, which can contain keys.
type Records struct {
	// live holds each release's revisions whose objects can be in the cluster, newest first.
	live map[*model.Release][]*record
	// pretended stand for the live objects where there is no cluster.
	pretended manifest
	// secrets are the texts that are known from elsewhere to be secret.
	secrets []string
}

// isRecord reports whether an object stores a revision of a Helm release.
func isRecord(kind, name string, labels map[string]string) bool {
	return (kind == "Secret" || kind == "ConfigMap") && labels["owner"] == "helm" &&
		strings.HasPrefix(name, "sh.helm.release.v1.")
}

// IsRecord is the same for a full object.
func IsRecord(o *unstructured.Unstructured) bool {
	return isRecord(o.GetKind(), o.GetName(), o.GetLabels())
}

// ReadReleases fills in the snapshot's releases, from Secrets and ConfigMaps alike.
// It fetches only the revisions that matter.
// keep says which releases' values and manifests are needed later.
func ReadReleases(
	ctx context.Context, c *cluster.Client, s *model.Snapshot, keep func(*model.Release) bool,
) (*Records, error) {
	byPath := map[string]*model.Release{}
	var releases []*model.Release
	for _, o := range s.OfType(model.TypeSecret, model.TypeConfigMap) {
		if !isRecord(o.Kind, o.Name, o.Labels) {
			continue
		}
		r := &model.Release{Namespace: o.Namespace, Name: o.Labels["name"]}
		if byPath[r.Path()] == nil {
			byPath[r.Path()] = r
			releases = append(releases, r)
		}
		byPath[r.Path()].Records = append(byPath[r.Path()].Records, o)
	}
	live, wanted := make([][]*record, len(releases)), namesIn(s)
	var group errgroup.Group
	group.SetLimit(cluster.Parallel / 2)
	for i, r := range releases {
		group.Go(func() (err error) {
			slices.SortFunc(r.Records, func(a, b *model.Object) int {
				return model.RevisionOf(a) - model.RevisionOf(b)
			})
			if live[i], err = readRelease(ctx, c, s, r, wanted); len(live[i]) > 0 && !keep(r) {
				live[i] = []*record{{Hooks: live[i][0].Hooks}}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	records := &Records{live: map[*model.Release][]*record{}}
	s.Releases = nil
	for i, r := range releases {
		if len(live[i]) > 0 || r.Unreadable != "" {
			records.live[r] = live[i]
			s.Releases = append(s.Releases, r)
		}
	}
	slices.SortFunc(s.Releases, func(a, b *model.Release) int { return cmp.Compare(a.Path(), b.Path()) })
	return records, nil
}

// liveRevisions returns, newest first, the revisions whose objects can be in the cluster:
// after a failed upgrade, those of the last good revision are there too.
func liveRevisions(r *model.Release) []*model.Object {
	var live []*model.Object
	for i, o := range slices.Backward(r.Records) {
		status := o.Labels["status"]
		if i < len(r.Records)-1 && (status == "superseded" || status == "uninstalled") {
			continue
		}
		live = append(live, o)
		if status == "deployed" {
			r.DeployedRevision = model.RevisionOf(o)
		}
		if status == "deployed" || status == "uninstalled" {
			break
		}
	}
	return live
}

func readRelease(
	ctx context.Context, c *cluster.Client, s *model.Snapshot, r *model.Release, wanted clusterNames,
) (live []*record, err error) {
	last := r.Records[len(r.Records)-1]
	r.Revision = model.RevisionOf(last)
	r.Status = last.Labels["status"]
	for _, o := range liveRevisions(r) {
		data, err := c.Data(ctx, o.Key())
		switch {
		case apierrors.IsNotFound(err):
			continue
		case apierrors.IsForbidden(err):
			r.Unreadable = "these credentials may not get " + o.String()
			return nil, nil
		case err != nil:
			return nil, fmt.Errorf("read %s: %w", o.Ref, err)
		}
		stored, err := decode(data[recordKey])
		if err == nil {
			err = stored.describe(s, r, len(live) == 0, wanted)
		}
		if err != nil {
			r.Unreadable = o.Name + " " + err.Error()
			return nil, nil //nolint:nilerr // An unreadable record is a finding, and must not hide the other releases.
		}
		if model.RevisionOf(o) == r.DeployedRevision {
			r.DeployedVersion = stored.Chart.Metadata.AppVersion
			r.DeployedChart = withoutBuild(stored.Chart.Metadata.Version)
		}
		stored.source, live = o, append(live, stored)
	}
	return live, nil
}

// pack applies Helm's gzip and base64. Any lower level could take past a Secret's limit what Helm had fitted.
func pack(text []byte) []byte { return packAt(gzip.BestCompression, text) }

func packAt(level int, text []byte) []byte {
	var zipped bytes.Buffer
	// Writing to memory cannot fail.
	zip, _ := gzip.NewWriterLevel(&zipped, level)
	_, _ = zip.Write(text)
	_ = zip.Close()
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
}

// unpack undoes Helm's base64 and gzip. Its errors never quote the content.
func unpack(data []byte) ([]byte, error) {
	packed, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err != nil {
		return nil, errors.New("is not valid base64")
	}
	unzip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return packed, nil //nolint:nilerr // Early versions of Helm stored plain JSON.
	}
	text, err := files.Limited(unzip, maxRecord)
	if err != nil {
		return nil, fmt.Errorf("cannot be decompressed: %w", err)
	}
	return text, nil
}

func decode(data []byte) (*record, error) {
	text, err := unpack(data)
	if err != nil {
		return nil, err
	}
	stored := &record{packed: data}
	if json.Unmarshal(text, stored) != nil || stored.Info == nil || stored.Chart.Metadata == nil ||
		slices.Contains(stored.Hooks, nil) || stored.readConfig() != nil {
		return nil, errors.New("does not hold a release")
	}
	return stored, nil
}

// describe adds what a revision declares to the release.
func (stored *record) describe(s *model.Snapshot, r *model.Release, newest bool, wanted clusterNames) error {
	if newest {
		r.Namespace = cmp.Or(stored.Namespace, r.Namespace)
	}
	r.Mentions = append(r.Mentions, mentions(stored.Manifest, wanted)...)
	slices.SortStableFunc(stored.Hooks, func(a, b *release.Hook) int {
		return cmp.Or(a.Weight-b.Weight, cmp.Compare(a.Name, b.Name))
	})
	declared, err := declare(s, r.Namespace, stored.Manifest)
	if err != nil {
		return err
	}
	if stored.Info.Status == releasecommon.StatusUninstalled {
		// What has these names now is somebody else's.
		declared = slices.DeleteFunc(declared, func(d model.Declared) bool { return !d.Keep })
	}
	for _, hook := range stored.Hooks {
		objects, err := declare(s, r.Namespace, "# Source: "+hook.Path+"\n"+hook.Manifest)
		if err != nil {
			return err
		}
		declared = append(declared, objects...)
		if newest {
			var described model.Hook
			if len(objects) == 1 {
				described.Ref = objects[0].Ref
			}
			for _, event := range hook.Events {
				described.Events = append(described.Events, event.String())
			}
			r.Hooks = append(r.Hooks, described)
		}
	}
	for _, file := range stored.Chart.Files {
		if isCRDFile(file.Name) {
			crds, err := declare(s, r.Namespace, string(file.Data))
			if err != nil {
				return err
			}
			declared = append(declared, crds...)
		}
	}
	r.Objects = append(r.Objects, declared...)
	if metadata := stored.Chart.Metadata; newest {
		r.HasSubcharts = len(metadata.Dependencies) > 0
		r.Subcharts = stored.subcharts()
		r.Status = stored.Info.Status.String()
		r.Updated = stored.Info.LastDeployed
		r.ServerSide = stored.ApplyMethod == "ssa"
		r.Chart = metadata.Name
		r.ChartVersion = metadata.Version
		r.AppVersion = metadata.AppVersion
		r.Sources = slices.Concat(metadata.Sources, []string{metadata.Home})
	}
	stored.Chart.Files = nil
	return nil
}

var subchartSource = regexp.MustCompile(`(?m)^# Source: [^/\n]+/charts/([^/\n]+)/`)

// subcharts names the chart's dependencies. One that lay in charts/ undeclared shows only in the manifest,
// and one with an alias is known by that alone.
func (stored *record) subcharts() (names []string) {
	for _, dependency := range stored.Chart.Metadata.Dependencies {
		if dependency != nil {
			names = append(names, dependency.Name)
		}
	}
	if strings.Contains(stored.Manifest, "/charts/") {
		for _, match := range subchartSource.FindAllStringSubmatch(stored.Manifest, -1) {
			names = append(names, strings.Clone(match[1]))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isCRDFile(name string) bool {
	return strings.HasPrefix(name, "crds/") &&
		slices.ContainsFunc([]string{".yaml", ".yml", ".json"}, func(ext string) bool {
			return strings.HasSuffix(name, ext)
		})
}

// Hook returns the object that a release's hook creates.
func (records *Records) Hook(r *model.Release, index int) (*unstructured.Unstructured, error) {
	objects, err := parseObjects(records.live[r][0].Hooks[index].Manifest)
	if err != nil || len(objects) != 1 {
		return nil, fmt.Errorf("hook %s is not one object", r.Hooks[index].Ref)
	}
	objects[0].SetNamespace(r.Hooks[index].Namespace)
	return objects[0], nil
}
