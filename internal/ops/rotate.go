package ops

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/plan"
)

// Rotate replaces a mesh's issuer or its trust anchor.
type Rotate struct {
	run.Pacing
	Mesh string `json:"mesh,omitempty"`
	What string `json:"what"`
	// The files go by path, so that a saved plan holds no key, and Digest keeps others from taking their place.
	AnchorCert string `json:"anchorCert,omitempty"`
	AnchorKey  string `json:"anchorKey,omitempty"`
	IssuerCert string `json:"issuerCert,omitempty"`
	IssuerKey  string `json:"issuerKey,omitempty"`
	Digest     string `json:"digest,omitempty"`
	// Validity, unless zero, is how long a generated issuer lasts.
	Validity time.Duration `json:"validity,omitempty"`
	// CSR is the file to write a request for the new issuer to.
	CSR string `json:"csr,omitempty"`

	Files GivenFiles `json:"-"`
	// Fleet is set if other clusters rotate in step with this one.
	Fleet *rotate.Fleet `json:"-"`
	// Opening is set for the run that only stores the job, before any cluster of the fleet is changed.
	Opening bool `json:"-"`
}

// GivenFiles are read once, since a pipe may stand for one.
type GivenFiles struct {
	WereRead bool
	given    identity.Pair
	// unread says why a file could not be read, which matters only to a job that has yet to begin.
	unread error
}

var _ = register(func() run.Operation { return &Rotate{} })

// Command implements run.Operation.
func (*Rotate) Command() string { return "rotate" }

// Kind implements run.Operation.
func (*Rotate) Kind() string { return "rotate" }

func (r *Rotate) pin(mesh string) { r.Mesh = cmp.Or(r.Mesh, mesh) }

// Look implements run.Operation.
func (*Rotate) Look() observe.Look { return observe.Look{Manifests: true, Fields: certmanager.Fields} }

// Prepare implements run.Operation.
func (r *Rotate) Prepare(_ context.Context, e *run.Engine) error {
	if r.What != rotate.Issuer && r.What != rotate.Anchor {
		return input.Badf("%s", prose.Unknown("thing to rotate", r.What, []string{rotate.Issuer, rotate.Anchor}))
	}
	switch {
	case r.Validity != 0 && r.IssuerCert+r.CSR != "":
		return input.Badf("--validity is for an issuer that meshctl signs; leave it out with --issuer-cert or --csr")
	case r.CSR != "" && (r.IssuerCert+r.IssuerKey+r.AnchorKey != "" || r.Abort):
		return input.Badf("--csr asks for an issuer, so it goes with no other issuer, --anchor-key or --abort")
	case r.CSR != "" && r.Fleet != nil:
		return input.Badf("--csr is for one cluster; name it with --context")
	case !r.Files.WereRead:
		r.readFiles()
	}
	if r.Files.unread == nil {
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(r.Files.given.Anchor+r.Files.given.Issuer)))
		if r.Digest = cmp.Or(r.Digest, digest); r.Digest != digest {
			return input.Badf("the certificates' files have changed since the plan was made")
		}
	}
	stages := rotate.Job{What: r.What}.Stages()
	if r.CSR != "" {
		stages = append(stages, rotate.Requesting)
	}
	return cmp.Or(r.Check(stages...), knownMesh(e, r.Mesh))
}

func (r *Rotate) readFiles() {
	if r.Files.WereRead = true; r.CSR != "" {
		r.CSR, r.Files.unread = filepath.Abs(r.CSR)
	}
	read := func(path *string) string {
		if *path == "" {
			return ""
		}
		text, err := files.ReadText(*path, files.MiB)
		if err == nil && strings.TrimSpace(string(text)) == "" {
			err = fmt.Errorf("%s: the file is empty", *path)
		}
		absolute, absErr := filepath.Abs(*path)
		*path, r.Files.unread = absolute, cmp.Or(r.Files.unread, err, absErr)
		return files.TidyPEM(string(text))
	}
	r.Files.given = identity.Pair{
		Anchor: read(&r.AnchorCert), AnchorKey: read(&r.AnchorKey), Issuer: read(&r.IssuerCert),
		IssuerKey: identity.KeyAlone(read(&r.IssuerKey)),
	}
}

