package cleanup

import (
	"testing"

	"github.com/meshctl/meshctl/model"
)

func TestNameThatAPersonMightChooseNeedsEvidenceOfThePlatform(t *testing.T) {
	object := func(kind, name string) *model.Object {
		return &model.Object{Ref: model.Ref{APIVersion: "v1", Kind: kind, Namespace: "mesh", Name: name}, UID: name}
	}
	annotated := func(key string) *model.Object {
		return &model.Object{Ref: model.NamespaceRef("mesh"), UID: "mesh", Annotations: map[string]string{key: "x"}}
	}
	for name, c := range map[string]struct {
		object, beside *model.Object
		api            string
		want           bool
	}{
		"the default account":    {object: object("ServiceAccount", "default"), want: true},
		"only a platform's name": {object: object("ConfigMap", "openshift-service-ca.crt"), want: true},
		"no evidence":            {object: object("ServiceAccount", "deployer")},
		"the platform's API": {
			object: object("ServiceAccount", "builder"), api: "route.openshift.io/v1", want: true,
		},
		"an API that ends like it": {object: object("ServiceAccount", "builder"), api: "notopenshift.io/v1"},
		"its mark on the namespace": {
			object: object("ServiceAccount", "pipeline"), beside: annotated("openshift.io/sa.scc.mcs"), want: true,
		},
		"another mark": {
			object: object("ServiceAccount", "pipeline"), beside: annotated("example.com/team"),
		},
		"its other objects": {
			object: object("ServiceAccount", "deployer"), beside: object("Secret", "deployer-dockercfg-x7k2p"),
			want: true,
		},
		"another platform's objects": {
			object: object("ServiceAccount", "deployer"), beside: object("ConfigMap", "kube-root-ca.crt"),
		},
		"a user's name, on OpenShift": {object: object("ServiceAccount", "robot"), api: "route.openshift.io/v1"},
	} {
		s := &model.Snapshot{APIVersions: []string{c.api}}
		s.Index([]*model.Object{c.object})
		if c.beside != nil {
			s.Index([]*model.Object{c.beside})
		}
		if got := NewInventory(s).madeByPlatform(c.object); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
