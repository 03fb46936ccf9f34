package ops

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
)

func (v *rotating) secret() model.Ref { return apiobject.CoreRef("Secret", v.home, rotationSecret) }

func readLive(ctx context.Context, client *cluster.Client, profile *model.Profile, home string) (rotate.Live, error) {
	holders := rotate.Holders{}
	for _, place := range rotate.Places(profile, home) {
		o, err := client.Get(ctx, place)
		if cluster.IgnoreGone(err) != nil {
			return rotate.Live{}, fmt.Errorf("read %s: %w", place, err)
		} else if err == nil {
			holders[place.Key()] = o
		}
	}
	return holders.Read(profile, home), nil
}

// load reads the identity, and the job if there is one.
func (v *rotating) load(ctx context.Context) (err error) {
	if v.live, err = readLive(ctx, v.now.Client, v.mesh.Profile, v.home); err != nil {
		return err
	}
	held, err := v.now.Client.Get(ctx, v.secret())
	if cluster.IgnoreGone(err) != nil {
		return err
	} else if err != nil {
		return v.recover()
	}
	if json.Unmarshal(apiobject.Data(held)[rotationKey], &v.job) != nil ||
		v.job.FormatVersion != rotate.FormatVersion {
		return fmt.Errorf("%s is damaged, or from a newer meshctl", v.secret())
	}
	begun, _ := v.recorded()
	v.job.Signed = v.job.Signed || begun.Signed
	v.stored, v.since = true, held.GetCreationTimestamp().Time
	for _, entry := range held.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(v.since) {
			v.since = entry.Time.Time
		}
	}
	// Until the issuer was last written, it may have been another.
	issuer := v.now.Inv.Get(v.live.IssuerRef.Key())
	if issuer != nil && v.job.Stage == rotate.SwitchIssuer && issuer.Written.After(v.since) {
		v.since = issuer.Written
	}
	return nil
}

// recorded returns the run record's copy of the job, which is stored before each phase begins.
func (v *rotating) recorded() (job rotate.Job, held bool) {
	held = v.record != nil && v.record.Staged != nil && json.Unmarshal(v.record.Staged.State, &job) == nil
	return job, held
}

// recover takes a job whose Secret is gone from its run record, unless it had changed nothing or was over.
func (v *rotating) recover() error {
	if v.record == nil || v.record.Staged == nil || v.record.Staged.Phase == lastPhase ||
		v.record.Staged.State == nil && v.record.Staged.Phase == OpeningPhase {
		return nil
	}
	if job, held := v.recorded(); held {
		if v.recovered = !job.Untouched(v.live.Pair); v.recovered {
			// Nothing says any more when its stage was written, so that is done again.
			v.job = job
			v.job.Written = false
		}
		return nil
	}
	// A record may hold no job.
	if v.record.Staged.Stage == rotate.TrustBoth && len(identity.Parse(v.live.Anchor)) == 1 {
		return nil
	}
	return v.stuck(v.secret().String() + " has been deleted")
}

// stuck is the obstacle for a job that can go neither on nor back.
func (v *rotating) stuck(why string) error {
	holders := []model.Ref{v.secret()}
	if v.record != nil && v.record.Staged != nil {
		holders = append(holders, v.record.InProgress(v.now.Setting.LockNamespace, model.Blocker).Object)
	}
	return rotate.Obstacle{Finding: model.Finding{
		Code: model.InvalidIdentity, Severity: model.Blocker, Object: v.secret(), Related: holders,
		Message: fmt.Sprintf("The rotation can go neither on nor back: %s. The mesh trusts %s, and signs with %s.", why,
			rotate.Describe(v.live.Anchor), rotate.Describe(v.live.Issuer)),
	}.Advised("Give the job up by deleting " + prose.Some(holders, len(holders)) + ". Once all proxies have " +
		"restarted, take any anchor that signs nothing out of the bundle.")}
}

// fit also puts the job into the run record, without its keys.
func (v *rotating) fit(stage *run.Stage, name, phase string, last bool) *run.Stage {
	v.job.Signed = v.job.Signed || v.job.Stage != rotate.TrustBoth
	// A struct of strings and switches always encodes.
	v.staged.State, _ = json.Marshal(v.job.WithoutKeys())
	return v.frame.fit(stage, name, phase, last)
}
