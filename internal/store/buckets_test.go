package store

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

func bucketsOn(t *testing.T, handler http.HandlerFunc) *Buckets {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	absent := filepath.Join(t.TempDir(), "absent")
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_ENDPOINT_URL_S3": server.URL, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_CONFIG_FILE": absent,
		"AWS_SHARED_CREDENTIALS_FILE": absent, "AWS_PROFILE": "", "AWS_REGION": "", "AWS_DEFAULT_REGION": "",
	} {
		t.Setenv(name, value)
	}
	return NewBuckets()
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>No.</Message></Error>", code)
}

func TestEncodingIsSentButNotSigned(t *testing.T) {
	b := bucketsOn(t, func(w http.ResponseWriter, r *http.Request) {
		if signature := r.Header.Get("Authorization"); !strings.Contains(signature, "SignedHeaders=") ||
			strings.Contains(signature, "accept-encoding") || r.Header.Get("Accept-Encoding") != "identity" {
			refuse(w, http.StatusForbidden, "SignatureDoesNotMatch")
		}
	})
	ctx, name := t.Context(), "s3://bucket/a"
	_, readErr := b.Read(ctx, name, 1)
	_, listErr := b.List(ctx, name)
	if err := errors.Join(readErr, listErr, b.Write(ctx, name, []byte("a")), b.Delete(ctx, name)); err != nil {
		t.Fatal(err)
	}
}

func TestThrottledWriteWaitsOutTheSecond(t *testing.T) {
	var requests atomic.Int32
	b := bucketsOn(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		}
	})
	if err := b.Write(t.Context(), "s3://bucket/a", []byte("a")); err != nil || requests.Load() != 2 {
		t.Fatal(requests.Load(), err)
	}
	client, _ := b.connect()
	throttled := &awshttp.ResponseError{ResponseError: &smithyhttp.ResponseError{
		Response: &smithyhttp.Response{Response: &http.Response{StatusCode: http.StatusTooManyRequests}},
	}}
	if delay, err := client.Options().Retryer.RetryDelay(1, throttled); err != nil || delay < time.Second {
		t.Fatal(delay, err)
	}
}

func TestBucketIsFollowedToItsRegion(t *testing.T) {
	var misdirected atomic.Int32
	b := bucketsOn(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") && string(body) == "a" {
			return
		} else if strings.HasPrefix(r.URL.Path, "/named/") {
			misdirected.Add(1)
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		}
		refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
	})
	write := func(name string) error { return b.Write(t.Context(), name, []byte("a")) }
	if err := errors.Join(write("s3://named/a"), write("s3://named/b")); err != nil || misdirected.Load() != 1 {
		t.Error(misdirected.Load(), err)
	}
	if err := write("s3://unnamed/a"); !strings.Contains(fmt.Sprint(err), "AWS_REGION") {
		t.Error(err)
	}
}
