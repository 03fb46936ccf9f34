package settings

import (
	"bytes"
	"crypto/x509"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// generatedKey is the kind that Helm's functions make. A preview has quicker ones in their place.
const generatedKey = "RSA 2048"

// ReplacedCertificates lists those that a write takes out of an object. twin is a second rendering of it.
func ReplacedCertificates(live, after, twin *unstructured.Unstructured) (changes []model.CertificateChange) {
	was, now, second := certificatesIn(live), certificatesIn(after), certificatesIn(twin)
	kept := slices.Concat(slices.Collect(maps.Values(now))...)
	for _, key := range slices.Sorted(maps.Keys(was)) {
		for i, old := range was[key] {
			if slices.ContainsFunc(kept, old.Equal) {
				continue
			}
			kept = append(kept, old)
			change := model.CertificateChange{Object: apiobject.RefOf(live), Role: "serving", Old: model.Summarise(old)}
			if old.IsCA && old.CheckSignatureFrom(old) == nil {
				change.Role = "anchor"
			} else if old.IsCA {
				change.Role = "issuer"
			}
			if i < len(now[key]) {
				if change.New = model.Summarise(now[key][i]); i < len(second[key]) &&
					!second[key][i].Equal(now[key][i]) {
					change.New.Key = generatedKey
				}
			}
			changes = append(changes, change)
		}
	}
	return changes
}

// certificatesIn reads the entries of a Secret or a ConfigMap that are PEM.
func certificatesIn(o *unstructured.Unstructured) map[string][]*x509.Certificate {
	found := map[string][]*x509.Certificate{}
	for key, text := range apiobject.Data(o) {
		if bytes.HasPrefix(bytes.TrimSpace(text), []byte("-----BEGIN")) {
			found[key], _ = cert.ParseCertsPEM(text)
		}
	}
	return found
}
