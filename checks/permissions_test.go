package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestDeniedRightsBlockOnlyARealRun(t *testing.T) {
	denied := []Permission{{
		Verb: "update", Resource: model.Resource{Type: model.TypeDeployment, Plural: "deployments"},
		Subresource: "scale",
		Namespace:   "shop", Names: []string{"web"},
	}}
	sketch.ExpectFindings(t, Permissions(denied, false),
		"blocker missing-permission & update deployments.apps/scale in namespace shop (web)")
	sketch.ExpectFindings(t, Permissions(denied, true), "warning missing-permission")
}
