package settings

import (
	"strings"

	"github.com/meshctl/meshctl/model"
)

// immutable holds the fields, beside selectors and roles, that the API server lets no write change.
var immutable = map[model.Type]model.Pattern{
	model.TypeStatefulSet: "spec.volumeClaimTemplates*|spec.serviceName|spec.podManagementPolicy",
	model.TypeJob:         "spec.template.spec.*containers[*|spec.completionMode",
	model.TypeSecret:      "type",
	model.TypeClaim:       "spec.storageClassName|spec.accessModes*|spec.volumeMode",
	model.TypeService:     "spec.clusterIP",

	"PriorityClass.scheduling.k8s.io": "value|preemptionPolicy",
	"StorageClass.storage.k8s.io":     "provisioner|parameters.*|reclaimPolicy|volumeBindingMode",
}

// Immutable returns the first field that cannot go from one form of an object to another, or "".
func Immutable(t model.Type, was, now Fields) string {
	fields, known := immutable[t]
	if was["immutable"] == "true" {
		fields, known = "data.*|binaryData.*|immutable", true
	}
	if !known {
		return ""
	}
	for _, path := range differingPaths(was, now) {
		// What a manifest leaves out, the API server fills in again, but for a claim's size.
		left := now[path] == "" && !strings.HasSuffix(path, ".requests.storage") && was["immutable"] != "true"
		if fields.Matches(path) && !left && !strings.Contains(path, "].status.") {
			return path
		}
	}
	return ""
}
