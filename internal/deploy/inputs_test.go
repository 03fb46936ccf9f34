package deploy

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

// The files have a time, which must not reach a digest.
func fixedChart() fstest.MapFS {
	chart := fstest.MapFS{}
	for name, text := range map[string]string{
		"Chart.yaml":          "apiVersion: v2\nname: istiod\nversion: 1.30.3\n",
		"values.yaml":         "replicas: 1\n",
		"templates/mesh.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: istio}}\n",
		"files/empty":         "",
	} {
		chart["istiod/"+name] = &fstest.MapFile{Data: []byte(text), Mode: 0o600, ModTime: time.Now()}
	}
	return chart
}

func packChart(folder string) error {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	return errors.Join(packed.AddFS(fixedChart()), packed.Close(), zipped.Close(),
		os.WriteFile(filepath.Join(folder, "istiod-1.30.3.tgz"), archive.Bytes(), 0o600))
}

// A rerun knows an interrupted run by its digests, so they stay as the released program computes them.
func TestDigestsNeverChange(t *testing.T) {
	file, err := installation.Read("../../testdata/formats/installation-v1.yaml", sketch.Profiles(t))
	if err != nil {
		t.Fatal(err)
	}
	flags, err := Flags{
		ValueFiles: []string{"-"}, Stdin: bytes.NewBufferString("a: <b>\n"), Set: []string{"istiod:replicas=2"},
		SetString: []string{"tag=1.30"},
	}.Read()
	if err != nil {
		t.Fatal(err)
	}
	for form, write := range map[string]func(string) error{
		"folder":  func(folder string) error { return os.CopyFS(folder, fixedChart()) },
		"archive": packChart,
	} {
		folder := t.TempDir()
		if err := write(folder); err != nil {
			t.Fatal(err)
		}
		source, err := helm.OpenSource(folder)
		if err != nil {
			t.Fatal(err)
		}
		chart, err := source.Named("istiod", "1.30.3")
		if err != nil {
			t.Fatal(err)
		}
		for name, c := range map[string]struct {
			in             Inputs
			revision, want string
		}{
			"charts alone": {Inputs{}, "", "c32973fe 7427001a"},
			"a revision":   {Inputs{}, "blue", "0a128c58 085546ac"},
			"values":       {flags, "", "0cb4d462 7427001a"},
			"a file":       {FromFile(file, ""), "", "33d7abee 7427001a"},
		} {
			c.in.Charts = map[string]*helm.Chart{"istiod": chart}
			if all, charts, err := c.in.Digests(c.revision); err != nil || all+" "+charts != c.want {
				t.Errorf("%s, %s: got %s %s, want %s; %v", form, name, all, charts, c.want, err)
			}
		}
	}
}
