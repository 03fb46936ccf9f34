package testcluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// serve accepts the tunnels through which the API server reaches pods.
func (n *Node) serve() error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: n.cluster.path("node.sock")})
	if err != nil {
		return err
	}
	n.listener = listener
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.tunnel(conn)
		}
	}()
	return nil
}

// tunnel leads to a pod's program, to the model of it, or to the kubelet.
func (n *Node) tunnel(conn net.Conn) {
	defer conn.Close() //nolint:errcheck // The other side sees any failure.
	_ = conn.SetDeadline(time.Now().Add(40 * time.Second))
	connect, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	ip, port, _ := net.SplitHostPort(connect.RequestURI)
	if ip == NodeName {
		n.answerOnce(conn, &runningPod{}, n.serveLog)
		return
	}
	n.mu.Lock()
	running, fault := n.byIP[ip], Refusing
	for _, candidate := range n.byIP {
		if candidate.pod.Annotations[HostAnnotation] == ip {
			running = candidate
		}
	}
	var pod *corev1.Pod
	if running != nil {
		pod, fault = running.pod, running.pod.Annotations[FaultAnnotation]
	}
	n.mu.Unlock()
	switch {
	case fault == Firewalled:
		_, _ = io.Copy(io.Discard, conn)
	case fault == Refusing || fault == NeverReady:
		_, _ = io.WriteString(conn, refusal)
	case running.program != nil:
		far, err := running.program.Dial(port)
		if err != nil {
			_, _ = io.WriteString(conn, refusal)
			return
		}
		_ = conn.SetDeadline(time.Time{})
		_, _ = io.WriteString(conn, acceptance)
		Splice(conn, far)
	default:
		n.answerOnce(conn, running, func(w http.ResponseWriter, request *http.Request) {
			if fault == Slow && request.Method == http.MethodPost {
				running.busy.Lock()
				time.Sleep(250 * time.Millisecond)
				running.busy.Unlock()
			}
			n.answer(w, request, pod)
		})
	}
}

// The answers to a request for a tunnel.
const (
	acceptance = "HTTP/1.1 200 OK\r\n\r\n"
	refusal    = "HTTP/1.1 502 connection refused\r\n\r\n"
)

// answerOnce serves a single request, which keeps a dead pod from answering on an old connection.
func (n *Node) answerOnce(conn net.Conn, running *runningPod, handle http.HandlerFunc) {
	_, _ = io.WriteString(conn, acceptance)
	secure := tls.Server(conn, &tls.Config{MinVersion: tls.VersionTLS12,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return n.certificateFor(running, hello.ServerName)
		}})
	request, err := http.ReadRequest(bufio.NewReader(secure))
	if err != nil {
		return
	}
	recorder := httptest.NewRecorder()
	handle(recorder, request)
	response := recorder.Result()
	defer response.Body.Close() //nolint:errcheck // It is a buffer.
	response.Close = true
	response.ContentLength = int64(recorder.Body.Len())
	_ = response.Write(secure)
}

func (n *Node) certificateFor(running *runningPod, host string) (*tls.Certificate, error) {
	for i := range running.certificates {
		if running.certificates[i].Leaf.VerifyHostname(host) == nil {
			return &running.certificates[i], nil
		}
	}
	if len(running.certificates) > 0 {
		return &running.certificates[0], nil
	}
	return n.cluster.Serving(host)
}

// answer speaks admission, conversion, and the discovery of an aggregated API.
func (n *Node) answer(w http.ResponseWriter, request *http.Request, pod *corev1.Pod) {
	w.Header().Set("Content-Type", "application/json")
	reply := json.NewEncoder(w)
	if request.Method != http.MethodPost {
		groupVersion, aggregated := strings.CutPrefix(request.URL.Path, "/apis/")
		if !aggregated || strings.Count(groupVersion, "/") != 1 {
			http.NotFound(w, request)
			return
		}
		_ = reply.Encode(metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: groupVersion,
			APIResources: []metav1.APIResource{
				{Name: "samples", SingularName: "sample", Kind: "Sample", Namespaced: true, Verbs: []string{"get"}},
			},
		})
		return
	}
	body, _ := io.ReadAll(request.Body)
	var conversion apiextensionsv1.ConversionReview
	if json.Unmarshal(body, &conversion) == nil && conversion.Kind == "ConversionReview" {
		_ = reply.Encode(convert(conversion))
		return
	}
	var review admissionv1.AdmissionReview
	if json.Unmarshal(body, &review) != nil || review.Request == nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: request.URL.Path != "/deny"}
	if reason := n.denial(pod, review.Request); reason != "" {
		review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: reason}
	} else if patch := n.inject(pod, request.URL.Path, review.Request); patch != nil {
		review.Response.Patch = patch
		review.Response.PatchType = ptr.To(admissionv1.PatchTypeJSONPatch)
	}
	review.Request = nil
	_ = reply.Encode(review)
}

func convert(review apiextensionsv1.ConversionReview) apiextensionsv1.ConversionReview {
	review.Response = &apiextensionsv1.ConversionResponse{
		UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess},
	}
	for _, raw := range review.Request.Objects {
		o := &unstructured.Unstructured{}
		if o.UnmarshalJSON(raw.Raw) == nil {
			o.SetAPIVersion(review.Request.DesiredAPIVersion)
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: o})
		}
	}
	review.Request = nil
	return review
}
