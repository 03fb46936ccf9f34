package plan

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/model"
)

func TestMain(m *testing.M) {
	// Defaults, which flags on the command line override.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "2000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// precedence maps each step to all the steps that must be done before it, and fails on a cycle or an unknown step.
func precedence(t *rapid.T, p *Plan) map[string]map[string]bool {
	before := map[string]map[string]bool{}
	for _, step := range p.Steps {
		all := map[string]bool{}
		for _, id := range step.After {
			if before[id] == nil {
				t.Fatalf("%s follows %s, which does not come earlier", step.ID, id)
			}
			all[id] = true
			for earlier := range before[id] {
				all[earlier] = true
			}
		}
		if before[step.ID] != nil {
			t.Fatalf("two steps are called %s", step.ID)
		}
		before[step.ID] = all
	}
	return before
}

// destroyed maps each object that the plan deletes, directly or not, to the step that does it.
func destroyed(inv *cleanup.Inventory, p *Plan) map[*model.Object]string {
	by := map[*model.Object]string{}
	for _, step := range p.Steps {
		if step.Action != Delete {
			continue
		}
		o := inv.ByUID(step.UID)
		taken := slices.Concat([]*model.Object{o}, inv.Dependents(o))
		if o.Type() == model.TypeNamespace {
			taken = append(taken, inv.In(o.Name)...)
		} else if o.CRD != nil {
			taken = append(taken, inv.OfType(o.CRD.Type)...)
		}
		for _, lost := range taken {
			if by[lost] == "" {
				by[lost] = step.ID
			}
		}
	}
	return by
}

func TestUninstallKeepsItsPromises(t *testing.T) {
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	unblocked := 0
	rapid.Check(t, func(t *rapid.T) {
		g := generate(t)
		policy := rapid.SampledFrom([]cleanup.Policy{cleanup.Block, cleanup.Keep, cleanup.Delete})
		choices := cleanup.Choices{
			Foreign: policy.Draw(t, "foreign"), CRDs: policy.Draw(t, "crds"),
			KeepNamespace: rapid.IntRange(0, 5).Draw(t, "keep") == 0,
		}
		req := UninstallRequest{Mesh: "linkerd", Choices: choices}
		setting := Setting{Profiles: profiles, LockNamespace: "default"}
		inv := g.inventory()
		p, err := Uninstall(inv, req, setting)
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := Uninstall(g.inventory(), req, setting); !reflect.DeepEqual(p, again) {
			t.Fatal("the same snapshot gave another plan")
		}
		before := precedence(t, p)
		if p.Blocked() {
			return
		}
		unblocked++
		by := destroyed(inv, p)
		for o := range by {
			g.expectMayGo(inv, p, o, choices)
		}
		for _, o := range inv.Objects() {
			for _, b := range o.Backends() {
				if step := by[inv.Get(b.Key())]; step != "" && !before[step][by[o]] {
					t.Fatalf("%s goes before %s, which points at it", b.Key(), o.Ref)
				}
			}
			kept := slices.ContainsFunc(p.Kept, func(k cleanup.Kept) bool { return k.Object == o.Ref })
			if kept && by[o] != "" || g.mesh[o.UID] && by[o] == "" && !kept {
				t.Fatalf("%s: kept is %t, and it goes by %q", o.Ref, kept, by[o])
			}
		}
	})
	if unblocked < 100 {
		t.Fatalf("only %d plans were not blocked", unblocked)
	}
}

func (g *generated) expectMayGo(inv *cleanup.Inventory, p *Plan, o *model.Object, choices cleanup.Choices) {
	switch {
	case !slices.Contains(p.Backup, o.Target()):
		g.t.Fatalf("%s goes without a backup", o.Ref)
	case o.Type() == model.TypeNamespace:
		if choices.KeepNamespace || o.Name != "linkerd" && o.Name != "linkerd-viz" {
			g.t.Fatalf("%s goes", o.Ref)
		}
	case o.CRD != nil && o.CRD.Type.Kind() == "HTTPRoute", o.Annotations[model.ResourcePolicyAnnotation] == "keep":
		g.t.Fatalf("%s must always stay", o.Ref)
	case g.data[o.UID]:
		if choices.CRDs != cleanup.Delete {
			g.t.Fatalf("%s goes without --crds delete", o.Ref)
		}
	case g.mesh[o.UID]:
	case choices.Foreign != cleanup.Delete:
		g.t.Fatalf("%s goes without --foreign delete", o.Ref)
	case o.Namespace != "" && o.Namespace != "linkerd" && o.Namespace != "linkerd-viz" &&
		(inv.ReleaseOf(o) == nil || o.Type().RunsPods()):
		g.t.Fatalf("%s goes, outside the mesh's namespaces", o.Ref)
	}
}

func TestCleanupAndRepairTakeOnlyOrphans(t *testing.T) {
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		g := generate(t)
		g.objects = slices.DeleteFunc(g.objects, func(o *model.Object) bool {
			return o.Service != nil && rapid.Bool().Draw(t, "lost")
		})
		inv, setting := g.inventory(), Setting{Profiles: profiles}
		inv.Namespace("shop").Deleted = inv.Time
		for _, p := range []*Plan{
			Cleanup(inv, CleanupRequest{CRDs: cleanup.Delete}, setting),
			Repair(inv, RepairRequest{Namespaces: namespaces}, setting),
		} {
			precedence(t, p)
			for _, step := range p.Steps {
				o := inv.ByUID(step.UID)
				orphan := o != nil && len(o.Backends()) == 1 && inv.Get(o.Backends()[0].Key()) == nil &&
					slices.Contains(p.Backup, o.Target())
				if step.Writes() && !orphan && (step.Action != Nudge || o.Name != "shop") {
					t.Fatalf("%s is no repair", step.ID)
				}
			}
		}
	})
}
