package rotate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

const rootSource, previousSource = "{secret: {name: root, key: tls.crt}}", "{secret: {name: previous, key: tls.crt}}"

var setups = map[string]func(*testing.T, authorities) *world{
	"linkerd": func(t *testing.T, a authorities) *world { return newWorld(t, a, "linkerd").withLinkerdsOwn() },
	"linkerd's guide": func(t *testing.T, a authorities) *world {
		return newWorld(t, a, "linkerd").withCertManager("linkerd-identity-issuer", false).withBundle(rootSource + "," + previousSource)
	},
	"a bundle of the user's root": func(t *testing.T, a authorities) *world {
		return newWorld(t, a, "linkerd").withCertManager("linkerd-identity-issuer", true).withBundle(rootSource)
	},
	"istio's own CA": func(t *testing.T, a authorities) *world {
		w := newWorld(t, a, "istio")
		w.hold("Secret", w.home, "istio-ca-secret", "ca-cert.pem", a.old.Anchor, "ca-key.pem", a.old.AnchorKey)
		return w
	},
	"istio with cert-manager": func(t *testing.T, a authorities) *world {
		return newWorld(t, a, "istio").withCertManager("cacerts", false)
	},
}

func (w *world) restartOne() {
	for pod := range w.proxies {
		if pod.Namespace == "shop" {
			w.restart(pod)
		}
	}
}

var disturbances = map[string]func(*world){
	"rollback":              func(w *world) { w.rollBack(max(len(w.revisions)-2, 0)); w.restartOne() },
	"rollback to the start": func(w *world) { w.rollBack(0); w.restartOne() },
	"new pod":               (*world).restartOne,
	"deleted secret":        func(w *world) { delete(w.whole, "Secret/"+SecretName) },
	"deleted record":        func(w *world) { w.record = Recorded{} },
}

// Each job either reaches the end that it was asked for, or names the other and reaches that.
func TestEveryPauseOutlivesEveryDisturbance(t *testing.T) {
	a := newAuthorities(t)
	for setup, newSetup := range setups {
		for _, pause := range []string{TrustBoth, SwitchIssuer} {
			for disturbance, disturb := range disturbances {
				for _, back := range []bool{false, true} {
					t.Run(fmt.Sprint(setup, ", ", pause, ", ", disturbance, ", back ", back), func(t *testing.T) {
						w := newSetup(t, a).start()
						before := w.identity()
						sketch.Expect(t, w.run(Request{What: Anchor, Until: pause})+w.breach, "paused & no distrusts")
						disturb(w)
						broken := w.breach
						end := w.run(Request{What: Anchor, Abort: back})
						if end != "done" && disturbance == "deleted secret" && strings.HasSuffix(end, " --abort\n") != back {
							back = !back
							end = w.run(Request{What: Anchor, Abort: back})
						}
						w.expectEnd(end, before, back, broken)
					})
				}
			}
		}
	}
}

func (w *world) expectEnd(end string, before identity.Pair, back bool, broken string) {
	w.t.Helper()
	anchors := identity.Parse(w.identity().Anchor)
	if end != "done" || w.breach != broken || w.distrust() != "" || len(anchors) != 1 || anchors[0].Equal(identity.Parse(before.Anchor)[0]) != back {
		w.t.Fatalf("%s, with %s. %s. %s", end, Describe(w.identity().Anchor), w.breach, w.distrust())
	}
	for pod, held := range w.proxies {
		if len(identity.Parse(held.Anchor)) != 1 {
			w.t.Errorf("%s still trusts both", pod)
		}
	}
	for name := range w.whole {
		if strings.Contains(name, SecretName) {
			w.t.Errorf("%s is left", name)
		}
	}
}

func TestARotationIsKilledAtEachStep(t *testing.T) {
	a := newAuthorities(t)
	for setup, newSetup := range setups {
		t.Run(setup, func(t *testing.T) {
			// One world is killed again and again, and each of the others is taken back after one kill.
			w := newSetup(t, a).start()
			before, end := w.identity(), errKilled.Error()
			for limit := 0; end == errKilled.Error(); limit++ {
				w.writes = limit
				end = w.run(Request{What: Anchor})
			}
			w.expectEnd(end, before, false, "")
			for limit := 1; ; limit += 3 {
				w := newSetup(t, a).start()
				before := w.identity()
				if w.writes = limit; w.run(Request{What: Anchor}) == "done" || w.record.Phase == FinishPhase {
					break
				}
				w.expectEnd(w.run(Request{What: Anchor, Abort: true}), before, true, "")
			}
		})
	}
}

