package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// AddLastWords adds why a mesh's own pods crash. An application's log is never read: its secrets cannot be known.
func (o *Observer) AddLastWords(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh) {
	// A node that does not answer must not hold up the report.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if inv.LastWords == nil {
		inv.LastWords = map[model.Key]string{}
	}
	for _, pod := range verify.CrashingPods(inv, m) {
		if secret := verify.ChangedSinceCrash(inv, pod); secret != nil {
			inv.LastWords[pod.Key()] = "Its log is not quoted, since it may hold what " +
				secret.String() + " held before"
		} else if words, err := o.lastWords(ctx, pod, m.PartOf(inv, pod)); err != nil {
			inv.LastWords[pod.Key()] = "Its log could not be read: " + err.Error()
		} else if words != "" {
			inv.LastWords[pod.Key()] = "Its log ends: " + words
		}
	}
}

func (o *Observer) lastWords(ctx context.Context, pod *model.Object, part *cleanup.Part) (string, error) {
	container, _ := pod.Pod.Crashing()
	log, err := o.Client.CrashLog(ctx, pod.Key(), container.Name)
	if err != nil {
		return "", err
	}
	// A program can print its arguments, its variables, and whatever it can read in its namespace.
	secrets, secretsErr := o.Client.SecretsButRecords(ctx, pod.Namespace)
	settings, settingsErr := o.Client.GetEvery(ctx, apiobject.CoreRef("ConfigMap", pod.Namespace, ""))
	own, err := o.Client.Fetch(ctx, pod.Ref)
	if err := errors.Join(secretsErr, settingsErr, cluster.IgnoreGone(err)); err != nil || own == nil {
		return "", err
	}
	judge := &secrecy.Judge{}
	judge.LearnObjects(append(slices.Concat(secrets, settings), own)...)
	if part != nil && part.Release != nil {
		revisions, err := helm.ReadRevisions(ctx, o.Client, part.Release)
		if err != nil {
			return "", err
		}
		for _, revision := range revisions {
			judge.LearnValues(revision.Values())
		}
	}
	return verify.LastWords(judge.HideInLog(log)), nil
}
