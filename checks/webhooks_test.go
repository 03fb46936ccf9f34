package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

// answers says how each kind of probe ends: "ok", "plain" for a pod without a proxy, "forbidden", or an error.
type answers map[model.ProbeKind]string

// probe plans the probes of a mesh's injectors, and fills in their answers. It leaves out the kinds that have none.
func (given answers) probe(inv *cleanup.Inventory, m *cleanup.Mesh) {
	probes := slices.Concat(WebhookProbes(inv, m.Injectors(inv)), InjectionProbes(inv, m, ""))
	for _, p := range InjectionProbes(inv, m, "") {
		p.Kind = model.ProbeBurst
		probes = append(probes, p)
	}
	for _, p := range probes {
		answer := model.Answer{Elapsed: time.Millisecond, Pod: &model.Object{Pod: &model.Pod{}}}
		switch text := given[p.Kind]; text {
		case "":
			continue
		case "slow":
			answer.Elapsed = 9 * time.Second
			fallthrough
		case "ok":
			answer.Pod.Pod.Containers = []model.Container{
				{Name: m.Profile.Injection.Proxies[0], Image: "proxy:" + m.Version()},
			}
		case "plain":
		default:
			answer = model.Answer{Error: text, Forbidden: text == "forbidden"}
		}
		p.Answers = slices.Repeat([]model.Answer{answer}, p.Count)
		inv.Probes = append(inv.Probes, p)
	}
}

const callFailed = `failed calling webhook "linkerd-proxy-injector.linkerd.io": `

func TestWebhooksTellTheirFaultsApart(t *testing.T) {
	const secret, host = "Secret " + injector + "-k8s-tls", "linkerd-proxy-injector.linkerd.svc"
	root := sketch.NewCertificate(t, "root", inAYear(t), nil)
	serving := func(name string, ends time.Time, signer *sketch.Certificate) sketch.Change {
		return sketch.All(
			sketch.Holding(secret, "tls.crt", sketch.NewCertificate(t, name, ends, signer)),
			sketch.Edit("Mutating*", func(o *model.Object) { o.Webhooks[0].Backend.CABundle = []byte(root.PEM) }),
		)
	}
	good, works, leaks := serving(host, inAYear(t), root), answers{model.ProbeInjection: "ok"}, answers{
		model.ProbeInjection: "plain",
	}
	rotated := sketch.Edit(secret, func(o *model.Object) { o.Written = o.Created.Add(time.Hour) })
	for name, c := range map[string]struct {
		answers answers
		given   sketch.Change
		want    string
	}{
		"it works":     {works, good, ""},
		"no endpoints": {leaks, sketch.Unready(injector), "error webhook-no-endpoints"},
		"no Service":   {nil, sketch.Without("Service " + injector), "warning orphaned-webhook"},
		"a firewall": {
			answers{model.ProbeInjection: "plain", model.ProbeReach: "i/o timeout"}, good,
			"error webhook-unreachable & timed out",
		},
		"refused": {
			answers{model.ProbeInjection: callFailed + "connection refused"}, good,
			"error webhook-unreachable & are refused",
		},
		"it fails": {
			answers{model.ProbeInjection: callFailed + "EOF"}, good, "error webhook-unreachable & Read the log",
		},
		"rejected": {
			answers{model.ProbeInjection: callFailed + "x509: bad"}, good, "error webhook-certificate & x509",
		},
		"expired": {
			leaks, serving(host, inAYear(t).AddDate(-1, 0, 0), root), "error webhook-certificate & expired",
		},
		"another name": {
			leaks, serving("other.svc", inAYear(t), root), "error webhook-certificate & another name",
		},
		"another signer": {leaks, serving(host, inAYear(t), nil), "error webhook-certificate & not signed"},
		"not served yet": {works, serving(host, inAYear(t), nil), "warning webhook-certificate & work for now"},
		"made at each sync": {
			leaks, sketch.All(serving(host, inAYear(t), nil), sketch.Label(secret, "argocd.argoproj.io/instance",
				"mesh")), "error webhook-certificate & Argo CD",
		},
		"rotated":          {leaks, sketch.All(good, rotated), "error webhook-certificate & kubectl rollout restart"},
		"only reachable":   {answers{model.ProbeReach: "404"}, good, "info unverified & reachable"},
		"not to be probed": {answers{model.ProbeReach: "forbidden"}, good, "info unverified & may not probe"},
		"fail-closed": {
			answers{model.ProbeAdmission: "ok"}, sketch.All(good, sketch.Edit("Mutating*", func(o *model.Object) {
				o.Webhooks[0].FailClosed = true
			})), "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv, m := findMesh(t, sketch.Snapshot(t, "linkerd", c.given), "linkerd")
			c.answers.probe(inv, m)
			sketch.ExpectFindings(t, Webhooks(inv, m, m.Injectors(inv)), c.want)
		})
	}
}
