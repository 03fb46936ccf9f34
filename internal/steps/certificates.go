package steps

import (
	"context"
	"fmt"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[string]{
	traits: traits{name: plan.SaveRequest, wording: Wording{Clause: reason}},
	args:   func(s plan.Step) string { return s.Names[0] },
	do: func(_ context.Context, t *Task, path string) error {
		return files.WritePrivate(path, t.Job.Behind(t.step).Data[path])
	},
})

// reissuing is a Certificate of cert-manager's, and the Secret that it writes.
type reissuing struct{ certificate, secret model.Ref }

var _ = declare(action[reissuing]{
	traits: traits{name: plan.Reissue, wording: Wording{Verb: "have cert-manager reissue", Slow: true}},
	args:   func(s plan.Step) reissuing { return reissuing{s.Object, s.Targets[0].Ref} },
	do:     askForCertificate,
})

// askForCertificate asks again if the result will not do, since cert-manager may have signed with a CA from its cache.
func askForCertificate(ctx context.Context, t *Task, r reissuing) (err error) {
	const mostRequests = 3
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	holds, requests := t.Job.Behind(t.step).Holds, 0
	pending := []string{"cert-manager to issue " + r.certificate.String()}
	issued := cluster.Poll(ctx, shortPause, 5*time.Second, func() bool {
		// In this order, a Secret that is read after an issuance has ended is that of the issuance.
		whole, certificateErr := t.Client.Get(ctx, r.certificate)
		secret, secretErr := t.Client.Get(ctx, r.secret)
		if certificateErr != nil || secretErr != nil {
			return false
		}
		switch certificate := certmanager.ReadCertificate(whole); {
		case certificate.Issuing:
			t.Progress(pending)
			return false
		case holds(secret):
			return true
		case requests == mostRequests:
			err = fmt.Errorf("cert-manager has not issued %s as it should: %s", r.certificate, certificate.Trouble)
			return true
		}
		requests++
		err = t.Client.EditStatus(ctx, r.certificate, certmanager.AskForReissue(t.Client.Now()))
		return err != nil
	})
	if !issued {
		return &cluster.TimeoutError{Pending: pending}
	}
	return err
}
