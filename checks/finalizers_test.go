package checks

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestFinalizersThatAProfileKnows(t *testing.T) {
	const aws = "finalizers.appmesh.k8s.aws/aws-resources"
	held := []*model.Object{{Ref: model.Ref{Kind: "VirtualNode", Namespace: "shop", Name: "web"}}}
	for name, c := range map[string]struct {
		mesh, finalizer string
		running         bool
		force           Force
		want            string
	}{
		"its controller runs":    {"appmesh", aws, true, Force{}, "warning stuck-finalizer & AWS resources"},
		"its controller is gone": {"appmesh", aws, false, Force{}, "blocker stuck-finalizer & --remove-finalizer"},
		"named":                  {"appmesh", aws, false, Force{Finalizers: []string{aws}}, "warning stuck-finalizer & will be removed"},
		"a registration":         {"consul", "registration.finalizers.consul.hashicorp.com", true, Force{}, "warning stuck-finalizer & deregisters its service"},
		"guards nothing":         {"consul", "gateway-finalizer.consul.hashicorp.com", false, Force{}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			holds := []cleanup.Hold{{Finalizer: c.finalizer, Objects: held, Running: c.running}}
			sketch.ExpectFindings(t, TeardownFinalizers(sketch.Profile(t, c.mesh), holds, c.force), c.want)
		})
	}
}
