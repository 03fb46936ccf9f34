package model

import (
	"fmt"
	"slices"
	"testing"
)

func smallSnapshot() *Snapshot {
	crd := &Object{Ref: CRDRef("widgets.example.com"), UID: "crd", CRD: &CRD{Type: "Widget.example.com"}}
	account := &Object{
		Ref: Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "shop", Name: "web"}, UID: "account",
	}
	secret := &Object{Ref: Ref{APIVersion: "v1", Kind: "Secret", Namespace: "shop", Name: "token"}, UID: "secret"}
	secret.Owners = []Owner{{UID: "account", Controller: true}}
	s := &Snapshot{Resources: map[Type]Resource{TypeSecret: {Namespaced: true}, TypeServiceAccount: {Namespaced: true}}}
	s.Index([]*Object{account, secret, crd, {Ref: NamespaceRef("kube-system"), UID: "cluster"}})
	return s
}

func TestSnapshotFindsObjects(t *testing.T) {
	s := smallSnapshot()
	for want, got := range map[string]string{
		"[Secret shop/token ServiceAccount shop/web]":     fmt.Sprint(s.In("shop")),
		"[Secret shop/token]":                             fmt.Sprint(s.Dependents(s.ByUID("account"))),
		"CustomResourceDefinition widgets.example.com":    fmt.Sprint(s.Definition("Widget.example.com")),
		"[ServiceAccount shop/web Namespace kube-system]": fmt.Sprint(s.OfType(TypeServiceAccount, TypeNamespace)),
		"[]":      fmt.Sprint(s.WebhookConfigurations()),
		"cluster": s.ClusterID(),
		"4 sorted": fmt.Sprint(len(s.Objects()), map[bool]string{true: " sorted"}[slices.IsSortedFunc(s.Objects(),
			CompareObjects)]),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyWhatWasReadCanBeAbsent(t *testing.T) {
	for name, c := range map[string]struct {
		gaps                []Gap
		skipped             []Type
		namespaces          []string
		absent, overreached bool
	}{
		"a whole look":            {absent: true},
		"a gap":                   {gaps: []Gap{{Type: TypeSecret}}},
		"a gap that was filled":   {gaps: []Gap{{Type: TypeSecret, Readable: []string{"shop"}}}, absent: true},
		"the type was left out":   {skipped: []Type{TypeSecret}, overreached: true},
		"another type was":        {skipped: []Type{TypePod}, absent: true},
		"the namespace was":       {namespaces: []string{"other"}},
		"only its namespace read": {namespaces: []string{"shop"}, absent: true},
	} {
		s := smallSnapshot()
		s.Gaps = c.gaps
		s.Narrow(c.skipped, c.namespaces)
		absent := s.Absent(Key{Type: TypeSecret, Namespace: "shop", Name: "other"})
		s.OfType(TypeSecret)
		if absent != c.absent || s.Overreached() != c.overreached {
			t.Errorf("%s: absent %t, overreached %t", name, absent, s.Overreached())
		}
	}
}

func TestReleaseIsFoundWhereItIsInstalledOrRecorded(t *testing.T) {
	flux := &Release{Namespace: "shop", Name: "web", Records: []*Object{{Ref: Ref{Namespace: "flux"}}}}
	plain := &Release{Namespace: "other", Name: "web"}
	s := &Snapshot{Releases: []*Release{flux, plain}}
	for namespace, want := range map[string]*Release{"shop": flux, "flux": flux, "other": plain, "default": nil} {
		if got := s.Release(namespace, "web"); got != want {
			t.Errorf("%s: got %+v", namespace, got)
		}
	}
}
