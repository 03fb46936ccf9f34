package model

import (
	"strconv"
	"strings"
	"time"
)

// Helm's marks on the objects that it manages.
const (
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	ResourcePolicyAnnotation   = "helm.sh/resource-policy"
	ManagedByLabel             = "app.kubernetes.io/managed-by"
)

// Release is what Helm's records say about one release. It holds no values and no manifest text.
type Release struct {
	// Namespace is the one that the chart was installed into. Flux keeps the records in another.
	Namespace string
	Name      string
	Revision  int
	// DeployedRevision is the newest revision that was deployed successfully, or 0.
	DeployedRevision int
	// DeployedVersion is that revision's app version, and DeployedChart its chart's, without any build suffix.
	DeployedVersion string
	DeployedChart   string
	Status          string
	Updated         time.Time
	Chart           string
	ChartVersion    string
	AppVersion      string
	// Sources are the chart's home and source addresses.
	Sources []string
	// HasSubcharts is set if the chart has dependencies, of whose crds/ folders Helm keeps no record.
	HasSubcharts bool
	// Subcharts names the charts that the release's own depends on.
	Subcharts []string
	// Mentions holds those of the cluster's volume drivers and start-up taints that the manifests name.
	Mentions []string
	// ServerSide is set if Helm 4 applied the release server-side.
	ServerSide bool
	// Objects are those of every revision from the last deployed one on.
	Objects []Declared
	Hooks   []Hook
	// Records are the Secrets or ConfigMaps that store the revisions, oldest first.
	Records []*Object
	// OtherProxySettings are the times at which a control plane gave proxies other settings than it does now.
	// They are known only to a look that has read the release's earlier revisions.
	OtherProxySettings []Period
	// Supposed is set if Helm has no record, and the release was worked out from a file or an Argo CD Application.
	Supposed bool
	// Unreadable says why a record could not be decoded.
	Unreadable string
}

// Period lasts from one time until just before another.
type Period struct{ From, Until time.Time }

// Includes reports whether a time lies in the period.
func (p Period) Includes(t time.Time) bool { return !t.Before(p.From) && t.Before(p.Until) }

// Path is "namespace/name".
func (r *Release) Path() string { return r.Namespace + "/" + r.Name }

// StorageNamespace is the one that holds the records.
func (r *Release) StorageNamespace() string {
	if len(r.Records) == 0 {
		return r.Namespace
	}
	return r.Records[0].Namespace
}

// Pending reports whether an install, upgrade or rollback began and never ended.
func (r *Release) Pending() bool { return strings.HasPrefix(r.Status, "pending-") }

// RevisionOf returns the revision that a release record stores.
func RevisionOf(record *Object) int {
	revision, _ := strconv.Atoi(record.Name[strings.LastIndex(record.Name, ".v")+2:])
	return revision
}

// JobLabel names the job of meshctl's that wrote a record. Helm copies labels to later revisions, so it ends in
// the revision that it is true of.
const JobLabel = "meshctl.io/job"

// JobOf names the job that wrote a record, if one did.
func JobOf(record *Object) string {
	if record.Labels[JobLabel] == "" {
		return ""
	}
	job, own := strings.CutSuffix(record.Labels[JobLabel], "."+strconv.Itoa(RevisionOf(record)))
	if !own {
		return ""
	}
	return job
}

// Declared is an object that a release's manifest, hooks or crds/ folder name.
type Declared struct {
	Ref
	Labels map[string]string
	// Keep is set by Helm's resource policy.
	Keep bool
	// Chart is the chart or subchart whose template made the object.
	Chart string
}

// Hook is an object that Helm creates around an operation, in the order of Release.Hooks.
type Hook struct {
	Ref
	Events []string
}

// EverDeployed reports whether some revision of the release has been deployed, and the release not uninstalled since.
func (r *Release) EverDeployed() bool {
	for _, record := range r.Records {
		if status := record.Labels["status"]; status == "deployed" || status == "superseded" {
			return r.Status != "uninstalled"
		}
	}
	return false
}