// Next implements run.Operation.
func (r *Rotate) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	m, refusal, err := findForJob(now, r.Mesh)
	if m == nil {
		return refusal, err
	}
	name := m.Profile.Name
	p, blocked := now.Pursue(name+" "+r.What, r.Pacing, name)
	p.Title = fmt.Sprintf("Rotate the %s of %s", r.What, name)
	home, err := rotate.Home(m, p.Staged.Home.Name)
	if blocked != nil {
		return blocked, nil
	} else if err != nil {
		return p.Refusing(err)
	} else if refusal := plan.Refuse(now.Inv, m, plan.DeployRequest{}, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	p.Describe(name, home, "rotate", r.What, name)
	var s rotate.Snapshot
	var damaged error
	if err := now.Reading(ctx, func(read certmanager.Reader) {
		s = rotate.ReadIdentity(now.Inv, m, home, read)
		damaged = s.Read(read)
	}); cmp.Or(err, damaged) != nil {
		return nil, cmp.Or(err, damaged)
	}
	s.Request = rotate.Request{
		What: r.What, Abort: r.Abort, Until: r.Until, Given: r.Files.given, Validity: r.Validity, CSRFile: r.CSR,
		Opening: r.Opening,
	}
	if s.CSRText, err = readRequest(r.CSR); err != nil {
		return nil, err
	}
	s.Record, p.Outline.Affected = p.RecordRef(), s.Affected()
	stage, err := r.pursue(ctx, p, s)
	if err != nil {
		return p.Refusing(err)
	}
	if !r.Abort {
		stage.Once = r.once(p)
	}
	stage.DisownsKey = r.Abort && p.Begun()
	return stage, nil
}

// once names the job for the note of its end. One cluster's own job says nothing of a fleet's.
func (r *Rotate) once(p *run.Pursuit) string {
	if r.Fleet != nil {
		return "rotate " + p.Subject + " on a fleet"
	}
	return "rotate " + p.Subject
}

// readRequest returns the signing request that a file holds, if it is there. Anything else would be overwritten.
func readRequest(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	text, err := files.ReadRegular(path, files.MiB)
	if err == nil && len(text) > 0 && !bytes.HasPrefix(text, []byte("-----BEGIN CERTIFICATE REQUEST-----")) {
		err = fmt.Errorf("%s holds something else; name another file", path)
	}
	if err != nil {
		return "", input.Badf("--csr: %w", err)
	}
	return string(text), nil
}

// pursue finds the goal: that of the job which is under way, or else a new one.
func (r *Rotate) pursue(ctx context.Context, p *run.Pursuit, s rotate.Snapshot) (*run.Stage, error) {
	copied, _, err := store.Goal[rotate.Job](p.Record)
	if err != nil {
		return nil, err
	}
	recorded := rotate.Recorded{Job: copied, Stage: p.Staged.Stage, Phase: p.Staged.Phase}
	job, err := s.Find(recorded)
	if err != nil {
		return nil, err
	}
	// Given certificates show by themselves whether they are in force.
	ended := s.Closing(recorded) || !job.Begun() && s.Given.Anchor+s.Given.Issuer+r.CSR == "" &&
		p.EndedUnreported(ctx, r.once(p))
	if r.Fleet != nil {
		if job, err = r.Fleet.Agree(&s, p.ClusterName, job, ended); err != nil {
			return nil, err
		}
	}
	var generated *identity.Pair
	switch {
	case job.Begun() && (r.Files.unread == nil || r.Abort || !job.AwaitsIssuer()):
		job, err = s.Resume(job)
	case job.Begun():
		err = r.Files.unread
	case r.Abort && p.EndedUnreported(ctx, r.once(p)):
		err = s.TooLate(r.What)
	case r.Abort:
		return p.Without("No rotation is under way. A finished one has no way back, since the old issuer's key is " +
			"gone from the cluster; rotate again, with the earlier certificates if you have them."), nil
	case ended || s.Share.Finished:
		return p.Without("An earlier run has finished this rotation. The same command now begins another."), nil
	case r.Files.unread != nil:
		err = r.Files.unread
	default:
		job, generated, err = s.Begin()
	}
	if errors.Is(err, rotate.ErrNothingToDo) {
		return p.Without("The mesh has these certificates already."), nil
	} else if err != nil {
		return nil, input.Bad(err)
	}
	if p.Staged.Contexts = job.Contexts(); job.Back {
		p.Title = fmt.Sprintf("Take back the rotation of the %s of %s", r.What, s.Mesh.Profile.Name)
	}
	stage, err := p.Next(ctx, jobs.At(job, s))
	if err == nil && r.CSR != "" {
		// The run pauses until the request has been signed.
		stage.SumImpact(rotate.Requesting)
	}
	if generated != nil && err == nil {
		stage.AnchorKey = generated.AnchorKey + generated.Anchor
		stage.Plan.Notes = append(stage.Plan.Notes, job.Generating())
	}
	return stage, err
}
