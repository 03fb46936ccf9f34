package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/model"
)

const (
	sampleChart  = "apiVersion: v2\nname: sample\nversion: 1.0.0\n"
	sampleObject = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c0}\n"
)

var (
	manyAliases = "text: &t " + strings.Repeat("x", 500_000) + "\nlist: [" + strings.Repeat("*t,", 20_000) + "]\n"
	deepMaps    = strings.Repeat(`{"a": `, 9000) + "1" + strings.Repeat("}", 9000)
)

func expectError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%.60s: got %.300v, want %q", name, err, want)
	}
}

func TestValuesPastTheLimitsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		manyAliases: "16 MiB", deepMaps: "100 levels", strings.Repeat("a: 1\n", 10_000): "line 2: key \"a\" is given twice",
	} {
		_, err := ParseValues(text)
		expectError(t, text, err, want)
	}
}

func TestKeysPastTheLimitsAreRefused(t *testing.T) {
	for expression, want := range map[string]string{
		"a[65536].b=1,a[65536].c=2":            "",
		`a=[99999],b={c,d[99999]},e\[99999]=1`: "",
		"a=" + strings.Repeat(".", 200):        "",
		"a[65537]=1":                           "above 65536",
		"b={c},a[99999999999999999999]=1":      "above 65536",
		`a[65536][+6553\6]=1`:                  "100,000 values",
		strings.Repeat("a.", 31) + "a=1":       "30 dots",
		"a" + strings.Repeat("[0]", 100) + "=": "100 levels",
	} {
		expectError(t, expression, Set(Values{}, expression), want)
		expectError(t, expression, SetString(Values{}, expression), want)
	}
	values := Values{}
	expectError(t, "first", SetText(values, "a[60000]", ""), "")
	expectError(t, "second", SetText(values, "b[60000]", ""), "100,000 values")
}