func TestWhatOthersDidInAPauseStays(t *testing.T) {
	a := newAuthorities(t)
	for _, back := range []bool{false, true} {
		w := setups["linkerd"](t, a).start()
		w.run(Request{What: Anchor, Until: TrustBoth})
		renewed := a.old
		if err := renewed.Delegate(identity.Named("theirs", 1000*time.Hour), w.now); err != nil {
			t.Fatal(err)
		}
		w.hold("ConfigMap", w.home, "linkerd-identity-trust-roots", "ca-bundle.crt", w.identity().Anchor+"\n"+a.stranger.Anchor)
		w.hold("Secret", w.home, "linkerd-identity-issuer", "crt.pem", renewed.Issuer, "key.pem", renewed.IssuerKey)
		end := w.run(Request{What: Anchor, Abort: back})
		sketch.Expect(t, end+" "+worded(w.identity()), map[bool]string{false: "done root.linkerd.cluster.local, stranger, old issuer", true: "done old, stranger, theirs"}[back])
	}
}

func TestAnIdentityOfNeitherEndHasAWayOut(t *testing.T) {
	a := newAuthorities(t)
	for want, disturb := range map[string]func(*world){
		"another issuer": func(w *world) {
			w.hold("Secret", w.home, "linkerd-identity-issuer", "crt.pem", a.stranger.Issuer, "key.pem", a.stranger.IssuerKey)
		},
		"holds no issuer": func(w *world) { delete(w.whole, "Secret/linkerd-identity-issuer") },
		"has been deleted": func(w *world) {
			w.record.Job = Job{}
			delete(w.whole, "Secret/"+SecretName)
		},
	} {
		w := setups["linkerd"](t, a).start()
		w.run(Request{What: Anchor, Until: TrustBoth})
		disturb(w)
		for _, back := range []bool{false, true} {
			sketch.Expect(t, w.run(Request{What: Anchor, Abort: back}), want+" & kubectl delete ConfigMap/record")
		}
	}
}

func TestAnOfflineRootSignsARequest(t *testing.T) {
	a := newAuthorities(t)
	w := setups["linkerd"](t, a).start()
	asking := Request{What: Issuer, CSRFile: "issuer.csr"}
	sketch.Expect(t, w.run(asking), "paused")
	sketch.Expect(t, w.run(Request{What: Issuer}), "blocker missing-prerequisite & --issuer-cert")
	sketch.Expect(t, w.run(Request{What: Anchor}), "blocker job-in-progress")
	sketch.Expect(t, w.run(Request{What: Issuer, Given: identity.Pair{Issuer: a.next.Issuer}}), "not made from the job's request")
	s := w.look(asking)
	sketch.Expect(t, sketch.Worded(Unrecorded(s.Inv, s.Mesh)), "warning job-in-progress")
	// The key of an issuer that is there already stands in for one that the request's signer would be asked about.
	for want, answer := range map[string]identity.Pair{"does not chain": a.stranger, "<nil>": a.old} {
		job := s.Stored
		job.New.IssuerKey, s.Given.Issuer = answer.IssuerKey, answer.Issuer
		_, err := s.Resume(job)
		sketch.Expect(t, fmt.Sprint(err), want)
	}
	lost := *w
	lost.whole = maps.Clone(w.whole)
	delete(lost.whole, "Secret/"+SecretName)
	sketch.Expect(t, lost.run(Request{What: Issuer}), "blocker invalid-identity & a new request")
	sketch.Expect(t, w.run(Request{What: Issuer, Abort: true})+worded(w.identity()), "doneold, old issuer")
}

func TestAnAbortAfterTheLastChangeIsNoSuccess(t *testing.T) {
	w := setups["linkerd"](t, newAuthorities(t)).start()
	for _, c := range []struct {
		abort, back bool
		want        string
	}{{true, false, "had finished the rotation"}, {true, true, "<nil>"}, {false, false, "<nil>"}} {
		_, err := w.look(Request{What: Issuer, Abort: c.abort}).Resume(Job{What: Issuer, Back: c.back})
		sketch.Expect(t, fmt.Sprint(err), c.want)
	}
}

