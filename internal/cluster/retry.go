package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
)

const (
	firstBackoff = 20 * time.Millisecond
	maxBackoff   = 2 * time.Second
	// webhookPatience covers a webhook whose pod has only just become ready.
	webhookPatience = 5 * time.Second
	// firstContactTries is how often a server that has never answered is tried.
	firstContactTries = 5
	maxErrorBody      = 1 << 20
)

// link is what all requests to one cluster know about the connection.
type link struct {
	patience time.Duration
	answered atomic.Bool
	skew     atomic.Int64
}

func (l *link) clockSkew() time.Duration { return time.Duration(l.skew.Load()) }

func (l *link) note(response *http.Response) {
	l.answered.Store(true)
	if served, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		// The header has whole seconds, so a small difference says nothing.
		if skew := time.Until(served); skew.Abs() > 3*time.Second {
			l.skew.Store(int64(skew))
		} else {
			l.skew.Store(0)
		}
	}
}

type patienceKey struct{}

// withPatience limits how long server errors are retried, for requests whose failure is itself the answer.
func withPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// retrier repeats requests through throttling, server errors and broken connections.
// Every write that goes through it is idempotent, or is a create, whose lost answer it recovers.
type retrier struct {
	next http.RoundTripper
	link *link
}

func (r *retrier) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
		_ = request.Body.Close()
	}
	start, backoff, mayHaveLanded := time.Now(), firstBackoff, false
	for try := 1; ; try++ {
		response, answer, err := r.once(request, body)
		if err == nil && mayHaveLanded {
			if recovered := r.recoverCreate(request, response, answer); recovered != nil {
				return recovered, nil
			}
		}
		pause := backoff
		if err == nil {
			if seconds, parseErr := strconv.Atoi(response.Header.Get("Retry-After")); parseErr == nil {
				pause = max(pause, time.Duration(seconds)*time.Second)
			}
			// client-go would start its own retries on seeing this.
			response.Header.Del("Retry-After")
		}
		if time.Since(start)+pause > r.patienceFor(request, body, response, answer, err, try) {
			return response, err
		}
		mayHaveLanded = mayHaveLanded || err != nil || response.StatusCode >= http.StatusInternalServerError
		select {
		case <-request.Context().Done():
			return response, err
		case <-time.After(pause):
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// once reads the whole answer, except a watch's, so that a connection that drops midway is retried too.
func (r *retrier) once(request *http.Request, body []byte) (*http.Response, []byte, error) {
	ctx, watching := request.Context(), request.URL.Query().Get("watch") == "true"
	if !watching {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.requestTimeout())
		defer cancel()
	}
	attempt := request.Clone(ctx)
	if body != nil {
		attempt.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, err := r.next.RoundTrip(attempt)
	if err != nil {
		return nil, nil, err
	}
	r.link.note(response)
	if watching && response.StatusCode == http.StatusOK {
		return response, nil, nil
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), maxErrorBody)+bytes.MinRead))
	_, err = buffer.ReadFrom(response.Body)
	_ = response.Body.Close()
	if err != nil {
		return nil, nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(buffer.Bytes()))
	return response, buffer.Bytes(), nil
}

// requestTimeout outlasts the API server's own limit of a minute, except for a server that has never answered.
func (r *retrier) requestTimeout() time.Duration {
	if !r.link.answered.Load() {
		return min(15*time.Second, max(r.link.patience, time.Second))
	}
	return 70 * time.Second
}

// patienceFor says for how long, from the first try, this outcome is worth repeating.
func (r *retrier) patienceFor(
	request *http.Request, body []byte, response *http.Response, answer []byte, err error, try int,
) time.Duration {
	patience := r.link.patience
	if err != nil {
		var untrusted *tls.CertificateVerificationError
		hopeless := !r.link.answered.Load() && (try >= firstContactTries || errors.Is(err, context.DeadlineExceeded))
		if hopeless || errors.As(err, &untrusted) || request.Context().Err() != nil {
			return 0
		}
		return patience
	}
	limit, limited := request.Context().Value(patienceKey{}).(time.Duration)
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests && !bytes.Contains(answer, []byte("storage is (re)initializing")):
		return patience
	case code == http.StatusConflict && request.Method != http.MethodPost:
		// With no precondition of ours, the conflict was the server's own.
		if !bytes.Contains(body, []byte(`"resourceVersion"`)) && !bytes.Contains(body, []byte(`"uid"`)) &&
			bytes.HasPrefix(body, []byte("{")) {
			return min(patience, webhookPatience)
		}
	case code != http.StatusTooManyRequests && code < http.StatusInternalServerError, code == http.StatusNotImplemented:
	case bytes.Contains(answer, []byte("conversion webhook for")):
	case limited:
		return limit
	case bytes.Contains(answer, []byte("failed calling webhook")):
		return min(patience, webhookPatience)
	default:
		return patience
	}
	return 0
}

// recoverCreate turns "already exists" into the answer that an earlier try earned and never got.
func (r *retrier) recoverCreate(request *http.Request, response *http.Response, answer []byte) *http.Response {
	if request.Method != http.MethodPost || response.StatusCode != http.StatusConflict {
		return nil
	}
	// The answer may be JSON or protobuf.
	decoded, _, _ := clientscheme.Codecs.UniversalDeserializer().Decode(answer, nil, nil)
	status, ok := decoded.(*metav1.Status)
	if !ok || status.Reason != metav1.StatusReasonAlreadyExists || status.Details == nil {
		return nil
	}
	get := request.Clone(request.Context())
	get.Method, get.Body, get.GetBody, get.ContentLength = http.MethodGet, nil, nil, 0
	get.URL.Path = strings.TrimSuffix(get.URL.Path, "/") + "/" + status.Details.Name
	get.URL.RawPath = ""
	get.URL.RawQuery = ""
	if existing, err := r.RoundTrip(get); err == nil && existing.StatusCode == http.StatusOK {
		return existing
	}
	return nil
}

// bound ties requests to a context.
type bound struct {
	next http.RoundTripper
	ctx  context.Context
}

func (b *bound) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := b.ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(b.ctx, cancel)
	return b.next.RoundTrip(request.WithContext(ctx))
}
