package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"

	"github.com/meshctl/meshctl/plan"
)

const recordVersion = 1

// runRecord says, inside the cluster, what a run is doing. It holds no secret, and is removed last.
type runRecord struct {
	FormatVersion int         `json:"formatVersion"`
	Command       string      `json:"command"`
	Subject       string      `json:"subject"`
	Started       time.Time   `json:"started"`
	Backup        string      `json:"backup"`
	Ledger        plan.Ledger `json:"ledger"`
	// Digest tells an install or upgrade from another of the same mesh, which must not resume it.
	Digest string `json:"digest,omitempty"`
	// ChartsDigest is the same without the values.
	ChartsDigest string `json:"chartsDigest,omitempty"`
	AnchorKey    string `json:"anchorKey,omitempty"`
	// Conversions holds the spec.conversion of each CRD whose webhook is turned off.
	Conversions map[string]json.RawMessage `json:"conversions,omitempty"`
}

func (record *runRecord) job() string {
	return strings.TrimSpace(record.Command + " " + record.Subject)
}

// runRecords returns the records of runs that are under way or were interrupted.
func (r *Runner) runRecords(ctx context.Context) ([]*runRecord, error) {
	stored, err := r.client.Records(ctx, r.options.LockNamespace)
	if err != nil {
		return nil, err
	}
	var records []*runRecord
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		record, err := parseRecord(stored[name].Content)
		if err != nil {
			return nil, fmt.Errorf("the run record in ConfigMap %s/%s %w", r.options.LockNamespace, name, err)
		}
		record.Ledger.Began, records = stored[name].Created, append(records, record)
	}
	return records, nil
}

func parseRecord(data []byte) (*runRecord, error) {
	record := &runRecord{}
	if err := json.Unmarshal(data, record); err != nil {
		return nil, fmt.Errorf("is damaged; delete it to start afresh: %w", err)
	}
	if record.FormatVersion > recordVersion {
		return nil, fmt.Errorf("has format version %d; finish that run with the newer meshctl that began it", record.FormatVersion)
	}
	return record, nil
}

// resumeRecord starts a run's record from its plan, and from the record of an interrupted run of the same job.
func resumeRecord(d *decision, now time.Time) *runRecord {
	earlier := cmp.Or(d.earlier[d.plan.Subject], &runRecord{Started: now})
	record := &runRecord{
		FormatVersion: recordVersion, Command: d.request.command(), Subject: d.plan.Subject, Digest: d.digest, ChartsDigest: d.chartsDigest,
		Started: earlier.Started, Backup: earlier.Backup, AnchorKey: earlier.AnchorKey, Ledger: d.plan.Ledger, Conversions: map[string]json.RawMessage{},
	}
	record.Ledger.Baselines = maps.Clone(d.plan.Ledger.Baselines)
	record.Ledger.Unconverted = slices.Clone(earlier.Ledger.Unconverted)
	maps.Copy(record.Conversions, earlier.Conversions)
	return record
}

func (e *execution) updateRecord(ctx context.Context, change func(*runRecord)) error {
	e.recordMu.Lock()
	defer e.recordMu.Unlock()
	change(e.record)
	data, err := json.Marshal(e.record)
	if err != nil {
		return err
	}
	return e.client.PutRecord(ctx, e.options.LockNamespace, e.record.job(), data)
}

// beginRelease notes, before Helm writes anything, that a release's next revision is this job's.
func (e *execution) beginRelease(ctx context.Context, release string, revision int) error {
	var records []*model.Object
	if existing := e.releases[release].Existing; existing != nil {
		records = existing.Records
	}
	if err := e.backup.revising(release, revision, records); err != nil {
		return err
	}
	return e.updateRecord(ctx, func(r *runRecord) {
		baseline := r.Ledger.Baselines[release]
		baseline.Untouched, baseline.Written = false, revision
		r.Ledger.Baselines[release] = baseline
	})
}

// begun returns the baselines of the releases that this job's Helm actions have reached, in this run or an earlier one.
func (e *execution) begun() map[string]plan.Baseline {
	e.recordMu.Lock()
	defer e.recordMu.Unlock()
	baselines := maps.Clone(e.record.Ledger.Baselines)
	maps.DeleteFunc(baselines, func(_ string, baseline plan.Baseline) bool { return baseline.Untouched })
	return baselines
}

// outlived reports whether a record is of an installation that has since been replaced.
func (record *runRecord) outlived(inv *cleanup.Inventory, profiles []*model.Profile) bool {
	return record.Command != "restore" && record.Ledger.Outlived(inv, profiles, record.Subject)
}

func (record *runRecord) staleFinding() model.Finding {
	return model.Finding{
		Code: model.StaleRecord, Severity: model.Warning,
		Message: fmt.Sprintf("%q began at %s and never finished, but what it began on has since been replaced. Its record is set aside. Its backup stays: %s",
			record.job(), record.Started.UTC().Format(time.RFC3339), record.Backup),
	}
}

// setAsideOutlived keeps a run from resuming a job that began on another installation.
func (d *decision) setAsideOutlived(setting plan.Setting) {
	for _, subject := range slices.Sorted(maps.Keys(d.earlier)) {
		if record := d.earlier[subject]; record.outlived(d.inv, setting.Profiles) {
			d.obsolete = append(d.obsolete, record)
			delete(d.earlier, subject)
			delete(setting.Ledgers, subject)
		}
	}
}

// deleteRecords removes the records of jobs that are over.
func (e *execution) deleteRecords(ctx context.Context, records ...*runRecord) (err error) {
	for _, record := range records {
		err = errors.Join(err, e.client.DeleteRecord(ctx, e.options.LockNamespace, record.job()))
	}
	return err
}
