package apiobject

import (
	"crypto/x509"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/model"
)

// Data returns the content of a Secret or a ConfigMap, which may be nil.
func Data(o *unstructured.Unstructured) map[string][]byte {
	if o == nil {
		return nil
	}
	data := map[string][]byte{}
	for _, field := range []string{"data", "stringData"} {
		entries, _, _ := unstructured.NestedStringMap(o.Object, field)
		for key, text := range entries {
			if data[key] = []byte(text); field == "data" && o.GetKind() == "Secret" {
				data[key], _ = base64.StdEncoding.DecodeString(text)
			}
		}
	}
	return data
}

// Certificates returns those in a Secret's data.
func Certificates(o *unstructured.Unstructured) (found []*x509.Certificate) {
	if RefOf(o).Type() != model.TypeSecret {
		return nil
	}
	for _, text := range Data(o) {
		certificates, _ := cert.ParseCertsPEM(text)
		found = append(found, certificates...)
	}
	return found
}

// ReplaceText changes each text in an object. A Secret's data is decoded for that.
func ReplaceText(o *unstructured.Unstructured, replace func(string) string) {
	var visit func(node any, encoded bool) any
	visit = func(node any, encoded bool) any {
		switch node := node.(type) {
		case map[string]any:
			for key, value := range node {
				node[key] = visit(value, encoded || key == "data" && node["kind"] == "Secret")
			}
		case []any:
			for i, item := range node {
				node[i] = visit(item, encoded)
			}
		case string:
			if !encoded {
				return replace(node)
			}
			if text, err := base64.StdEncoding.DecodeString(node); err == nil {
				return base64.StdEncoding.EncodeToString([]byte(replace(string(text))))
			}
		}
		return node
	}
	visit(o.Object, false)
}
