package lifecycle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const maxBackup = 1024 * files.MiB

// backup is the content of a backup file.
type backup struct {
	origin
	Command string `json:"command"`
	Title   string `json:"title"`
	// Objects are as the API server returned them, just before the run deleted or first changed them.
	// A later entry of the same name is one that appeared, or that somebody edited, after that.
	Objects []*savedObject `json:"objects"`
	// Edits are the steps that changed objects without deleting them.
	Edits []plan.Step `json:"edits,omitempty"`
	// Installs are the releases, as "namespace/name", that did not exist before the run.
	Installs []string `json:"installs,omitempty"`
	// Continues is the path of an interrupted run's backup that could not be added to.
	Continues string `json:"continues,omitempty"`
	// Name is the one that the file was given, by which its run record knows it. Only a backup with a name has the fields below.
	Name string `json:"name,omitempty"`
	// Overwritten holds the UIDs of the objects that the run wrote over, Deleted those that it deleted by name,
	// and Vanished those that somebody else deleted between its attempts.
	Overwritten map[string]bool `json:"overwritten,omitempty"`
	Deleted     map[string]bool `json:"deleted,omitempty"`
	Vanished    map[string]bool `json:"vanished,omitempty"`
	// Unfinished is set while part of the backup may be in its journal.
	Unfinished bool `json:"unfinished,omitempty"`
	// Written holds, by UID, the objects as the run wrote them, and Revisions the last revision that it gave each release.
	Written   map[string]*savedObject `json:"written,omitempty"`
	Revisions map[string]int          `json:"revisions,omitempty"`

	// first leads from a UID to its first entry in Objects.
	first map[string]int
	// lacksJournal is set if the file is unfinished, and was read without its journal.
	lacksJournal bool
}

// savedObject is an object as JSON text, which takes a fraction of the memory of its parsed form.
type savedObject struct {
	model.Target
	version string
	text    json.RawMessage
}

func newSavedObject(o *unstructured.Unstructured) *savedObject {
	// Only managed fields tell an address or a node that somebody chose from one that was assigned.
	if t := cluster.RefOf(o).Type(); t != model.TypeService && (t != model.TypePod || len(o.GetOwnerReferences()) > 0) {
		metadata, _ := o.Object["metadata"].(map[string]any)
		o = &unstructured.Unstructured{Object: maps.Clone(o.Object)}
		o.Object["metadata"] = maps.Clone(metadata)
		o.SetManagedFields(nil)
	}
	// What was parsed from JSON can be written as JSON.
	text, _ := json.Marshal(o.Object)
	return &savedObject{Target: cluster.TargetOf(o), version: o.GetResourceVersion(), text: text}
}

func (s *savedObject) MarshalJSON() ([]byte, error) { return s.text, nil }

func (s *savedObject) UnmarshalJSON(text []byte) error {
	var header struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name, UID, ResourceVersion string }
	}
	var compact bytes.Buffer
	if err := errors.Join(json.Unmarshal(text, &header), json.Compact(&compact, text)); err != nil {
		return err
	}
	s.Ref = model.Ref{APIVersion: header.APIVersion, Kind: header.Kind, Namespace: header.Metadata.Namespace, Name: header.Metadata.Name}
	s.UID, s.version, s.text = header.Metadata.UID, header.Metadata.ResourceVersion, bytes.Clone(compact.Bytes())
	return nil
}

// content returns a copy that the caller may change.
func (s *savedObject) content() *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	// The text was parsed as an object when it was read.
	_ = utiljson.Unmarshal(s.text, &o.Object)
	return o
}

// addition is one line of a backup's journal. A run appends these, so that saving one more object does not rewrite the file.
type addition struct {
	// Object replaces the saved copy of its UID. Later is kept beside that.
	Object      *savedObject `json:"object,omitempty"`
	Later       *savedObject `json:"later,omitempty"`
	Written     *savedObject `json:"written,omitempty"`
	Overwritten string       `json:"overwritten,omitempty"`
	Deleted     string       `json:"deleted,omitempty"`
	Release     string       `json:"release,omitempty"`
	Revision    int          `json:"revision,omitempty"`
}

func journalOf(path string) string { return path + ".journal" }

// apply gives the same result if a line is applied twice.
func (b *backup) apply(a addition) {
	switch {
	case a.Object != nil:
		if i, held := b.first[a.Object.UID]; held {
			b.Objects[i] = a.Object
		} else {
			b.first[a.Object.UID], b.Objects = len(b.Objects), append(b.Objects, a.Object)
		}
	case a.Later != nil:
		if !slices.ContainsFunc(b.Objects, func(s *savedObject) bool { return s.UID == a.Later.UID && s.version == a.Later.version }) {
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
func (b *backup) index() error {
	if slices.Contains(b.Objects, nil) || slices.Contains(slices.Collect(maps.Values(b.Written)), nil) {
		return errors.New("the backup is malformed: an object is empty")
	}
	b.first = make(map[string]int, len(b.Objects))
	for i, s := range slices.Backward(b.Objects) {
		b.first[s.UID] = i
	}
	b.Overwritten, b.Deleted, b.Vanished = orEmpty(b.Overwritten), orEmpty(b.Deleted), orEmpty(b.Vanished)
	b.Written, b.Revisions = orEmpty(b.Written), orEmpty(b.Revisions)
	return nil
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

// find returns the saved copy of an object, or nil.
func (b *backup) find(uid string) *savedObject {
	if i, held := b.first[uid]; held {
		return b.Objects[i]
	}
	return nil
}

// readBackup reads a backup, with the journal that a killed run has left beside it.
func readBackup(path string) (*backup, error) {
	b, err := readSealed[backup]("Backup", path, maxBackup)
	if err != nil {
		return nil, err
	}
	if err := b.index(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	journal, err := os.Open(journalOf(path))
	if errors.Is(err, fs.ErrNotExist) {
		b.lacksJournal = b.Unfinished
		return b, nil
	} else if err != nil {
		return nil, err
	}
	defer journal.Close() //nolint:errcheck // Nothing was written.
	for decoder := json.NewDecoder(io.LimitReader(journal, maxBackup)); ; {
		var a addition
		// Nothing relied on a last line that a kill cut short.
		if err := decoder.Decode(&a); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return b, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", journalOf(path), err)
		}
		b.apply(a)
	}
}
