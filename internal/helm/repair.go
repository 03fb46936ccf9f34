package helm

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/model"
)

// RepairRecord makes a stored revision one that Helm can go on from: no longer pending, and with only API versions that are served.
// It keeps the fields that it does not know, such as Helm 4's.
func RepairRecord(s *model.Snapshot, holder *unstructured.Unstructured) error {
	stored, _, _ := unstructured.NestedString(holder.Object, "data", recordKey)
	data := []byte(stored)
	inSecret := holder.GetKind() == "Secret"
	if inSecret {
		var err error
		if data, err = base64.StdEncoding.DecodeString(stored); err != nil {
			return err
		}
	}
	text, err := unpack(data)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	var known record
	if json.Unmarshal(text, &fields) != nil || json.Unmarshal(text, &known) != nil || known.Info == nil {
		return errors.New("it does not hold a release")
	}
	if known.Info.Status.IsPending() {
		known.Info.Status, known.Info.Description = release.StatusFailed, "Interrupted; marked as failed by meshctl"
		if err := unstructured.SetNestedField(holder.Object, release.StatusFailed.String(), "metadata", "labels", "status"); err != nil {
			return err
		}
	}
	var infoErr, manifestErr error
	fields["info"], infoErr = json.Marshal(known.Info)
	fields["manifest"], manifestErr = json.Marshal(modernise(s, known.Manifest))
	text, err = json.Marshal(fields)
	if err := errors.Join(infoErr, manifestErr, err); err != nil {
		return err
	}
	if stored = string(pack(text)); inSecret {
		stored = base64.StdEncoding.EncodeToString([]byte(stored))
	}
	return unstructured.SetNestedField(holder.Object, stored, "data", recordKey)
}

// modernise moves each object of a removed API to the version that is served, or drops it if its kind is gone.
func modernise(s *model.Snapshot, manifest string) string {
	var kept strings.Builder
	for _, doc := range documents(manifest) {
		h, _ := parseHeader(doc)
		if ref := (model.Ref{APIVersion: h.APIVersion, Kind: h.Kind}); h.Metadata.Name != "" && removedAPI(s, ref) {
			resource, served := s.Resources[ref.Type()]
			if !served {
				continue
			}
			version := regexp.MustCompile(`(?m)((?:^|^\{ *|^\{?\s*")apiVersion"?:\s*["']?)` + regexp.QuoteMeta(h.APIVersion))
			doc = version.ReplaceAllString(doc, "${1}"+resource.APIVersion)
		}
		if strings.TrimSpace(doc) != "" {
			kept.WriteString("---\n" + strings.TrimPrefix(doc, "\n"))
		}
	}
	return kept.String()
}
