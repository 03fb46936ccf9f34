package self

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestPodIsReadFromItsToken(t *testing.T) {
	token := func(claims string) string { return "x." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".y" }
	for text, want := range map[string]Pod{
		token(`{"kubernetes.io":{"namespace":"n","pod":{"name":"p","uid":"u"},"serviceaccount":{"name":"a"}}}`): {"n", "p", "u", "a"},
		token(`{"kubernetes.io":{"namespace":"n"}}`):                                                            {Namespace: "n", Name: "host"},
		token(`{"sub":"a person"}`):                                                                             {},
		"static":                                                                                                {},
	} {
		if got := FromToken(text, "host"); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestRunNeitherEndsNorRestartsItself(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "linkerd"))
	pods := inv.OfType(model.TypePod)
	pod := pods[slices.IndexFunc(pods, func(o *model.Object) bool { return strings.HasPrefix(o.Path(), "shop/web-") })]
	own, web := Pod{Namespace: "shop", Name: pod.Name, Account: "default"}, inv.Get(model.WorkloadOf(pod))
	shop, other := model.NamespaceRef("shop"), model.NamespaceRef("linkerd")
	for name, c := range map[string]struct {
		own  Pod
		step plan.Step
		want string
	}{
		"its namespace goes":      {own, plan.Step{Action: plan.Delete, Object: shop}, "blocker own-pod"},
		"its namespace is edited": {own, plan.Step{Action: plan.RemoveMarks, Object: shop}, ""},
		"another namespace goes":  {own, plan.Step{Action: plan.Delete, Object: other}, ""},
		"its workload rolls":      {own, plan.Step{Action: plan.Roll, Object: web.Ref}, "blocker own-pod"},
		"a release changes it":    {own, plan.Step{Action: plan.Upgrade, Changes: []plan.Change{{Action: "change", Object: web.Ref}}}, "blocker own-pod"},
		"a namesake elsewhere":    {Pod{Namespace: "shop", Name: pod.Name, UID: "other"}, plan.Step{Action: plan.Delete, Object: shop}, ""},
		"in no pod":               {Pod{}, plan.Step{Action: plan.Delete, Object: shop}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			sketch.ExpectFindings(t, Harmed(inv, c.own, &plan.Plan{Steps: []plan.Step{c.step}}), c.want)
		})
	}
	own.Spare(inv.Snapshot)
	sketch.Expect(t, web.Workload.Frozen, "this run of meshctl")
}
