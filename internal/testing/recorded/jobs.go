package recorded

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Job is what a release left in a cluster when it stopped in the middle of a job.
type Job struct {
	Objects []unstructured.Unstructured
	// Record is the text of the run record, and Rotation that of a rotation's Secret, if there is one.
	Record, Rotation []byte
}

// ReadJob opens a file of testdata/formats/jobs-v1. It uses none of the product's code, which may come to store jobs
// in other ways.
func ReadJob(tb testing.TB, name string) Job {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(Folder(), "..", "formats", "jobs-v1", name+".json"))
	if err != nil {
		tb.Fatal(err)
	}
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(text); err != nil {
		tb.Fatal(err)
	}
	job := Job{Objects: list.Items}
	for _, o := range list.Items {
		if key := JobKey(&o); key != "" {
			data, _, _ := unstructured.NestedString(o.Object, "data", key)
			if o.GetKind() != "Secret" {
				job.Record = []byte(data)
			} else if job.Rotation, err = base64.StdEncoding.DecodeString(data); err != nil {
				tb.Fatal(err)
			}
		}
	}
	return job
}

// JobKey returns the key under which an object holds a job's state, or "" if it is any other object.
func JobKey(o *unstructured.Unstructured) string {
	switch name := o.GetName(); {
	case name == "meshctl-rotation":
		return "job.json"
	case strings.HasPrefix(name, "meshctl-run-"):
		return "record.json"
	}
	return ""
}