func TestWhatCertManagerCannotDo(t *testing.T) {
	a := newAuthorities(t)
	guide := func() *world { return setups["linkerd's guide"](t, a).start() }
	w := guide()
	w.writes = 2
	sketch.Expect(t, w.run(Request{What: Issuer})+w.run(Request{What: Issuer, Abort: true}), "killed & cannot make it again")
	sketch.Expect(t, w.run(Request{What: Issuer}), "done")

	w = setups["linkerd's guide"](t, a).withBundle(rootSource).start()
	before := w.identity()
	w.issue("root")
	w.manageTrust()
	sketch.Expect(t, sketch.Worded(w.look(Request{}).Unarranged()), "error certificate-expiry & lost the old one")
	sketch.Expect(t, w.run(Request{What: Issuer}), "holds another anchor")
	sketch.Expect(t, w.run(Request{What: Anchor, Until: SwitchIssuer})+w.run(Request{What: Anchor, Abort: true}), "paused & key has left the cluster")
	w.expectEnd(w.run(Request{What: Anchor}), before, false, "")

	w = guide()
	w.put("{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {namespace: linkerd, name: other}, spec: {issuerRef: {name: ca}}}")
	w.whole["Certificate/root"].Object["spec"] = map[string]any{"privateKey": map[string]any{"rotationPolicy": "Never"}}
	w.whole["Certificate/linkerd-identity-issuer"].Object["status"] = map[string]any{"renewalTime": w.now.UTC().Format("2006-01-02T15:04:05Z")}
	sketch.Expect(t, w.run(Request{What: Anchor}), "The same CA signs Certificate linkerd/other & remedy for a leak & within an hour")

	w = guide()
	delete(w.whole, "Issuer/ca")
	sketch.Expect(t, w.run(Request{What: Anchor}), "must be the CA that will sign it")
	sketch.Expect(t, w.run(Request{What: Anchor, Given: identity.Pair{Anchor: a.next.Anchor}}), `Have it issued under "next"`)

	w = guide()
	delete(w.whole, "Bundle/roots")
	sketch.Expect(t, w.run(Request{What: Anchor}), "hold no new one yet")
	sketch.Expect(t, w.run(Request{What: Anchor, Given: identity.Pair{Anchor: a.next.Anchor}}), "Change the bundle's sources")

	w = setups["a bundle of the user's root"](t, a).start()
	w.put("{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {namespace: flux, name: trust}}")
	w.whole["Bundle/roots"].SetLabels(map[string]string{"kustomize.toolkit.fluxcd.io/name": "trust", "kustomize.toolkit.fluxcd.io/namespace": "flux"})
	sketch.Expect(t, w.run(Request{What: Anchor}), "Bundle roots must change & Commit that")
}

