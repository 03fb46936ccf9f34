package rotate

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func trusting(bundle string) sketch.Change {
	return sketch.Edit("Pod shop/*", func(o *model.Object) {
		for i := range o.Pod.Containers {
			o.Pod.Containers[i].Anchors = bundle
		}
	})
}

func TestWorkloadsWithoutPodsCanHoldAGate(t *testing.T) {
	a := newAuthorities(t)
	spelling := func(bundle string) sketch.Change {
		return sketch.Edit("Deployment shop/web", func(o *model.Object) {
			o.Workload.Template.Pod.Containers = []model.Container{{Name: "linkerd-proxy", Anchors: bundle}}
		})
	}
	asleep := sketch.Without("Pod shop/web-*")
	sketch.Table{
		"injected when it starts": sketch.Gives("", asleep),
		"the old anchor":          sketch.Gives("Deployment shop/web", asleep, spelling(a.old.Anchor)),
		"both":                    sketch.Gives("", asleep, spelling(a.job(TrustBoth).Both())),
		"judged by its pods":      sketch.Gives("", spelling(a.old.Anchor)),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		return sketch.Lines("", a.job(TrustBoth).Dormant(inv, cleanup.FindMesh(inv, sketch.Profile(t, "linkerd"))))
	})
}

func TestGates(t *testing.T) {
	a := newAuthorities(t)
	both := a.job(TrustBoth).Both()
	at := func(stage string) func(*model.Snapshot) string {
		return func(s *model.Snapshot) (answer string) {
			inv, job := cleanup.NewInventory(s), a.job(stage)
			m := cleanup.FindMesh(inv, sketch.Profile(t, "linkerd"))
			for _, w := range cleanup.Workloads(inv, job.Stale(inv, m, s.Time.Add(-time.Minute), job.Wanted().Anchor)) {
				why, _ := WhyUnrollable(inv, m, w)
				answer += fmt.Sprintf("stale %s (%s)\n", w.Ref, why)
			}
			return answer + sketch.Lines("distrusts", Distrustful(inv, m, a.next.Issuer)) + sketch.Lines("",
				Census(inv, m))
		}
	}
	fresh := sketch.Edit("Pod *", func(o *model.Object) { o.Created = o.Created.AddDate(0, 0, 1) })
	hashed := sketch.Annotate("Pod shop/*", "linkerd.io/trust-root-sha256",
		fmt.Sprintf("%x", sha256.Sum256([]byte(both))))
	sketch.Table{
		"the old bundle": sketch.Gives(
			`stale Deployment shop/web () & distrusts Deployment shop/web & pods with "old"`, fresh,
			trusting(a.old.Anchor)),
		"both":        sketch.Gives(`no stale Deployment shop & no distrusts & and "next"`, trusting(both)),
		"only a hash": sketch.Gives("no stale Deployment shop & an earlier bundle", hashed),
		"nothing shown": sketch.Gives("stale Deployment shop/web & does not show & no stale Pod shop/bare ()",
			sketch.Annotate("Pod shop/*", "linkerd.io/trust-root-sha256", "")),
		"opted out since": sketch.Gives("longer opts in", sketch.Annotate("Namespace shop", "linkerd.io/inject", ""),
			sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Template.Annotations = nil })),
	}.Check(t, "linkerd", at(TrustBoth))
	sketch.Table{
		"a leaf of the old issuer": sketch.Gives("stale Deployment shop/web", trusting(both)),
		"restarted since":          sketch.Gives(`2 pods with "old" & and "next" & no stale`, fresh, trusting(both)),
	}.Check(t, "linkerd", at(SwitchIssuer))
	sketch.Table{"still both": sketch.Gives("stale Deployment shop/web", fresh, trusting(both))}.Check(t,
		"linkerd", at(DropOld))
}
