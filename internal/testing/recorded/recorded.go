// Package recorded keeps snapshots of the sample scenes in files, so that rules and planners can be tested without a
// cluster.
package recorded

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/meshctl/meshctl/model"
)

// recording is a snapshot without its certificates and probes.
type recording struct {
	Time              time.Time
	KubernetesVersion string
	Resources         map[model.Type]model.Resource
	APIVersions       []string
	Releases          []*model.Release
	Gaps              []model.Gap
	Objects           []*model.Object
}

// Folder holds the recordings, and what each is expected to give.
func Folder() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..", "..", "testdata", "scenes")
}

// Path returns the file of a scene's recording.
func Path(scene string) string { return filepath.Join(Folder(), scene+".json.gz") }

// Write records a snapshot.
func Write(w io.Writer, s *model.Snapshot) error {
	zipped := gzip.NewWriter(w)
	err := json.NewEncoder(zipped).Encode(recording{
		Time: s.Time, KubernetesVersion: s.KubernetesVersion, Resources: s.Resources, APIVersions: s.APIVersions,
		Releases: s.Releases, Gaps: s.Gaps, Objects: s.Objects(),
	})
	return errors.Join(err, zipped.Close())
}

// Read returns the snapshot that Write recorded.
func Read(r io.Reader) (*model.Snapshot, error) {
	text, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	var stored recording
	decoder := json.NewDecoder(text)
	// A renamed field would otherwise leave the scene in silence.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		return nil, err
	}
	s := &model.Snapshot{
		Time: stored.Time, KubernetesVersion: stored.KubernetesVersion, Resources: stored.Resources,
		APIVersions: stored.APIVersions, Releases: stored.Releases, Gaps: stored.Gaps,
	}
	s.Index(stored.Objects)
	// Rules compare objects by identity.
	for _, release := range s.Releases {
		for i, record := range release.Records {
			release.Records[i] = s.ByUID(record.UID)
		}
	}
	return s, nil
}

// Named returns the one object of a snapshot that reads like "Secret linkerd/mine".
func Named(tb testing.TB, s *model.Snapshot, name string) *model.Object {
	tb.Helper()
	i := slices.IndexFunc(s.Objects(), func(o *model.Object) bool { return o.String() == name })
	if i < 0 {
		tb.Fatalf("the scene has no %s", name)
	}
	return s.Objects()[i]
}

// Scene returns a snapshot that the test may change.
func Scene(tb testing.TB, name string) *model.Snapshot {
	tb.Helper()
	file, err := os.Open(Path(name))
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close() //nolint:errcheck // Nothing was written.
	s, err := Read(file)
	if err != nil {
		tb.Fatalf("%s: %v", Path(name), err)
	}
	return s
}