func TestGuardsOfThoseWhoHoldTheAnchorElsewhere(t *testing.T) {
	a := newAuthorities(t)
	ztunnel := func(version string) sketch.Change {
		return sketch.Add("apps/v1", "DaemonSet", "istio-system/ztunnel", "metadata: {labels: {app.kubernetes.io/name: ztunnel}}, "+
			"spec: {template: {spec: {containers: [{name: istio-proxy, image: 'ztunnel:"+version+"'}]}}}")
	}
	machine := sketch.Add("networking.istio.io/v1", "WorkloadEntry", "shop/vm", "")
	for _, c := range []struct {
		mesh, want string
		change     sketch.Change
	}{
		{"istio", "blocker missing-prerequisite & ztunnel 1.25.2 reads only one", ztunnel("1.25.2")},
		{"istio", "done", ztunnel("1.24.6")},
		{"istio", "done", machine},
		{"istio", "blocker trust-anchor-change & shop/vm & --until trust-both", sketch.All(machine, sketch.Field("WorkloadEntry *", "spec.serviceAccount", "vm"))},
		{"istio", "another program signs", sketch.Field("Deployment istio-system/istiod", "spec.template.spec.containers", `"name":"ENABLE_CA_SERVER","value":"false"`)},
		{"linkerd", "blocker trust-anchor-change & shop/vm", sketch.Add("workload.linkerd.io/v1beta1", "ExternalWorkload", "shop/vm", "")},
		{"linkerd", "blocker linked-clusters", sketch.Add("v1", "ServiceAccount", "multi/linkerd-service-mirror-remote-access-default", "")},
	} {
		w := newWorld(t, a, c.mesh, c.change)
		if w.hold("Secret", w.home, "istio-ca-secret", "ca-cert.pem", a.old.Anchor, "ca-key.pem", a.old.AnchorKey); c.mesh == "linkerd" {
			w.withLinkerdsOwn()
		}
		sketch.Expect(t, w.start().run(Request{What: Anchor}), c.want)
	}
	w := newWorld(t, a, "istio", ztunnel("1.30.3")).withCertManager("cacerts", false).start()
	sketch.Expect(t, w.run(Request{What: Anchor}), "keeps no second one")

	w = setups["linkerd"](t, a).start()
	s, peers := w.look(Request{What: Anchor}), map[string]Peer{}
	for _, name := range []string{"eu", "us"} {
		peers[name] = Peer{Old: hashOf(a.old.Anchor), Context: name}
	}
	s.Share.Peers = peers
	job, _, err := s.Begin()
	if err != nil || !slices.Equal(job.Contexts(), []string{"eu", "us"}) {
		t.Fatal(job.Contexts(), err)
	}
	sketch.ExpectFindings(t, job.Guards(job.Position(s), s), "blocker linked-clusters & began on eu, us")
	s.Share.InStep = 1
	sketch.ExpectFindings(t, job.Guards(job.Position(s), s), "")
}

func TestOddButRealSetupsAreRotated(t *testing.T) {
	a := newAuthorities(t)
	t.Run("istiod's own CA is deleted in a pause", func(t *testing.T) {
		w := setups["istio's own CA"](t, a).start()
		before := w.identity()
		w.run(Request{What: Anchor, Until: SwitchIssuer})
		delete(w.whole, "Secret/istio-ca-secret")
		w.expectEnd(w.run(Request{What: Anchor, Abort: true}), before, true, "")
	})
	t.Run("the old anchor goes before the restarts", func(t *testing.T) {
		w := setups["a bundle of the user's root"](t, a).start()
		before := w.identity()
		w.run(Request{What: Anchor, Until: TrustBoth})
		for limit := 0; !w.look(Request{}).Stored.Written || w.look(Request{}).Stored.Stage != SwitchIssuer; limit++ {
			w.writes = limit
			w.run(Request{What: Anchor, Until: SwitchIssuer})
		}
		w.withBundle(rootSource).manageTrust()
		w.writes = -1
		w.expectEnd(w.run(Request{What: Anchor}), before, false, "")
	})
	t.Run("a revision without pods, and a CA that istiod keeps in cacerts", func(t *testing.T) {
		w := newWorld(t, a, "istio", sketch.Without("Pod istio-system/istiod-canary-*"))
		w.hold("Secret", w.home, "cacerts", "ca-cert.pem", a.old.Anchor, "ca-key.pem", a.old.AnchorKey, "root-cert.pem", a.old.Anchor, "istio-generated", "")
		sketch.Expect(t, w.start().run(Request{What: Anchor})+fmt.Sprint(w.whole["Secret/cacerts"]), "done & no istio-generated")
	})
	t.Run("one file has the issuer and its key", func(t *testing.T) {
		w := setups["linkerd"](t, a).start()
		given := identity.Pair{Anchor: a.next.Anchor, Issuer: a.next.Issuer + a.next.IssuerKey, IssuerKey: a.next.IssuerKey}
		sketch.Expect(t, w.run(Request{What: Anchor, Given: given})+w.identity().Issuer, "done & no PRIVATE")
	})
	t.Run("the issuer has expired", func(t *testing.T) {
		lapsed := a.old
		if err := lapsed.Delegate(identity.Named("lapsed", time.Hour), a.now.Add(-2*time.Hour)); err != nil {
			t.Fatal(err)
		}
		s := a.seeing(t, "linkerd", Live{Pair: lapsed})
		s.What = Anchor
		if job, _, err := s.Begin(); err != nil || !job.Short {
			t.Error("a signer that cannot start would be restarted", err)
		}
	})
}
