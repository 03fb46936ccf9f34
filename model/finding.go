package model

import (
	"slices"
	"strings"
)

// Severity says what a finding means for the run.
type Severity string

// A blocker stops a change, an error is something broken now, a warning is a risk, and info needs no action.
const (
	Blocker Severity = "blocker"
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Code names a kind of finding. Scripts rely on the spelling.
type Code string

// The finding codes, explained in docs/findings.md.
const (
	ForeignResource   Code = "foreign-resource"
	CustomResources   Code = "custom-resources"
	SharedCRD         Code = "shared-crd"
	VolumeData        Code = "volume-data"
	MeshedWorkload    Code = "meshed-workload"
	StrictPolicy      Code = "strict-policy"
	GitOpsManaged     Code = "gitops-managed"
	IncompleteScan    Code = "incomplete-scan"
	MissingPermission Code = "missing-permission"
	RevisionInUse     Code = "revision-in-use"
	SkippedHook       Code = "skipped-hook"
	NodeState         Code = "node-state"
	ManagedInstall    Code = "managed-install"
	AdmissionRefused  Code = "admission-refused"

	OrphanedAPIService    Code = "orphaned-apiservice"
	UnavailableAPIService Code = "unavailable-apiservice"
	OrphanedWebhook       Code = "orphaned-webhook"
	OrphanedCRD           Code = "orphaned-crd"
	DeadConversionWebhook Code = "dead-conversion-webhook"
	StuckFinalizer        Code = "stuck-finalizer"
	StuckPod              Code = "stuck-pod"
	StrandedObject        Code = "stranded-object"

	PendingRelease      Code = "pending-release"
	OwnershipConflict   Code = "ownership-conflict"
	TerminatingObject   Code = "terminating-object"
	MissingPrerequisite Code = "missing-prerequisite"
	VersionSkip         Code = "version-skip"
	CRDRemoval          Code = "crd-removal"
	StoredVersion       Code = "stored-version"
	RemovedAPI          Code = "removed-api"
	TrustAnchorChange   Code = "trust-anchor-change"
	CarriedValue        Code = "carried-value"
	HandEdit            Code = "hand-edit"
	SettingLost         Code = "setting-lost"
	Retired             Code = "retired"
	UnlistedComponent   Code = "unlisted-component"
	JobInProgress       Code = "job-in-progress"
	DoubleInjection     Code = "double-injection"
	LinkedClusters      Code = "linked-clusters"
	ClusterNetwork      Code = "cluster-network"
	UntranslatedPolicy  Code = "untranslated-policy"
	Drift               Code = "drift"
	GuessedVersion      Code = "guessed-version"
	OwnPod              Code = "own-pod"
	EphemeralBackup     Code = "ephemeral-backup"
	ConfigInvalid       Code = "config-invalid"
	BreakingChange      Code = "breaking-change"
	GateFailed          Code = "gate-failed"

	NotInForce         Code = "not-in-force"
	SplitTrust         Code = "split-trust"
	MissingProxy       Code = "missing-proxy"
	ProxyOutdated      Code = "proxy-outdated"
	ProxyPinned        Code = "proxy-pinned"
	RevisionIgnored    Code = "revision-ignored"
	CertificateExpiry  Code = "certificate-expiry"
	WebhookNoEndpoints Code = "webhook-no-endpoints"
	WebhookUnreachable Code = "webhook-unreachable"
	WebhookCertificate Code = "webhook-certificate"
	WebhookFailsOpen   Code = "webhook-fails-open"
	WebhookRestarting  Code = "webhook-restarting"
	WebhookOverloaded  Code = "webhook-overloaded"
	WorkloadUnready    Code = "workload-unready"
	MissingObject      Code = "missing-object"
	InvalidIdentity    Code = "invalid-identity"
	DisruptionBudget   Code = "disruption-budget"
	Unverified         Code = "unverified"
	BrokenReference    Code = "broken-reference"
	EndOfSupport       Code = "end-of-support"

	NoMatch         Code = "no-match"
	StalePlan       Code = "stale-plan"
	Locked          Code = "locked"
	RestoreConflict Code = "restore-conflict"
	WrongCluster    Code = "wrong-cluster"
	StaleRecord     Code = "stale-record"
	NotRestorable   Code = "not-restorable"
)

// Finding is one thing that the operator should know, with its evidence and the next thing to do.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Object   Ref      `json:"object"`
	Message  string   `json:"message"`
	// Remedy is Advice and Choices as one text.
	Remedy string `json:"remedy"`
	Advice Advice `json:"-"`
	// Related are the other objects that the finding is about.
	Related []Ref `json:"related,omitempty"`
	// Output holds the last lines of a gate's command.
	Output []string `json:"output,omitempty"`
	// Choices are the flags that resolve the finding when added to the same command.
	Choices []Choice `json:"choices,omitempty"`
}

// Choice is a way past a blocker.
type Choice struct {
	Flags  []string `json:"flags"`
	Effect string   `json:"effect"`
}

// Findings is a list of findings.
type Findings []Finding

// Has reports whether any finding has one of the severities.
func (fs Findings) Has(severities ...Severity) bool {
	return slices.ContainsFunc(fs, func(f Finding) bool { return slices.Contains(severities, f.Severity) })
}

// With returns those that have a severity.
func (fs Findings) With(severity Severity) Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return f.Severity != severity })
}

// Sort puts the gravest first and keeps the order within a severity.
func (fs Findings) Sort() {
	order := []Severity{Blocker, Error, Warning, Info}
	slices.SortStableFunc(fs, func(a, b Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
}

// Accept turns into warnings the blockers that offer "--allow CODE" for one of the codes. A code that For has
// narrowed counts for one object.
func (fs Findings) Accept(codes []Code) {
	for i, f := range fs {
		offered := slices.ContainsFunc(f.Choices, func(c Choice) bool { return c.Flags[0] == "--allow" })
		if f.Severity == Blocker && offered && (slices.Contains(codes, f.Code) || f.named(codes)) {
			fs[i].Severity, fs[i].Choices = Warning, nil
		}
	}
}

// For narrows a code, as an acceptance, to one object. path is "namespace/name" or a name.
func (c Code) For(kind, path string) Code {
	return Code(string(c) + "=" + strings.ToLower(kind) + "/" + path)
}

// ChangesWholeRun reports whether accepting a code changes the plan as a whole, so that For cannot narrow it.
func (c Code) ChangesWholeRun() bool {
	return slices.Contains([]Code{
		WrongCluster, CustomResources, DeadConversionWebhook, Unverified, GitOpsManaged, VolumeData,
	}, c)
}

// named reports whether some codes name the finding's object, and any others of its kind that it is about.
func (f Finding) named(codes []Code) bool {
	return !slices.ContainsFunc(append([]Ref{f.Object}, f.Related...), func(ref Ref) bool {
		return ref.Kind == f.Object.Kind && !slices.Contains(codes, f.Code.For(ref.Kind, ref.Path()))
	})
}

// Allow is the choice that accepts a blocker by its code.
func Allow(code Code, effect string) Choice {
	return Choice{Flags: []string{"--allow", string(code)}, Effect: effect}
}
