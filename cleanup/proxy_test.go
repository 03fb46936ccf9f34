package cleanup

import (
	"testing"

	"github.com/meshctl/meshctl/model"
)

func TestVariantIsTheVersionAndAPreReleaseIsNot(t *testing.T) {
	m := &Mesh{Profile: &model.Profile{Injection: model.Injection{Proxies: []string{"proxy"}}}}
	for tag, want := range map[string]bool{
		"1.30.3": true, "v1.30.3": true, "1.30.3-distroless": true, "1.30.3-debug": true,
		"1.30.3-rc.1": false, "1.30.3-rc2": false, "1.30.3-beta.0-distroless": false, "1.30.31": false,
	} {
		pod := &model.Object{Pod: &model.Pod{Containers: []model.Container{{Name: "proxy", Image: "proxy:" + tag}}}}
		if m.RunsVersion(pod, "1.30.3") != want {
			t.Errorf("%s counts as 1.30.3: %t", tag, !want)
		}
	}
}
