package testcluster

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	DryRun    bool
}

// Writes reports whether the request could change anything. Access reviews and dry runs cannot.
func (r Request) Writes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) &&
		!strings.HasPrefix(r.Resource, "selfsubject") && !r.DryRun
}

// AuditMark is a place in the API server's audit log.
type AuditMark struct {
	offset int64
	time   time.Time
}

// MarkAudit marks the log's end.
func (c *Cluster) MarkAudit() AuditMark {
	mark := AuditMark{time: time.Now()}
	if info, err := os.Stat(c.path("audit.log")); err == nil {
		mark.offset = info.Size()
	}
	return mark
}

// RequestsSince returns the requests that arrived after a mark, in their order.
func (c *Cluster) RequestsSince(mark AuditMark) ([]Request, error) {
	file, err := os.Open(c.path("audit.log"))
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // Nothing was written.
	log, err := io.ReadAll(io.NewSectionReader(file, mark.offset, math.MaxInt64-mark.offset))
	if err != nil {
		return nil, err
	}
	var events []auditv1.Event
	for line := range bytes.Lines(log) {
		var event auditv1.Event
		// A watch is logged twice, and the last line may be half written.
		if json.Unmarshal(line, &event) == nil && event.RequestReceivedTimestamp.After(mark.time) &&
			(event.Verb != "watch" || event.Stage == auditv1.StageResponseStarted) {
			events = append(events, event)
		}
	}
	slices.SortStableFunc(events, func(a, b auditv1.Event) int {
		return a.RequestReceivedTimestamp.Compare(b.RequestReceivedTimestamp.Time)
	})
	requests := make([]Request, len(events))
	for i, event := range events {
		requests[i] = Request{Verb: event.Verb, URI: event.RequestURI, DryRun: isDryRun(event)}
		if o := event.ObjectRef; o != nil {
			requests[i].Resource = strings.TrimSuffix(o.Resource+"/"+o.Subresource, "/")
			requests[i].Namespace = o.Namespace
			requests[i].Name = o.Name
		}
	}
	return requests, nil
}

// isDryRun reads a request as the API server does, which ignores the query of a delete that has a body.
func isDryRun(event auditv1.Event) bool {
	var options metav1.DeleteOptions
	if event.RequestObject != nil && json.Unmarshal(event.RequestObject.Raw, &options) == nil {
		return len(options.DryRun) > 0
	}
	return strings.Contains(event.RequestURI, "dryRun=All")
}
