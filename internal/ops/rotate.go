package ops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Rotate replaces a mesh's issuer or its trust anchor. Where it stands is in a Secret beside the control plane.
type Rotate struct {
	Pacing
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

	givenFiles
	// fleet is set if other clusters rotate in step with this one.
	fleet *rotate.Fleet
	// opening is set for the run that only stores the job, before any cluster of the fleet is changed.
	opening bool
}

// givenFiles are read once, since a pipe may stand for one.
type givenFiles struct {
	wereRead bool
	given    identity.Pair
	// unread says why a file could not be read, which matters only to a job that has yet to begin.
	unread error
}

const (
	rotationSecret = "meshctl-rotation"
	rotationKey    = "job.json"
	// lastPhase removes the Secret.
	lastPhase = "finish"
	// OpeningPhase stores a job, and changes nothing else.
	OpeningPhase = "open"
)

var _ = register(func() run.Operation { return &Rotate{} })

// Command implements run.Operation.
func (*Rotate) Command() string { return "rotate" }

// Kind implements run.Operation.
func (*Rotate) Kind() string { return "rotate" }

func (r *Rotate) pin(mesh string) { r.Mesh = cmp.Or(r.Mesh, mesh) }

// Look implements run.Operation.
func (*Rotate) Look() observe.Look { return observe.Look{Manifests: true} }

// Prepare implements run.Operation.
func (r *Rotate) Prepare(_ context.Context, e *run.Engine) error {
	if r.What != rotate.Issuer && r.What != rotate.Anchor {
		return input.Badf("%s", prose.Unknown("thing to rotate", r.What, []string{rotate.Issuer, rotate.Anchor}))
	}
	if r.Validity != 0 && r.IssuerCert != "" {
		return input.Badf("--validity is for a generated issuer; leave it out with --issuer-cert")
	}
	if !r.wereRead {
		r.readFiles()
	}
	if r.unread == nil {
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(r.given.Anchor+r.given.Issuer)))
		if r.Digest = cmp.Or(r.Digest, digest); r.Digest != digest {
			return input.Badf("the certificates' files have changed since the plan was made")
		}
	}
	return cmp.Or(r.check(rotate.Job{What: r.What}.Stages()...), knownMesh(e, r.Mesh))
}

func (r *Rotate) readFiles() {
	r.wereRead = true
	read := func(path *string) string {
		if *path == "" {
			return ""
		}
		text, err := files.ReadText(*path, files.MiB)
		if err == nil && strings.TrimSpace(string(text)) == "" {
			err = fmt.Errorf("%s: the file is empty", *path)
		}
		absolute, absErr := filepath.Abs(*path)
		*path, r.unread = absolute, cmp.Or(r.unread, err, absErr)
		return files.TidyPEM(string(text))
	}
	r.given = identity.Pair{
		Anchor: read(&r.AnchorCert), AnchorKey: read(&r.AnchorKey), Issuer: read(&r.IssuerCert),
		IssuerKey: identity.KeyAlone(read(&r.IssuerKey)),
	}
}

// rotating is one look at a rotation.
type rotating struct {
	*Rotate
	frame
	now  *run.Situation
	mesh *cleanup.Mesh
	home string
	live rotate.Live
	job  rotate.Job
	// stored is set if the Secret holds the job as it is, which it has since the given time.
	stored bool
	since  time.Time
	// recovered is set if the Secret is gone, and the job is what its run record had.
	recovered bool
	share     rotate.Share
}

