package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const (
	recordVersion = 1
	recordPrefix  = "meshctl-run-"
)

// Record says, inside the cluster, what a run is doing. It holds no secret, and is removed last.
type Record struct {
	FormatVersion int         `json:"formatVersion"`
	Command       string      `json:"command"`
	Subject       string      `json:"subject"`
	Started       time.Time   `json:"started"`
	Backup        string      `json:"backup"`
	Ledger        plan.Ledger `json:"ledger"`
	Safekeeping
	// Digest tells an install or upgrade from another of the same mesh, which must not resume it.
	Digest string `json:"digest,omitempty"`
	// ChartsDigest is the same without the values.
	ChartsDigest string `json:"chartsDigest,omitempty"`
	AnchorKey    string `json:"anchorKey,omitempty"`
	// Conversions holds the spec.conversion of each CRD whose webhook is turned off.
	Conversions map[string]json.RawMessage `json:"conversions,omitempty"`
	// Gated is set if the job has had a gate's command, which the cluster never holds.
	Gated bool `json:"gated,omitempty"`
	// Staged is set for a job that can pause, and that other runs must not cut across.
	Staged *Staged `json:"staged,omitempty"`
}

// Staged says where a job of several stages stands.
type Staged struct {
	// Home is the namespace of the mesh's control plane. The job is void once that has been replaced.
	Home model.Target `json:"home"`
	Mesh string       `json:"mesh"`
	// Other is the second mesh of a job between two.
	Other string `json:"other,omitempty"`
	// Stage and Phase are the last that were begun.
	Stage string `json:"stage"`
	Phase string `json:"phase"`
	// Resume holds the words of the command that goes on with it.
	Resume []string `json:"resume"`
	// Contexts are those of the clusters that must go on together, if the job began on several.
	Contexts []string `json:"contexts,omitempty"`
	// Accepted are the findings that the operator has let pass.
	Accepted []string `json:"accepted,omitempty"`
	// Steps are the versions that a series of canaries goes through. The goal is that of the one under way.
	Steps []string `json:"steps,omitempty"`
	// State is the job's goal.
	State json.RawMessage `json:"state,omitempty"`
}

// Aborting reports whether the job is being taken back.
func (s *Staged) Aborting() bool { return slices.Contains(s.Resume, "--abort") }

// Outlived reports whether the installation that the job began on is gone.
func (r *Record) Outlived(inv *cleanup.Inventory, profiles []*model.Profile) bool {
	if r.Staged == nil {
		return r.Ledger.Outlived(inv, profiles, r.Subject)
	}
	home := inv.Get(r.Staged.Home.Key())
	return inv.Absent(r.Staged.Home.Key()) || home != nil && home.UID != r.Staged.Home.UID
}

// Ref names the record's ConfigMap. The receiver may be nil.
func (r *Record) Ref(lockNamespace string) model.Ref {
	if r == nil {
		return model.Ref{}
	}
	return apiobject.CoreRef("ConfigMap", lockNamespace, r.name())
}

// Goal decodes that of a staged job, and reports whether the record has one. The receiver may be nil.
func Goal[G any](r *Record) (goal G, held bool, err error) {
	if r == nil || r.Staged == nil || r.Staged.State == nil {
		return goal, false, nil
	}
	if err := json.Unmarshal(r.Staged.State, &goal); err != nil {
		return goal, false, fmt.Errorf("the run record of %q is damaged: %w", r.Job(), err)
	}
	return goal, true, nil
}

// InProgress says that a staged job is unfinished. lockNamespace is where its record is.
func (r *Record) InProgress(lockNamespace string, severity model.Severity) model.Finding {
	resume := slices.Concat(r.Staged.Resume, r.Flags())
	for _, name := range r.Staged.Contexts {
		resume = append(resume, "--contexts", name)
	}
	return model.Finding{
		Code: model.JobInProgress, Severity: severity, Object: r.Ref(lockNamespace),
		Message: fmt.Sprintf("%q began at %s, and is paused or was interrupted at stage %s.", r.Job(), r.Started.UTC().
			Format(time.RFC3339), r.Staged.Stage),
	}.Advised("Finish it, or add --abort to take it back:", resume...)
}

