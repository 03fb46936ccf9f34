package verify

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// CertificatesIn returns the certificates in the data of a Secret or, with public, of a ConfigMap.
func CertificatesIn(data map[string][]byte, public bool) (found []model.Certificate, faults []model.CertificateFault) {
	for _, dataKey := range slices.Sorted(maps.Keys(data)) {
		text := string(data[dataKey])
		certificates, err := cert.ParseCertsPEM(data[dataKey])
		// The parser passes over a block that is cut short or garbled.
		if err == nil && len(certificates) < strings.Count(text, "-----BEGIN CERTIFICATE-----") {
			err = errors.New("one of its blocks is damaged")
		}
		if err != nil && strings.TrimSpace(text) != "" && quirks.CertificateKeys.Matches(dataKey) {
			faults = append(faults, model.CertificateFault{DataKey: dataKey, Cause: err.Error()})
		}
		for i, c := range certificates {
			entry := model.Certificate{DataKey: dataKey, Certificate: c}
			if public && !strings.Contains(text, "PRIVATE KEY") {
				entry.Bundle = text
			}
			for _, other := range data {
				entry.HasKey = entry.HasKey || i == 0 && c.IsCA && identity.Matches(text, string(other))
			}
			found = append(found, entry)
		}
	}
	return found, faults
}
