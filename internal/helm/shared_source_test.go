package helm

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

func TestClustersShareOneDownload(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("HELM_CONFIG_HOME", folder)
	t.Setenv("HELM_CACHE_HOME", folder)
	index := "apiVersion: v1\nentries:\n  mesh:\n"
	versions := []string{"1.0.0", "2.0.0"}
	for _, version := range versions {
		metadata := &chart.Metadata{APIVersion: chart.APIVersionV2, Name: "mesh", Version: version}
		if _, err := chartutil.Save(&chart.Chart{Metadata: metadata}, folder); err != nil {
			t.Fatal(err)
		}
		index += fmt.Sprintf("  - {name: mesh, version: %s, urls: [mesh-%[1]s.tgz]}\n", version)
	}
	if err := os.WriteFile(filepath.Join(folder, "index.yaml"), []byte(index), 0o600); err != nil {
		t.Fatal(err)
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		http.FileServer(http.Dir(folder)).ServeHTTP(w, request)
	}))
	defer server.Close()

	shared, charts := NewSources(), make([]*Chart, 8)
	var clusters sync.WaitGroup
	for i := range charts {
		clusters.Go(func() {
			source, err := shared.Open(server.URL)
			if err == nil {
				charts[i], err = source.Named("mesh", versions[i%2])
			}
			if err != nil || charts[i].Version() != versions[i%2] {
				t.Errorf("cluster %d did not get version %s: %v", i, versions[i%2], err)
			}
		})
	}
	if clusters.Wait(); requests.Load() != 3 {
		t.Errorf("%d requests for an index and two charts", requests.Load())
	}
	if charts[0] == charts[2] {
		t.Error("one cluster's guess would mark another's chart")
	}
}