// Job names the work that the record is of.
func (r *Record) Job() string { return strings.TrimSpace(r.Command + " " + r.Subject) }

// ID tells the job from every other, and stays the same when it is resumed.
func (r *Record) ID() string { return strconv.FormatInt(r.Started.UnixMilli(), 10) }

func (r *Record) name() string {
	sum := sha256.Sum256([]byte(r.Job()))
	return fmt.Sprintf("%s%x", recordPrefix, sum[:6])
}

// StaleFinding says that the record is of an installation that has since been replaced.
func (r *Record) StaleFinding() model.Finding {
	return model.Finding{
		Code: model.StaleRecord, Severity: model.Warning,
		Message: fmt.Sprintf("%q began at %s and never finished, but what it began on has since been replaced. "+
			"Its record is set aside. Its backup stays: %s", r.Job(), r.Started.UTC().Format(time.RFC3339), r.Backup),
	}
}

// Continue returns the record for carrying out a plan, with what an earlier attempt or stage has left in this one.
func (r *Record) Continue(command string, p *plan.Plan) Record {
	next := Record{
		FormatVersion: recordVersion, Command: command, Subject: p.Subject, Ledger: p.Ledger,
		Started: r.Started, Backup: r.Backup, AnchorKey: r.AnchorKey, Conversions: r.Conversions,
	}
	next.Ledger.Unconverted = r.Ledger.Unconverted
	return next.clone()
}

// clone shares nothing that a run changes.
func (r Record) clone() Record {
	r.Conversions = orEmpty(maps.Clone(r.Conversions))
	r.Ledger.Baselines = maps.Clone(r.Ledger.Baselines)
	r.Ledger.Unconverted = slices.Clone(r.Ledger.Unconverted)
	r.Ledger.Done = slices.Clone(r.Ledger.Done)
	return r
}

// ReadRecords returns the records of the runs that are under way or were interrupted.
// place starts the name of a record in a message.
func ReadRecords(ctx context.Context, from Store, place string) (records []*Record, err error) {
	documents, err := from.List(ctx, recordPrefix)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		data, err := readRecord(ctx, from, document.Name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			// Its run has ended meanwhile.
			continue
		case errors.Is(err, errDamaged):
			return nil, fmt.Errorf("the run record in %s%s %w", place, document.Name, err)
		case err != nil:
			return nil, err
		}
		record, err := parseRecord(data)
		if err != nil {
			return nil, fmt.Errorf("the run record in %s%s %w", place, document.Name, err)
		}
		record.Ledger.Began = document.Created
		records = append(records, record)
	}
	return records, nil
}

func parseRecord(data []byte) (*Record, error) {
	record := &Record{}
	if err := json.Unmarshal(data, record); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if record.FormatVersion > recordVersion {
		return nil, fmt.Errorf("has format version %d; finish that run with the newer meshctl that began it",
			record.FormatVersion)
	}
	return record, nil
}

// DeleteRecords removes the records of jobs that are over.
func DeleteRecords(ctx context.Context, from Store, records ...*Record) (err error) {
	for _, record := range records {
		err = errors.Join(err, deleteRecord(ctx, from, record.name()))
	}
	return err
}

// RecordWriter keeps a run's record up to date. Its methods may be called concurrently.
type RecordWriter struct {
	mu     sync.Mutex
	to     Store
	record Record
}

// NewRecordWriter writes nothing until the first update.
func NewRecordWriter(to Store, record Record) *RecordWriter {
	return &RecordWriter{to: to, record: record}
}

// Current returns a copy of the record.
func (w *RecordWriter) Current() *Record {
	w.mu.Lock()
	defer w.mu.Unlock()
	return new(w.record.clone())
}

// Update changes the record, and stores it.
func (w *RecordWriter) Update(ctx context.Context, change func(*Record)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.record)
	data, err := json.Marshal(w.record)
	if err != nil {
		return err
	}
	return writeRecord(ctx, w.to, w.record.name(), data)
}
