package model

import (
	"slices"
	"testing"
)

func TestComponentsDependThroughOthers(t *testing.T) {
	p := &Profile{Components: []Component{
		{Name: "crds"}, {Name: "plane", Role: RoleControlPlane, Needs: []string{"crds"}},
		{Name: "viz", Needs: []string{"plane"}},
	}}
	if !p.DependsOn("viz", "crds") || p.DependsOn("crds", "viz") || p.ControlPlane().Name != "plane" ||
		p.Component("other") != nil || len(p.ComponentNames()) != 3 {
		t.Errorf("%+v", p)
	}
}

func TestRevisionQualifiesAName(t *testing.T) {
	for revision, want := range map[string]string{"": "istiod", "default": "istiod", "canary": "istiod-canary"} {
		if got := (&Revisions{Default: "default"}).Qualify("istiod", revision); got != want {
			t.Errorf("%q: got %s", revision, got)
		}
	}
}

func TestRunTimeObjectsAtHomeAndAnywhere(t *testing.T) {
	runtime := Runtime{
		Home:     Matches{{Kind: "Lease.*", Name: "leader"}},
		Anywhere: Matches{{Labels: map[string]Pattern{"by": "mesh"}, Fields: map[string]Pattern{"spec": "*"}}},
	}
	lease := func(namespace string) Ref {
		return Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: namespace, Name: "leader"}
	}
	marks := map[string]string{"by": "mesh"}
	for _, c := range []struct {
		o    Object
		want bool
	}{
		{Object{Ref: lease("home")}, true}, {Object{Ref: lease("shop")}, false}, {Object{Labels: marks}, false},
		{Object{Labels: marks, Fields: map[string]string{"spec": ""}}, true},
	} {
		if runtime.Includes(&c.o, []string{"home"}) != c.want {
			t.Errorf("%+v", c)
		}
	}
	if len(slices.Concat(runtime.Home, runtime.Anywhere).WithFields()) != 1 {
		t.Error("one match needs fields")
	}
}
