package model_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"testing"

	"github.com/meshctl/meshctl/model"
)

func TestSummariseNamesTheKindOfKey(t *testing.T) {
	for want, c := range map[string]x509.Certificate{
		"RSA 2048":    {PublicKeyAlgorithm: x509.RSA, PublicKey: &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), 2047)}},
		"ECDSA P-384": {PublicKeyAlgorithm: x509.ECDSA, PublicKey: &ecdsa.PublicKey{Curve: elliptic.P384()}},
		"Ed25519":     {PublicKeyAlgorithm: x509.Ed25519},
	} {
		c.Subject = pkix.Name{CommonName: "root"}
		if got := model.Summarise(&c); got.Key != want || got.Subject != "CN=root" {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestSupposingLeavesTheSnapshotAlone(t *testing.T) {
	secret := func(name string) *model.Object {
		return &model.Object{Ref: model.Ref{APIVersion: "v1", Kind: "Secret", Name: name}, UID: name}
	}
	old, next, now := secret("old"), secret("next"), &model.Snapshot{}
	now.Index([]*model.Object{old})
	later := now.Supposing([]*model.Object{next}, func(o *model.Object) bool { return o == old })
	if now.Get(old.Key()) != old || now.Get(next.Key()) != nil || later.Get(old.Key()) != nil || later.Get(next.Key()) != next {
		t.Errorf("now %v, later %v", now.Objects(), later.Objects())
	}
}
