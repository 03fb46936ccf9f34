package model

import (
	"crypto/x509"
	"time"
)

// Certificate is a public certificate and the data key that it was found under.
type Certificate struct {
	DataKey string
	// Bundle is the whole text that the certificate came from, if that is public.
	Bundle string
	// HasKey is set if the same Secret holds the certificate's private key.
	HasKey bool
	*x509.Certificate
}

// CertificateFault says why a Secret or ConfigMap gave no certificate.
type CertificateFault struct {
	// DataKey is the entry that cannot be parsed. It is empty if the object could not be read.
	DataKey string
	Cause   string
}

// ProbeKind says what a probe tried.
type ProbeKind string

// The kinds of probe. All of them go through the API server.
const (
	// ProbeInjection creates pods as a dry run and looks for a proxy in the answer.
	ProbeInjection ProbeKind = "injection"
	// ProbeBurst does the same with many pods at once.
	ProbeBurst ProbeKind = "burst"
	// ProbeStart creates one like a namespace's own, to see whether admission there accepts it with its proxy.
	ProbeStart ProbeKind = "start"
	// ProbeAdmission makes a dry-run write that a webhook matches.
	ProbeAdmission ProbeKind = "admission"
	// ProbeReach asks the API server to connect to a webhook's Service. It ignores certificates.
	ProbeReach ProbeKind = "reach"
)

// Probe is a request to make, and after it is made, what came back.
type Probe struct {
	Kind ProbeKind
	// Configuration and Webhook name the webhook under test.
	Configuration Key
	Webhook       string
	Backend       Backend
	// Object is what a dry run creates, or updates if that is the Operation.
	Operation string
	Object    *Object
	Count     int
	Timeout   time.Duration
	Answers   []Answer
}

// Answer is the outcome of one request of a probe.
type Answer struct {
	Elapsed time.Duration
	// Pod is the pod as admitted.
	Pod       *Object
	Error     string
	Forbidden bool
	TimedOut  bool
}

// DryRun is a write that a plan needs, to be put to admission beforehand.
type DryRun struct {
	// Operation is CREATE, UPDATE or DELETE.
	Operation string
	Target
	// OfPod asks about a pod from the object's template, and not about the object.
	OfPod bool
	// Release is the "namespace/name" of the release whose chart gives the object's new content, if any.
	Release string
}
