package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
)

// smallStore holds what ConfigMaps can. before may fail a request, or do something else first.
type smallStore struct {
	documents map[string][]byte
	before    func(verb, name string) error
}

func (s *smallStore) Read(_ context.Context, name string, _ int64) ([]byte, error) {
	if err := s.before("read", name); err != nil {
		return nil, err
	} else if s.documents[name] == nil {
		return nil, fs.ErrNotExist
	}
	return s.documents[name], nil
}

func (s *smallStore) List(_ context.Context, prefix string) (found []Document, _ error) {
	for _, name := range slices.Sorted(maps.Keys(s.documents)) {
		if strings.HasPrefix(name, prefix) {
			found = append(found, Document{Name: name})
		}
	}
	return found, nil
}

func (s *smallStore) Write(_ context.Context, name string, data []byte) error {
	if err := s.before("write", name); err != nil || len(data) > maxDocument {
		return errors.Join(err, errors.New("refused"))
	}
	s.documents[name] = bytes.Clone(data)
	return nil
}

func (s *smallStore) Delete(_ context.Context, name string) error {
	delete(s.documents, name)
	return nil
}

func TestRecordOutgrowsAConfigMap(t *testing.T) {
	allow := func(string, string) error { return nil }
	ctx, to := t.Context(), &smallStore{documents: map[string][]byte{}, before: allow}
	w := NewRecordWriter(to, Record{FormatVersion: recordVersion, Command: "migrate"})
	update := func(workloads int) (json.RawMessage, error) {
		uids := make([]string, workloads)
		for i := range uids {
			uids[i] = rand.Text()
		}
		state, _ := json.Marshal(uids)
		return state, w.Update(ctx, func(r *Record) { r.Staged = &Staged{State: state} })
	}
	expect := func(when string, state json.RawMessage) {
		t.Helper()
		if read, err := ReadRecords(ctx, to, ""); err != nil || len(read) != 1 || !bytes.Equal(read[0].Staged.State, state) {
			t.Fatalf("%s: %d records, %v", when, len(read), err)
		}
	}
	name := w.Current().name()
	small, _ := update(10)
	if _, err := parseRecord(to.documents[name]); err != nil || len(to.documents) != 1 {
		t.Fatal("a small record is not plain: ", err)
	}
	expect("small", small)

	large, _ := update(60_000)
	expect("large", large)
	whole := len(to.documents)
	if _, err := parseRecord(to.documents[name]); !strings.Contains(fmt.Sprint(err), "newer meshctl") {
		t.Error("a reader that knows no parts gets: ", err)
	}

	to.before = func(verb, document string) error {
		if verb == "write" && document == name {
			return errors.New("killed")
		}
		return nil
	}
	if _, err := update(60_000); err == nil {
		t.Fatal("the write went through")
	}
	expect("cut short", large)

	var replaced json.RawMessage
	to.before = func(_, document string) (err error) {
		if document != name {
			to.before = allow
			replaced, err = update(60_000)
		}
		return err
	}
	read, err := ReadRecords(ctx, to, "")
	if err != nil || !bytes.Equal(read[0].Staged.State, replaced) || len(to.documents) != whole {
		t.Fatalf("replaced while it was read: %d documents, %v", len(to.documents), err)
	}

	parts, _ := to.List(ctx, partPrefix(name))
	delete(to.documents, parts[0].Name)
	if _, err := ReadRecords(ctx, to, ""); !errors.Is(err, errDamaged) {
		t.Error("without a part: ", err)
	}
	if err := DeleteRecords(ctx, to, w.Current()); err != nil || len(to.documents) > 0 {
		t.Errorf("%d documents are left, %v", len(to.documents), err)
	}
}
