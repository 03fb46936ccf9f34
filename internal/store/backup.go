package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const maxBackup = 1024 * files.MiB

// Backup is the content of a backup file.
type Backup struct {
	Origin
	Command string `json:"command"`
	Title   string `json:"title"`
	// Objects are as the API server returned them, just before the run deleted or first changed them.
	// A later entry of the same name is one that appeared, or that somebody edited, after that.
	Objects []*SavedObject `json:"objects"`
	// Edits are the steps that changed objects without deleting them.
	Edits []plan.Step `json:"edits,omitempty"`
	// Installs are the releases, as "namespace/name", that did not exist before the run.
	Installs []string `json:"installs,omitempty"`
	// Continues is the path of an interrupted run's backup that could not be added to.
	Continues string `json:"continues,omitempty"`
	// Name is the one that the file was given, by which its run record knows it.
	// Only a backup with a name has the fields below.
	Name string `json:"name,omitempty"`
	// Overwritten holds the UIDs of the objects that the run wrote over, Deleted those that it deleted by name,
	// and Vanished those that somebody else deleted between its attempts.
	Overwritten map[string]bool `json:"overwritten,omitempty"`
	Deleted     map[string]bool `json:"deleted,omitempty"`
	Vanished    map[string]bool `json:"vanished,omitempty"`
	// Unfinished is set while part of the backup may be in its journal.
	Unfinished bool `json:"unfinished,omitempty"`
	// Written holds, by UID, the objects as the run wrote them, and Revisions the last revision that it gave each
	// release.
	Written   map[string]*SavedObject `json:"written,omitempty"`
	Revisions map[string]int          `json:"revisions,omitempty"`

	// Part counts from 2 in the files that reruns have put beside a backup which they could not read.
	Part int `json:"part,omitempty"`

	// first leads from a UID to its first entry in Objects.
	first map[string]int
	// LacksJournal is set if the file is unfinished, and was read without its journal.
	LacksJournal bool `json:"-"`
}

// SavedObject is an object as JSON text, which takes a fraction of the memory of its parsed form.
type SavedObject struct {
	model.Target
	version string
	text    json.RawMessage
}

// NewSavedObject keeps an object without the managed fields that a restore has no use for.
func NewSavedObject(o *unstructured.Unstructured) *SavedObject {
	// Only managed fields tell an address or a node that somebody chose from one that was assigned.
	// They also say what Helm has applied server-side, and must be able to apply again, and that it was a control plane
	// which turned its validator on.
	if t := apiobject.RefOf(o).Type(); t != model.TypeService && t != model.TypeValidatingWebhooks &&
		!apiobject.AppliedBy(o, helm.FieldManager) &&
		(t != model.TypePod || len(o.GetOwnerReferences()) > 0) {
		metadata, _ := o.Object["metadata"].(map[string]any)
		o = &unstructured.Unstructured{Object: maps.Clone(o.Object)}
		o.Object["metadata"] = maps.Clone(metadata)
		o.SetManagedFields(nil)
	}
	// What was parsed from JSON can be written as JSON.
	text, _ := json.Marshal(o.Object)
	return &SavedObject{Target: apiobject.TargetOf(o), version: o.GetResourceVersion(), text: text}
}

// MarshalJSON implements json.Marshaler.
func (s *SavedObject) MarshalJSON() ([]byte, error) { return s.text, nil }

// UnmarshalJSON implements json.Unmarshaler.
func (s *SavedObject) UnmarshalJSON(text []byte) error {
	var header struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name, UID, ResourceVersion string }
	}
	var compact bytes.Buffer
	if err := errors.Join(json.Unmarshal(text, &header), json.Compact(&compact, text)); err != nil {
		return err
	}
	s.Ref = model.Ref{
		APIVersion: header.APIVersion, Kind: header.Kind, Namespace: header.Metadata.Namespace,
		Name: header.Metadata.Name,
	}
	s.UID = header.Metadata.UID
	s.version = header.Metadata.ResourceVersion
	s.text = bytes.Clone(compact.Bytes())
	return nil
}

// Content returns a copy that the caller may change.
func (s *SavedObject) Content() *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	// The text was parsed as an object when it was read.
	_ = utiljson.Unmarshal(s.text, &o.Object)
	return o
}

// addition is one line of a backup's journal.
// A run appends these, so that saving one more object does not rewrite the file.
type addition struct {
	// Object replaces the saved copy of its UID. Later is kept beside that.
	Object      *SavedObject `json:"object,omitempty"`
	Later       *SavedObject `json:"later,omitempty"`
	Written     *SavedObject `json:"written,omitempty"`
	Overwritten string       `json:"overwritten,omitempty"`
	Deleted     string       `json:"deleted,omitempty"`
	Release     string       `json:"release,omitempty"`
	Revision    int          `json:"revision,omitempty"`
	// Pieces is the only line of a journal that cannot be appended to. It says how the names of its pieces start.
	Pieces string `json:"pieces,omitempty"`
}

// apply gives the same result if a line is applied twice.
func (b *Backup) apply(a addition) {
	switch {
	case a.Object != nil:
		if i, held := b.first[a.Object.UID]; held {
			b.Objects[i] = a.Object
		} else {
			b.first[a.Object.UID] = len(b.Objects)
			b.Objects = append(b.Objects, a.Object)
		}
	case a.Later != nil:
		if !slices.ContainsFunc(b.Objects, func(s *SavedObject) bool {
			return s.UID == a.Later.UID && s.version == a.Later.version
		}) {
			b.Objects = append(b.Objects, a.Later)
		}
	case a.Written != nil:
		b.Written[a.Written.UID] = a.Written
	case a.Overwritten != "":
		b.Overwritten[a.Overwritten] = true
	case a.Deleted != "":
		b.Deleted[a.Deleted] = true
	case a.Release != "":
		b.Revisions[a.Release] = a.Revision
	}
}

// index prepares a backup for use, whether it is new or was read.
func (b *Backup) index() error {
	if slices.Contains(b.Objects, nil) || slices.Contains(slices.Collect(maps.Values(b.Written)), nil) {
		return errors.New("the backup is malformed: an object is empty")
	}
	b.first = make(map[string]int, len(b.Objects))
	for i, s := range slices.Backward(b.Objects) {
		b.first[s.UID] = i
	}
	b.Overwritten = orEmpty(b.Overwritten)
	b.Deleted = orEmpty(b.Deleted)
	b.Vanished = orEmpty(b.Vanished)
	b.Written = orEmpty(b.Written)
	b.Revisions = orEmpty(b.Revisions)
	return nil
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

// find returns the saved copy of an object, or nil.
func (b *Backup) find(uid string) *SavedObject {
	if i, held := b.first[uid]; held {
		return b.Objects[i]
	}
	return nil
}
