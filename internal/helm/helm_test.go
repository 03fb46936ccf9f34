package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/model"
)

func TestValuesFilesReadAlike(t *testing.T) {
	for _, text := range []string{
		"a:\n  b: 1\n", "---\na:\n  b: 1", "# note\n\n---\n# more\n---\na: {b: 1}\n---\n",
		"%YAML 1.1\n---\na:\n  b: 1\n...\n", `{"a": {"b": 1}}`,
	} {
		if values, err := ParseValues(text); err != nil || Text(values, "a.b") != "1" {
			t.Errorf("%q reads as %v, %v", text, values, err)
		}
	}
}

func TestBadValuesGiveALineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n---\nb: hunter22\n": "line 2: a second document", "a: 1\na: hunter22\n": "line 2",
		"hunter22": "line 1: expected keys", "a:\n\tb: hunter22": "line 2: a tab", "a: *hunter22": "a value",
		"a:\n  b:\u00a0hunter22": "line 2: a no-break space", "```yaml\na: 1": "line 1: a Markdown fence",
	} {
		if _, err := ParseValues(text); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	if err := Set(Values{}, "password=hun,ter22"); err == nil || strings.Contains(err.Error(), "ter22") {
		t.Errorf("got %v", err)
	}
}

func TestRecordPastTheLimitIsRefused(t *testing.T) {
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = zip.Write(make([]byte, maxRecord+1))
	_ = zip.Close()
	if _, err := decode([]byte(base64.StdEncoding.EncodeToString(packed.Bytes()))); err == nil ||
		!strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Fatal(err)
	}
}

func TestManifestHeadersSurviveAnyLayout(t *testing.T) {
	const manifest = `---
# Source: parent/charts/child/templates/a.yaml
spec:
  text: |
    kind: Decoy
kind: ClusterRole
apiVersion: rbac.authorization.k8s.io/v1
metadata: {name: first, namespace: ignored, labels: {number: 1}, annotations: {helm.sh/resource-policy: keep}}
--- # a comment
{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "second"}}]}
---
apiVersion: v1
kind: ConfigMap
data: {name: &name third}
metadata: {name: *name}
`
	s := &model.Snapshot{Resources: map[model.Type]model.Resource{model.TypeClusterRole: {}}}
	declared, err := declare(s, "home", manifest)
	if err != nil || len(declared) != 3 || declared[0].Path() != "first" || !declared[0].Keep ||
		declared[0].Chart != "child" ||
		declared[1].Path() != "home/second" || declared[2].Path() != "home/third" {
		t.Fatalf("%+v, %v", declared, err)
	}
}

func TestChartWithItsOwnNumbersFollowsTheLead(t *testing.T) {
	month := func(n int) time.Time { return time.Date(2023, time.Month(n), 1, 0, 0, 0, 0, time.UTC) }
	offers := newestFirst([]offer{{version: "1.6.1", created: month(4)}, {version: "1.8.0", created: month(8)}})
	lead := &offer{version: "1.16.10", appVersion: "stable-2.14.9", created: month(6)}
	for _, test := range []struct {
		paired, want string
		guessed      bool
	}{{"", "1.6.1", true}, {"1.8.0", "1.8.0", false}} {
		if chosen, guessed, err := accompany(offers, lead, test.paired); err != nil || chosen.version != test.want ||
			guessed != test.guessed {
			t.Errorf("paired with %q: %+v, guessed %t, %v", test.paired, chosen, guessed, err)
		}
	}
	if _, _, err := accompany(offers[1:], lead, "1.8.0"); err == nil ||
		!strings.Contains(err.Error(), "--chart-version") {
		t.Errorf("a source without the paired version: %v", err)
	}
}

func TestMistypedKeysAreToldFromFreeFormOnes(t *testing.T) {
	const defaults = "proxy: {logLevel: info}\npodLabels: {}\nnodeSelector: {kubernetes.io/os: linux}\n"
	c := &Chart{
		Files: []File{
			{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: sample, version: 1.0.0}")},
			{Name: "values.yaml", Data: []byte(defaults)},
		},
	}
	given, err := ParseValues("prxy: {a: 1}\nproxy: {logLvl: debug, logLevel: warn, unheardOf: 1}\npodLabels: " +
		"{team: x}\nnodeSelector: {kubernetes.io/arch: arm64}")
	if err := errors.Join(err, c.Open()); err != nil {
		t.Fatal(err)
	}
	if got := c.Unmentioned(given); !slices.Equal(got, []string{"proxy.logLvl", "prxy"}) {
		t.Fatal(got)
	}
}

func TestMistypedKeyThatIsPartOfTheRightOne(t *testing.T) {
	c := &Chart{
		Files: []File{
			{
				Name: "templates/plane.yaml",
				Data: []byte("# One replica is enough.\n{{ .Values.plane.replicas }} {{ .Values.plane.replicate }}"),
			},
		},
		defaults: Values{"plane": Values{"replicas": 1}},
	}
	given := Values{
		"global": Values{}, "pane": 1, "plane": Values{"replica": 2, "replicas": 2, "replicate": true, "anything": 1},
	}
	if got := strings.Join(c.Unmentioned(given), " "); got != "pane plane.replica" {
		t.Fatal(got)
	}
}
