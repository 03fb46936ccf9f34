package stage

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// chartsVariable names a folder of the vendors' charts, to use instead of the samples.
// docs/testing.md gives its layout.
const chartsVariable = "MESHCTL_TEST_CHARTS"

// The folders of charts that scenarios use.
const (
	LinkerdStable = "linkerd-stable-2.14.10"
	LinkerdOld    = "linkerd-edge-26.5.5"
	Linkerd       = "linkerd-edge-26.8.3"
	IstioOldest   = "istio-1.27.9"
	IstioOlder    = "istio-1.28.10"
	IstioOld      = "istio-1.29.6"
	Istio         = "istio-1.30.3"
	Kuma          = "kuma-2.14.3"
	ConsulOld     = "consul-1.9.11"
	Consul        = "consul-2.0.3"
	CiliumOld     = "cilium-1.19.6"
	Cilium        = "cilium-1.20.0"
	OSM           = "osm-1.2.4"
	AppMesh       = "appmesh-1.13.3"
)

// Root returns the folder of the project's source.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..", "..")
}

// Charts lays the samples out in a folder as the vendors' charts are laid out, with their versions stamped in.
// It returns the folder that scenarios should use.
func Charts(folder string) (string, error) {
	samples := filepath.Join(Root(), "testdata", "charts")
	helpers, err := os.ReadFile(filepath.Join(samples, "_helpers.tpl"))
	if err != nil {
		return "", err
	}
	for _, name := range []string{
		LinkerdStable, LinkerdOld, Linkerd, IstioOldest, IstioOlder, IstioOld, Istio, Kuma, "prometheus-adapter",
		"widget-operator", "gateway-api", ConsulOld, Consul, CiliumOld, Cilium, OSM, AppMesh,
	} {
		source, appVersion, _ := strings.Cut(name, "-")
		version := strings.NewReplacer("edge-", "20", "stable-", "").Replace(appVersion)
		if !strings.Contains(appVersion, ".") {
			source, appVersion, version = name, "1.0.0", "1.0.0"
		}
		if name == ConsulOld {
			// Its chart has numbers of its own.
			appVersion = "1.22.7"
		}
		target := filepath.Join(folder, name)
		if err := os.CopyFS(target, os.DirFS(filepath.Join(samples, source))); err != nil {
			return "", err
		}
		nested, _ := filepath.Glob(filepath.Join(target, "*", "Chart.yaml"))
		single, _ := filepath.Glob(filepath.Join(target, "Chart.yaml"))
		for _, path := range append(nested, single...) {
			if err := Stamp(filepath.Dir(path), version, appVersion); err != nil {
				return "", err
			}
			if err := os.WriteFile(filepath.Join(filepath.Dir(path), "templates", "_helpers.tpl"), helpers,
				0o600); err != nil {
				return "", err
			}
		}
	}
	return cmp.Or(os.Getenv(chartsVariable), folder), nil
}

// Stamp sets a chart's versions.
func Stamp(chart, version, appVersion string) error {
	path := filepath.Join(chart, "Chart.yaml")
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var stamped strings.Builder
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "version:") && !strings.HasPrefix(line, "appVersion:") {
			stamped.WriteString(line)
		}
	}
	return os.WriteFile(path, []byte(stamped.String()+"version: "+version+"\nappVersion: "+appVersion+"\n"), 0o600)
}
