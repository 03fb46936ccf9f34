package model_test

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/model"
)

func TestImpactsAddUp(t *testing.T) {
	of := func(workload, issuer string) model.Impact {
		return model.Impact{
			Restarts:     []model.Restart{{Object: model.Ref{Name: workload}, Times: 1}},
			Certificates: []model.CertificateChange{{Role: "issuer", New: model.CertificateSummary{Subject: issuer}}},
		}
	}
	for want, impact := range map[string]model.Impact{
		"a 2 y": of("a", "x").Then(of("a", "y")), "a 1 y": of("a", "x").Or(of("a", "y")), "a 1 b 1 x": of("a", "x").Then(of("b", "x")),
	} {
		got := ""
		for _, r := range impact.Restarts {
			got += fmt.Sprintf("%s %d ", r.Object.Name, r.Times)
		}
		for _, c := range impact.Certificates {
			got += c.New.Subject
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnAcceptanceCanNameOneObject(t *testing.T) {
	const code = model.UntranslatedPolicy
	route := func(name string) model.Ref { return model.Ref{Kind: "Route", Namespace: "shop", Name: name} }
	for _, c := range []struct {
		allowed []model.Code
		related []model.Ref
		want    model.Severity
	}{
		{[]model.Code{code.For("route", "shop/a")}, []model.Ref{model.NamespaceRef("shop")}, model.Warning},
		{[]model.Code{code.For("Route", "shop/b"), model.HandEdit.For("Route", "shop/a")}, nil, model.Blocker},
		{[]model.Code{code.For("Route", "shop/a")}, []model.Ref{route("b")}, model.Blocker},
		{[]model.Code{code.For("Route", "shop/a"), code.For("Route", "shop/b")}, []model.Ref{route("b")}, model.Warning},
	} {
		findings := model.Findings{model.Finding{Code: code, Severity: model.Blocker, Object: route("a"), Related: c.related}.Offering(model.Allow(code, "go on"))}
		if findings.Accept(c.allowed); findings[0].Severity != c.want {
			t.Errorf("%+v gives a %s", c, findings[0].Severity)
		}
	}
}
