package helm

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	releasecommon "helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/meshctl/meshctl/model"
)

// RepairRecord makes a stored revision one that Helm can go on from: no longer pending, and with only API versions that
// are served.
func RepairRecord(s *model.Snapshot, holder *unstructured.Unstructured) error {
	return editRecord(holder, func(known *record) {
		known.Manifest = modernise(s, known.Manifest)
		if known.Info.Status.IsPending() {
			known.Info.Status = releasecommon.StatusFailed
			known.Info.Description = "Interrupted; marked as failed by meshctl"
		}
	})
}

// Supersede marks a stored revision as no longer the deployed one.
func Supersede(holder *unstructured.Unstructured) error {
	return editRecord(holder, func(known *record) { known.Info.Status = releasecommon.StatusSuperseded })
}

// Reissue turns a copy of a stored revision into a later one, as a rollback by Helm does.
func Reissue(holder *unstructured.Unstructured, revision int, now time.Time) error {
	holder.SetName(RecordName(holder.GetLabels()["name"], revision))
	return editRecord(holder, func(known *record) {
		known.Info.Status = releasecommon.StatusDeployed
		known.Info.Description = fmt.Sprintf("Rollback to %d, restored by meshctl", known.Version)
		known.Version, known.Info.LastDeployed = revision, now
	})
}

// editRecord changes a revision's number, state or manifest.
// It keeps the fields that it does not know, such as Helm 4's.
func editRecord(holder *unstructured.Unstructured, change func(*record)) error {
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
	change(&known)
	holder.SetLabels(labels.Merge(holder.GetLabels(),
		labels.Set{"status": known.Info.Status.String(), "version": strconv.Itoa(known.Version)}))
	var infoErr, manifestErr error
	fields["info"], infoErr = json.Marshal(known.Info)
	fields["manifest"], manifestErr = json.Marshal(known.Manifest)
	if known.configChanged {
		fields["config"], err = json.Marshal(known.Config)
	}
	fields["version"] = strconv.AppendInt(nil, int64(known.Version), 10)
	text, wholeErr := json.Marshal(fields)
	if err := errors.Join(infoErr, manifestErr, wholeErr, err); err != nil {
		return err
	}
	stored = string(pack(text))
	if inSecret {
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
			if node, err := kyaml.Parse(doc); err == nil {
				node.SetApiVersion(resource.APIVersion)
				doc = node.MustString()
			}
		}
		kept.WriteString("---\n" + doc)
	}
	return kept.String()
}

// RecordName is that of the object which stores a release's revision.
func RecordName(release string, revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, revision)
}
