package quirks

import "testing"

func TestInjectorPolicy(t *testing.T) {
	const selector = "[{matchLabels: {app: web}}]"
	for text, want := range map[string]struct{ restricts, injects bool }{
		"policy: enabled":                  {false, true},
		"not: [yaml":                       {false, true},
		"policy: disabled":                 {true, false},
		"neverInjectSelector: " + selector: {true, false},
		"neverInjectSelector: [{}]":        {true, true},
		"policy: disabled\nalwaysInjectSelector: " + selector: {true, true},
	} {
		policy, restricts := ParseInjectorPolicy(text)
		if injects := policy.Injects(map[string]string{"app": "web"}); restricts != want.restricts ||
			injects != want.injects {
			t.Errorf("%q: restricts %t, injects %t", text, restricts, injects)
		}
	}
}

func TestNames(t *testing.T) {
	if got := PluginName("istio-cni-node") + " " + DatedChartVersion("26.8.3"); got != "istio-cni 2026.8.3" {
		t.Error(got)
	}
	if !AsksForProxy("auto") || AsksForProxy("auto:1") || !HidesDefaults("_internal") || HidesDefaults("global") {
		t.Error("an image or a key is misjudged")
	}
}

func TestDefaultsFiles(t *testing.T) {
	files := DefaultsFiles(func(path string) string {
		return map[string]string{"profile": "ambient", "global.platform": "gke"}[path]
	})
	if files[0] != "files/profile-ambient.yaml" || files[2] != "files/profile-platform-gke.yaml" {
		t.Error(files)
	}
}
