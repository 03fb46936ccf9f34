package rotate

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestAnchorsAreMountedOnceAndLeaveNoTrace(t *testing.T) {
	volume := anchorsSource(sketch.Profile(t, "istio").Issuers[0])
	signer := func(container string) string {
		return `{"kind":"Deployment","spec":{"template":{"metadata":{"annotations":{"a":"b"}},"spec":{"containers":[` + container + `]}}}}`
	}
	after := func(text string, anchors ...string) string {
		o := &unstructured.Unstructured{}
		err := o.UnmarshalJSON([]byte(text))
		for i := 0; i < len(anchors) && err == nil; i++ {
			err = mount(o, "DIR", anchors[i], volume)
		}
		if err != nil {
			t.Fatal(err)
		}
		encoded, _ := json.Marshal(o.Object)
		return string(encoded)
	}
	plain, own := signer(`{"env":[{"name":"A"}]}`), signer(`{"env":[{"name":"DIR","value":"/own"}]}`)
	mounted := after(plain, "first", "second")
	sketch.Expect(t, mounted, `"second" & no first & "key":"tls.key","path":"ca-key.pem" & "path":"root-cert.pem" & "name":"DIR","value":"/etc/`)
	if count := strings.Count(mounted, `"name":"`+anchorsVolume+`"`); count != 2 {
		t.Errorf("the volume is named %d times in %s", count, mounted)
	}
	for got, want := range map[string]string{after(plain, "both", ""): plain, after(own, "both"): own, after(own, ""): own} {
		if got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
