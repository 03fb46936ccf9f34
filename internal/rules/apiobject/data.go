package apiobject

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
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

// SetData gives entries of a Secret or a ConfigMap their content, and removes those that get nil.
func SetData(o *unstructured.Unstructured, data map[string][]byte) (err error) {
	for key, content := range data {
		text := string(content)
		if o.GetKind() == "Secret" {
			text = base64.StdEncoding.EncodeToString(content)
		}
		unstructured.RemoveNestedField(o.Object, "stringData", key)
		if unstructured.RemoveNestedField(o.Object, "data", key); content != nil {
			err = errors.Join(err, unstructured.SetNestedField(o.Object, text, "data", key))
		}
	}
	return err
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

// Document returns the YAML under a key of a ConfigMap.
func Document(o *unstructured.Unstructured, dataKey string) (map[string]any, error) {
	document, held := map[string]any{}, Data(o)[dataKey]
	if err := files.CheckAliases(string(held)); err != nil {
		return nil, fmt.Errorf("%s of %s: %w", dataKey, RefOf(o), err)
	} else if yaml.Unmarshal(held, &document) != nil {
		return nil, fmt.Errorf("%s of %s is not YAML", dataKey, RefOf(o))
	}
	return document, nil
}

// EditDocument changes that YAML. Text whose content stays the same stays as it is.
func EditDocument(o *unstructured.Unstructured, dataKey string, edit func(map[string]any) error) error {
	document, err := Document(o, dataKey)
	if err != nil {
		return err
	}
	before := fmt.Sprint(document)
	if err := edit(document); err != nil || fmt.Sprint(document) == before {
		return err
	}
	text, err := yaml.Marshal(document)
	return errors.Join(err, SetData(o, map[string][]byte{dataKey: text}))
}

// SetInDocument sets one field of it.
func SetInDocument(o *unstructured.Unstructured, dataKey string, path []string, value string) error {
	return EditDocument(o, dataKey, func(document map[string]any) error {
		return unstructured.SetNestedField(document, value, path...)
	})
}
