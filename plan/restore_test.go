package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/model"
)

// purged is the backup of a purge of the Linkerd scene.
func purged(t *testing.T, s *model.Snapshot) (req RestoreRequest) {
	t.Helper()
	choices := cleanup.Choices{Foreign: cleanup.Delete, CRDs: cleanup.Delete, Workloads: cleanup.Keep}
	p, err := Uninstall(cleanup.NewInventory(s), UninstallRequest{Choices: choices}, builtInSetting(t))
	if err != nil {
		t.Fatal(err)
	}
	for i, target := range p.Backup {
		req.Saved = append(req.Saved, Saved{Object: s.ByUID(target.UID), Index: i})
	}
	return req
}

func (req RestoreRequest) named(name string) *Saved {
	return &req.Saved[slices.IndexFunc(req.Saved, func(s Saved) bool { return s.String() == name })]
}

func writeOf(p *Plan, name string) Step {
	if i := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Writes() && s.Object.String() == name }); i >= 0 {
		return p.Steps[i]
	}
	return Step{}
}

func TestWhatComesBack(t *testing.T) {
	const secret, account = "Secret linkerd/mine", "ServiceAccount linkerd/default"
	ownedBy := func(t model.Type) func(*Saved) {
		return func(s *Saved) { s.Owners = []model.Owner{{Type: t, Name: "gone", UID: "gone", Controller: true}} }
	}
	for name, c := range map[string]struct {
		object string
		change func(*Saved)
		ignore model.Matches
		want   Action
		said   string
	}{
		"a user's object":           {object: secret, want: Create},
		"a platform's name, off it": {object: "ServiceAccount linkerd/deployer", want: Create},
		"a platform's object":       {object: account},
		"one that was added to":     {object: account, change: func(s *Saved) { s.Customised = true }, want: Merge},
		"one of two": {
			object: secret, change: func(s *Saved) { s.Twice = true }, want: Create, said: "two of this name",
		},
		"deleted by somebody else": {
			object: secret, change: func(s *Saved) { s.Vanished = true }, want: Create, said: "Somebody else",
		},
		"only edited, and gone": {
			object: secret, change: func(s *Saved) { s.Edit = &Step{Action: RemoveMarks} }, said: "only edited",
		},
		"without its owner": {
			object: secret, change: ownedBy("Widget.example.com"), said: "owner does not come back",
		},
		"a pod's": {object: secret, change: ownedBy(model.TypePod), said: "as long as a pod"},
		"of a kind that has gone": {
			object: secret, change: func(s *Saved) { s.APIVersion = "example.com/v1" }, said: "no longer serves",
		},
		"ignored": {
			object: secret, ignore: model.Matches{{Kind: "Secret", Name: "mine"}}, said: "--ignore",
		},
		"in an ignored namespace": {
			object: secret, ignore: model.Matches{{Kind: "Namespace", Name: "linkerd"}}, said: "--ignore",
		},
	} {
		t.Run(name, func(t *testing.T) {
			req := purged(t, recorded.Scene(t, "linkerd"))
			req.Ignore = c.ignore
			if c.change != nil {
				c.change(req.named(c.object))
			}
			p := Restore(cleanup.NewInventory(recorded.Scene(t, "empty")), req, builtInSetting(t))
			ref := req.named(c.object).Ref
			said := ""
			for _, f := range p.Findings {
				if f.Object == ref || slices.Contains(f.Related, ref) {
					said += f.Message
				}
			}
			if got := writeOf(p, c.object).Action; got != c.want || !strings.Contains(said, c.said) ||
				c.said == "" && said != "" {
				t.Errorf("the action is %q, and the findings say %q", got, said)
			}
		})
	}
}

func TestFailureHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	p := Restore(cleanup.NewInventory(recorded.Scene(t, "empty")), purged(t, recorded.Scene(t, "linkerd")),
		builtInSetting(t))
	const injector = "MutatingWebhookConfiguration linkerd-proxy-injector-webhook-config"
	for _, c := range []struct {
		fails, other string
		heldBack     bool
	}{
		{"Namespace linkerd", "Secret linkerd/mine", true},
		{"Secret linkerd/linkerd-identity-issuer", "Deployment linkerd/linkerd-identity", true},
		{"Deployment linkerd/linkerd-proxy-injector", injector, true},
		{"CustomResourceDefinition serviceprofiles.linkerd.io", "ServiceProfile shop/web.shop.svc.cluster.local", true},
		{"Secret linkerd/mine", "Deployment linkerd/linkerd-identity", false},
		{"Deployment linkerd/adapter-prometheus-adapter", injector, false},
		{injector, "Secret linkerd/sh.helm.release.v1.linkerd-control-plane.v1", false},
	} {
		failed := map[string]bool{writeOf(p, c.fails).ID: true}
		for _, step := range p.Steps {
			failed[step.ID] = failed[step.ID] ||
				slices.ContainsFunc(step.Needs, func(id string) bool { return failed[id] })
		}
		if other := writeOf(p, c.other).ID; failed[""] || other == "" || failed[other] != c.heldBack {
			t.Errorf("%s fails: is %s held back? want %t", c.fails, c.other, c.heldBack)
		}
	}
}

func TestConsentToOverwrite(t *testing.T) {
	for name, c := range map[string]struct {
		differs, asWritten bool
		foreign            string
		allow, want        []model.Code
	}{
		"equal":                {},
		"as the run wrote it":  {differs: true, asWritten: true},
		"changed since":        {differs: true, want: []model.Code{model.RestoreConflict}},
		"changed, and allowed": {differs: true, allow: []model.Code{model.RestoreConflict}},
		"elsewhere, and equal": {foreign: "other", allow: []model.Code{model.RestoreConflict}},
		"elsewhere": {
			differs: true, foreign: "other", allow: []model.Code{model.RestoreConflict},
			want: []model.Code{model.WrongCluster},
		},
		"elsewhere, and allowed": {
			differs: true, foreign: "other", allow: []model.Code{model.RestoreConflict, model.WrongCluster},
		},
	} {
		s, setting := recorded.Scene(t, "linkerd"), builtInSetting(t)
		issuer := recorded.Named(t, s, "Secret linkerd/linkerd-identity-issuer")
		setting.Allow = c.allow
		req := RestoreRequest{
			Saved: []Saved{{Object: new(*issuer), Differs: c.differs}}, Foreign: c.foreign,
			AsWritten: map[string]bool{issuer.UID: c.asWritten},
		}
		var got []model.Code
		for _, f := range Restore(cleanup.NewInventory(s), req, setting).Findings {
			if f.Severity == model.Blocker {
				got = append(got, f.Code)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: blocked by %v, want %v", name, got, c.want)
		}
	}
}
