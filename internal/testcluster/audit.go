package testcluster

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// Request is one request that the operator's kubeconfig made.
type Request struct {
	Verb string
	URI  string
	// Resource, with any subresource, and Name are empty for discovery.
	Resource  string
	Namespace string
	Name      string
}

// Writes reports whether the request could change anything. Access reviews and dry runs cannot.
func (r Request) Writes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && r.Resource != "selfsubjectaccessreviews" && !strings.Contains(r.URI, "dryRun=All")
}

// Requests reads the API server's audit log, in the order in which the requests arrived.
func (c *Cluster) Requests() ([]Request, error) {
	log, err := os.ReadFile(c.path("audit.log"))
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	var events []auditv1.Event
	for line := range bytes.Lines(log) {
		var event auditv1.Event
		// A watch is logged twice, and the last line may be half written.
		if json.Unmarshal(line, &event) == nil && (event.Verb != "watch" || event.Stage == auditv1.StageResponseStarted) {
			events = append(events, event)
		}
	}
	slices.SortStableFunc(events, func(a, b auditv1.Event) int {
		return a.RequestReceivedTimestamp.Compare(b.RequestReceivedTimestamp.Time)
	})
	requests := make([]Request, len(events))
	for i, event := range events {
		requests[i] = Request{Verb: event.Verb, URI: event.RequestURI}
		if o := event.ObjectRef; o != nil {
			requests[i].Resource, requests[i].Namespace, requests[i].Name = strings.TrimSuffix(o.Resource+"/"+o.Subresource, "/"), o.Namespace, o.Name
		}
	}
	return requests, nil
}