func TestPatchesCannotGrowWithoutBound(t *testing.T) {
	one, all := &PatchTarget{Name: "c0"}, &PatchTarget{Kind: "ConfigMap"}
	of := func(target *PatchTarget, operations ...string) Patch {
		return Patch{Patch: "[" + strings.Join(operations, ",") + "]", Target: target}
	}
	add := func(value string) string { return `{"op": "add", "path": "/x", "value": ` + value + "}" }
	doubling, separately := []string{add("{}")}, []Patch{of(one, add("{}"))}
	for i := range 34 {
		doubling = append(doubling, fmt.Sprintf(`{"op": "copy", "from": "/x", "path": "/x/k%d"}`, i))
		separately = append(separately, of(one, doubling[i+1]))
	}
	const copyOnce = `{"op": "copy", "from": "/x", "path": "/y"}`
	text, list := add(`"`+strings.Repeat("x", 100_000)+`"`), add("["+strings.Repeat("1,", 6000)+"1]")
	sink := []string{add("{}"), `{"op": "move", "from": "/y", "path": "/x/y"}`, `{"op": "move", "from": "/x", "path": "/y"}`}
	for name, c := range map[string]struct {
		patches []Patch
		want    string
	}{
		"one copy":            {[]Patch{of(one, text, copyOnce)}, ""},
		"a copy in each":      {[]Patch{of(all, text, copyOnce)}, "copy operations"},
		"doubling":            {[]Patch{of(one, doubling...)}, "copy operations"},
		"doubling separately": {separately, "copy operations"},
		"a list in one":       {[]Patch{of(one, list)}, ""},
		"a list in each":      {[]Patch{of(all, list)}, "each of the 20 objects"},
		"labelled beforehand": {
			[]Patch{
				of(all, `{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}`),
				of(&PatchTarget{LabelSelector: "a=b"}, list),
			}, "each of the 20 objects",
		},
		"renamed beforehand": {
			[]Patch{of(all, `{"op": "add", "path": "/kind", "value": "Other"}`), of(&PatchTarget{Kind: "Other"}, list)},
			"each of the 20 objects",
		},
		"sinking":  {[]Patch{of(one, slices.Repeat(sink, 101)...)}, "100 levels"},
		"aliases":  {[]Patch{{Patch: sampleObject + manyAliases}}, "16 MiB"},
		"deep":     {[]Patch{of(one, add(deepMaps))}, "100 levels"},
		"too many": {slices.Repeat([]Patch{of(one, add("1"))}, 101), "more than 100 patches"},
	} {
		var manifest strings.Builder
		for i := range 20 {
			fmt.Fprintf(&manifest, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\n", i)
		}
		objects, err := parseObjects(manifest.String())
		if err != nil {
			t.Fatal(err)
		}
		_, _, err = Overlay{Patches: c.patches}.apply(objects)
		expectError(t, name, err, c.want)
	}
	if !(&mask{}).holdsPatch(Patch{Patch: manyAliases}) {
		t.Error("a patch that cannot be read was taken to hold no secret")
	}
}

func archiveOf(t *testing.T, content map[string]string) string {
	t.Helper()
	var archive bytes.Buffer
	zip := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zip)
	for name, text := range content {
		err := writer.WriteHeader(&tar.Header{Name: "sample/" + name, Size: int64(len(text))})
		if _, writeErr := io.WriteString(writer, text); errors.Join(err, writeErr) != nil {
			t.Fatal(err, writeErr)
		}
	}
	if err := errors.Join(writer.Close(), zip.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}

func TestChartsPastTheLimitsAreRefusedInEveryForm(t *testing.T) {
	packed := archiveOf(t, map[string]string{"Chart.yaml": sampleChart, "values.yaml": manyAliases})
	for _, c := range []struct{ name, text, want string }{
		{"values.yaml", "a: &a 1\nb: *a", ""},
		{"values.yaml", deepMaps, "values.yaml: line 1: nested more than 100 levels"},
		{"Chart.yaml", sampleChart + manyAliases, "16 MiB"},
		{"Chart.lock", manyAliases, "16 MiB"},
		{"values.schema.json", deepMaps, "100 levels"},
		{"charts/a/values.yaml", manyAliases, "charts/a: values.yaml: line 2"},
		{"charts/a.tgz", packed, "charts/a.tgz: values.yaml: line 2"},
		{strings.Repeat("charts/a/", 11) + "Chart.yaml", sampleChart, "more than 10 levels"},
	} {
		content, folder, saved := map[string]string{"Chart.yaml": sampleChart}, t.TempDir(), &Chart{}
		content[c.name] = c.text
		for name, text := range content {
			path := filepath.Join(folder, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
			saved.Files = append(saved.Files, File{Name: name, Data: []byte(text)})
		}
		expectError(t, c.name+" in a plan", saved.Open(), c.want)
		_, err := fromArchive("sample", []byte(archiveOf(t, content)))
		expectError(t, c.name+" in an archive", err, c.want)
		source, err := openFolder(folder)
		if err != nil {
			t.Fatal(err)
		}
		offers, err := source.offered("sample", nil)
		if err == nil {
			if saved, err = offers[0].fetch(); err == nil {
				err = saved.Open()
			}
		}
		expectError(t, c.name+" in a folder", err, c.want)
	}
}

func TestManifestsPastTheLimitsAreRefused(t *testing.T) {
	_, err := declare(&model.Snapshot{}, "", manyAliases)
	expectError(t, "stored", err, "16 MiB")
	snapshot, err := NoCluster("1.34.0")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{"a: &a 1\nb: *a": "", manyAliases: "16 MiB", "a: " + deepMaps: "200 levels"} {
		c := &Chart{Files: []File{
			{Name: "Chart.yaml", Data: []byte(sampleChart)},
			{Name: "templates/a.yaml", Data: []byte(sampleObject + "{{ .Values.text }}")},
		}}
		if err := c.Open(); err != nil {
			t.Fatal(err)
		}
		d := new(Records).NewDeployment(nil, snapshot, model.Rendering{Release: "sample"}, c)
		d.Values = Values{"text": text}
		_, err := d.Manifests(t.Context())
		expectError(t, text, err, want)
	}
}

func TestIndexPastTheLimitsIsRefused(t *testing.T) {
	t.Setenv("HELM_REPOSITORY_CACHE", t.TempDir())
	t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(t.TempDir(), "absent"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, manyAliases)
	}))
	defer server.Close()
	_, err := openRepository(server.URL)
	expectError(t, "index", err, "index.yaml: line 2")
}

func TestRecordIsPackedAsTightlyAsByHelm(t *testing.T) {
	var lines []string
	for i := range 20_000 {
		lines = append(lines, fmt.Sprintf("description: field %d of schema %d", i*i%977, i%131))
	}
	text, _ := json.Marshal(lines)
	var best bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&best, gzip.BestCompression)
	_, _ = zip.Write(text)
	_ = zip.Close()
	if got, want := len(pack(text)), (best.Len()+2)/3*4; got != want {
		t.Errorf("%d bytes, where Helm needs %d", got, want)
	}
}

func TestAChartsFilePastTheLimitIsRefused(t *testing.T) {
	_, err := fromArchive("big", []byte(archiveOf(t, map[string]string{"templates/big.yaml": strings.Repeat("#", maxChartFile+1)})))
	expectError(t, "big", err, "templates/big.yaml: larger than the limit of 5 MiB")
}