// Next implements run.Operation.
func (r *Rotate) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	if unseen := unseenInstalls(now.Inv); len(unseen) > 0 {
		return now.Refuse("Make a change to a mesh", unseen...), nil
	}
	m, err := now.FindMesh(now.View, r.Mesh)
	if err != nil {
		return nil, err
	} else if m == nil || len(m.ControlPlanes()) == 0 {
		return nil, input.Badf("no control plane of %s is installed", cmp.Or(r.Mesh, "a mesh"))
	}
	profile, home := m.Profile, m.ControlPlanes()[0].Namespace
	if slices.ContainsFunc(m.ControlPlanes(), func(p *cleanup.Part) bool { return p.Namespace != home }) {
		return nil, input.Badf("%s has control planes in several namespaces, each with an identity of its own, "+
			"which meshctl cannot rotate apart", profile.Name)
	}
	v := &rotating{Rotate: r, now: now, mesh: m, home: home}
	v.title, v.subject = fmt.Sprintf("Rotate the %s of %s", r.What, profile.Name), profile.Name+" "+r.What
	v.record = now.Earlier[v.subject]
	if blocked := now.InProgress(profile.Name, v.record); blocked != nil {
		return blocked, nil
	}
	if rules := profile.Rotation; rules == nil || rules.Refusal != "" || len(rotate.Places(profile, home)) == 0 {
		reason := cmp.Or(cmp.Or(rules, &model.Rotation{}).Refusal, "The profile of "+profile.Name+
			" does not say how its identity is rotated.")
		return now.Refuse(v.title, model.Finding{
			Code: model.MissingPrerequisite, Severity: model.Blocker, Object: model.NamespaceRef(home), Message: reason,
		}.
			Advised("Follow the vendor's own procedure.")), nil
	}
	if refusal := plan.Refuse(now.Inv, m, plan.DeployRequest{}, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	if refusal := rotate.SignedElsewhere(m); refusal != nil && !r.Abort {
		return now.Refuse(v.title, refusal...), nil
	}
	v.staged = store.Staged{
		Home: now.Inv.Namespace(home).Target(), Mesh: profile.Name,
		Resume: []string{"meshctl", "rotate", r.What, profile.Name},
	}
	stage, err := v.next(ctx)
	return v.refusing(now, stage, err)
}

func (v *rotating) next(ctx context.Context) (*run.Stage, error) {
	if err := v.load(ctx); err != nil {
		return nil, err
	}
	closing := !v.stored && v.record != nil && v.record.Staged != nil && v.record.Staged.Phase == lastPhase
	if v.fleet != nil {
		member := rotate.Member{
			ID: v.now.Inv.ClusterID(), Name: v.now.ClusterName, Profile: v.mesh.Profile, What: v.What,
			Live: v.live, Job: v.job, Given: v.given.Anchor, Closing: closing,
			Generates: v.What == rotate.Anchor && v.AnchorCert == "" && !v.Abort, Now: v.now.Client.Now(),
			Validity: v.Validity,
		}
		var settled bool
		if v.share, settled = v.fleet.Consult(member); !settled {
			return nil, errors.New("the rotation could not be agreed on with the other clusters; run the command again")
		}
		v.stored = v.stored && (v.share.Generated == nil || identity.Same(v.job.New.Issuer, v.share.Next.Issuer))
	}
	v.job = v.job.WithoutOthersKeys()
	switch {
	case v.stored || v.recovered:
		if err := v.resume(); err != nil {
			return nil, err
		}
		return v.advance(ctx)
	case v.Abort:
		return v.over(v.now, "No rotation is under way. A finished one has no way back, since the old issuer's key "+
			"is gone "+
			"from the cluster; rotate again, with the earlier certificates if you have them."), nil
	case closing:
		return v.over(v.now), nil
	case v.share.Finished:
		return v.over(v.now, "This cluster has finished the rotation already."), nil
	case v.share.Obstacle != nil:
		return nil, v.share.Obstacle
	}
	return v.begin(ctx)
}

