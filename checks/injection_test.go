package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestInjectionAndBurst(t *testing.T) {
	for name, c := range map[string]struct {
		answer, injection, burst string
		given                    []sketch.Change
	}{
		"it injects": {answer: "ok", burst: "info webhook-overloaded"},
		"slowly":     {answer: "slow", burst: "warning webhook-overloaded"},
		"it fails open": {
			answer: "plain", injection: "error webhook-fails-open & 5 of 5", burst: "error webhook-overloaded",
		},
		"the pod is refused": {answer: "quota", injection: "info unverified & quota", burst: "info unverified"},
		"for what it injected": {
			answer: `violates PodSecurity: container "linkerd-init"`, burst: "info webhook-overloaded",
		},
		"it denies the pod": {
			answer:    `admission webhook "linkerd-proxy-injector.linkerd.io" denied the request: "linkerd-proxy" is broken`,
			injection: "error admission-refused & 5 of 5", burst: "error webhook-overloaded",
		},
		"it breaks the pod": {
			answer:    `Pod "meshctl-probe-a" is invalid: spec.containers[1].image: Required value`,
			injection: "error admission-refused & Required value", burst: "error webhook-overloaded",
		},
		"another webhook denies it": {
			answer: `admission webhook "policy.example" denied the request`, injection: "info unverified", burst: "info unverified",
		},
		"no probe": {injection: "info unverified & meshctl check linkerd"},
		"no injector": {
			injection: "error webhook-fails-open & meshctl upgrade linkerd",
			given:     []sketch.Change{sketch.Without("Mutating*")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv, m := findMesh(t, sketch.Snapshot(t, "linkerd", c.given...), "linkerd")
			answers{model.ProbeInjection: c.answer, model.ProbeBurst: c.answer}.probe(inv, m)
			findings, notes := Injection(inv, m)
			sketch.ExpectFindings(t, findings, c.injection)
			sketch.ExpectFindings(t, Burst(inv, m), c.burst)
			if proved := c.injection == ""; proved != (len(notes) == 1) {
				t.Errorf("notes: %q", notes)
			}
		})
	}
}