func (v *rotating) begin(ctx context.Context) (*run.Stage, error) {
	profile, now := v.mesh.Profile, v.now.Client.Now()
	if err := cmp.Or(v.unread, rotate.CheckGiven(profile, v.What, v.given, now)); err != nil {
		return nil, input.Bad(err)
	}
	job, generated, err := rotate.Begin(profile, v.What, v.live, cmp.Or(v.given, v.share.Next), now, v.Validity)
	job.Peers, generated = v.share.Peers, cmp.Or(generated, v.share.Generated)
	if errors.Is(err, rotate.ErrNothingToDo) {
		return v.over(v.now, "The mesh has these certificates already."), nil
	} else if err != nil {
		return nil, input.Bad(err)
	}
	if v.job = job; v.What == rotate.Issuer && v.live.IssuerOwner != "" && v.renewed() {
		// Only the restart is left, so any issuer counts as the new one.
		v.job.Old.Issuer = ""
	}
	stage, err := v.advance(ctx)
	if err != nil || stage.Pause {
		return stage, err
	}
	if v.opening {
		stage = v.open(ctx, stage)
	}
	if generated != nil {
		stage.AnchorKey = generated.AnchorKey + generated.Anchor
		stage.Plan.Notes = append(stage.Plan.Notes, "This generates a new trust anchor and an issuer. The anchor's "+
			"key is saved beside the backup, and stays out of the cluster.")
	}
	if job.Short {
		stage.Plan.Notes = append(stage.Plan.Notes, "The trust anchor has expired, so this is the short procedure: "+
			"it replaces the anchor and the issuer at once, "+
			"and restarts everything. Meshed calls fail until both of their ends have restarted, and there is no "+
			"way back.")
	}
	return stage, nil
}

// open returns, in place of the first stage, one that only stores the job.
func (v *rotating) open(ctx context.Context, first *run.Stage) *run.Stage {
	stage := v.fit(v.writing().stage(ctx), first.Name, OpeningPhase, false)
	stage.Plan.Findings = first.Plan.Findings
	return stage
}

// renewed reports whether a signer has been running since before its issuer was last written.
func (v *rotating) renewed() bool {
	secret := v.now.Inv.Get(v.live.IssuerRef.Key())
	return len(cleanup.Workloads(v.now.Inv, func(pod *model.Object) bool {
		return v.job.Reloads(v.now.Inv, v.mesh, pod) && secret != nil && pod.Created.Before(secret.Written)
	})) > 0
}

// resume sets the request against a job that is under way.
func (v *rotating) resume() error {
	obstacle := func(code model.Code, message, advice string, flags ...string) error {
		f := model.Finding{Code: code, Severity: model.Blocker, Object: v.secret(), Message: message}
		return rotate.Obstacle{
			Finding: f.Advised(advice, append([]string{"meshctl", "rotate", v.job.What, v.mesh.Profile.Name},
				flags...)...),
		}
	}
	switch {
	case v.job.Back && !v.Abort:
		return obstacle(model.JobInProgress, "A rotation is being taken back.", "Finish that first:", "--abort")
	case v.job.What != v.What || !v.Abort && v.unread == nil && !v.job.Matches(v.given):
		return obstacle(model.JobInProgress, "A rotation of the "+v.job.What+" to other certificates is under way.",
			"Finish it, or add --abort to take it back:")
	case v.Abort && v.job.Short:
		return obstacle(model.InvalidIdentity, "There is no way back: the old trust anchor has expired.",
			"Finish the rotation:")
	}
	job := v.job.WithKeysFrom(v.live.Pair, v.given)
	next, other, flags := job.Position(v.live.Pair), job.Reversed(v.live.Pair), []string{"--abort"}
	if v.Abort && !v.job.Back {
		next, other, flags = other, next, nil
	}
	now := v.now.Client.Now()
	if why := next.Impassable(v.live, now); why != "" && (v.job.Back || other.Impassable(v.live, now) != "") {
		return v.stuck(why)
	} else if why != "" {
		return obstacle(model.InvalidIdentity, "The rotation cannot go this way: "+why+".",
			"Go the other way, and then rotate afresh:", flags...)
	}
	v.stored = v.stored && next.Back == v.job.Back && next.Stage == v.job.Stage && next.Written == v.job.Written
	v.job = next
	if v.Abort {
		v.title, v.staged.Resume = "Take back the rotation of the "+v.What+" of "+
			v.mesh.Profile.Name, append(v.staged.Resume, "--abort")
	}
	return nil
}
