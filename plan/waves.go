package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// defaultMaxParallel is how many workloads roll at a time unless the request says otherwise.
const defaultMaxParallel = 3

// Waves say how workloads are grouped and ordered when they are restarted.
type Waves struct {
	// MaxParallel is the most that a wave has. It defaults to three, and a request's own outranks it.
	MaxParallel int `json:"maxParallel,omitempty"`
	// First and Last are namespaces, which may hold *, in the order in which they go.
	First []string `json:"first,omitempty"`
	Last  []string `json:"last,omitempty"`
	// Returning is set on the way back from a failed gate, which a harmed workload's own budget must not hold up.
	Returning bool `json:"-"`
	// Harmed holds the UIDs of the workloads that were well before, and that the way back therefore waits for.
	Harmed []string `json:"-"`
}

// rank orders a namespace. Its own name outranks a pattern and, between patterns, being last is the safer.
func (w Waves) rank(namespace string) int {
	named := func(name string) bool { return name == namespace }
	matched := func(pattern string) bool { return model.Pattern(pattern).Matches(namespace) }
	for _, test := range []func(string) bool{named, matched} {
		if at := slices.IndexFunc(w.Last, test); at >= 0 {
			return 1 + at
		} else if at := slices.IndexFunc(w.First, test); at >= 0 {
			return at - len(w.First)
		}
	}
	return 0
}

// Unmatched warns of the names and patterns that no namespace has, since a slip there changes the order in silence.
func (w Waves) Unmatched(inv *cleanup.Inventory) (findings model.Findings) {
	for _, pattern := range slices.Concat(w.First, w.Last) {
		if !slices.ContainsFunc(inv.OfType(model.TypeNamespace), func(ns *model.Object) bool {
			return model.Pattern(pattern).Matches(ns.Name)
		}) {
			findings = append(findings, model.Finding{
				Code: model.NoMatch, Severity: model.Warning,
				Message: fmt.Sprintf("No namespace matches %q, which was given for the order of the waves.", pattern),
			})
		}
	}
	return findings
}

// roll replaces the pods of each workload, in waves of at most size, with a gate after each. A size of 0 leaves that
// to the setting.
func (b *builder) roll(rolls []Step, size int, prior after) after {
	var impact model.Impact
	for _, step := range rolls {
		impact.Restarts = append(impact.Restarts,
			cleanup.Restarting(b.inv, b.meshNamed(step.Mesh), b.inv.ByUID(step.UID)).Restarts...)
	}
	b.plan.Impact = b.plan.Impact.Then(impact)
	for _, wave := range b.inWaves(rolls, cmp.Or(size, b.setting.Waves.MaxParallel, defaultMaxParallel)) {
		number := b.nextWave()
		var rolled after
		var workloads []model.Target
		for _, step := range wave {
			b.affect(b.inv.ByUID(step.UID))
			step.Wave, workloads = number, append(workloads, step.Target())
			begun := b.add(step, prior)
			if !b.unawaited[step.UID] {
				b.plan.Ledger.Rolling = append(b.plan.Ledger.Rolling, step.UID)
				begun = b.add(Step{
					Action: WaitRollout, Object: step.Object, UID: step.UID, Component: step.Component,
					Reason: step.Reason, Mesh: step.Mesh, Proxy: step.Proxy, Wave: number,
				}, begun)
			}
			rolled = append(rolled, begun...)
		}
		prior = b.gate(wave[0].Component, number, workloads, rolled)
	}
	return prior
}

// resumeWaves puts what an earlier attempt has restarted to the gates again, once its rollouts have ended.
func (b *builder) resumeWaves(m *cleanup.Mesh, rolls []Step, prior after) after {
	var workloads []model.Target
	ended := slices.Clone(prior)
	for _, uid := range b.setting.Ledgers[b.plan.Subject].Rolling {
		o := b.inv.ByUID(uid)
		if o == nil || slices.Contains(b.plan.Ledger.Rolling, uid) ||
			slices.ContainsFunc(rolls, func(step Step) bool { return step.UID == uid }) {
			continue
		}
		workloads, b.plan.Ledger.Rolling = append(workloads, o.Target()), append(b.plan.Ledger.Rolling, uid)
		if o.Workload.Unfinished != "" {
			step := on(WaitRollout, o, workloadsComponent, "an earlier run began to roll it")
			_, proxied := m.Proxy(o.Workload.Template)
			step.Mesh = m.Profile.Name
			step.Proxy = &ProxyGoal{Present: proxied || m.WantsSidecar(b.inv, o.Workload.Template)}
			ended = append(ended, b.add(step, prior)...)
		}
	}
	if len(workloads) == 0 {
		return prior
	}
	return b.gate(workloadsComponent, b.nextWave(), workloads, ended)
}

func (b *builder) nextWave() int {
	for _, step := range slices.Backward(b.plan.Steps) {
		if step.Wave > 0 {
			return step.Wave + 1
		}
	}
	return 1
}

func (b *builder) gate(component string, wave int, workloads []model.Target, prior after) after {
	return b.add(Step{
		ID: fmt.Sprintf("%s:wave-%d", Gate, wave), Action: Gate, Component: component, Wave: wave, Targets: workloads,
		Reason: "what has been restarted must still work",
	}, prior)
}

// inWaves never mixes ranks. Within one, the gateways come last, each by itself.
func (b *builder) inWaves(rolls []Step, size int) (waves [][]Step) {
	const application, gateway = 0, 1
	places := map[string][2]int{}
	for _, step := range rolls {
		place := [2]int{b.setting.Waves.rank(step.Object.Namespace), application}
		if m := b.meshNamed(step.Mesh); m != nil && m.IsGateway(b.inv, b.inv.ByUID(step.UID)) {
			place[1] = gateway
		}
		places[step.UID] = place
	}
	rolls = slices.Clone(rolls)
	slices.SortStableFunc(rolls, func(x, y Step) int {
		return cmp.Or(places[x.UID][0]-places[y.UID][0], places[x.UID][1]-places[y.UID][1])
	})
	for i, step := range rolls {
		last := len(waves) - 1
		if i == 0 || places[step.UID] != places[rolls[i-1].UID] || places[step.UID][1] == gateway ||
			len(waves[last]) == size {
			waves, last = append(waves, nil), last+1
		}
		waves[last] = append(waves[last], step)
	}
	return waves
}

// meshNamed returns nil for a name that has no profile.
func (b *builder) meshNamed(name string) *cleanup.Mesh {
	for _, profile := range b.setting.Profiles {
		if profile.Name == name && b.named[name] == nil {
			b.named[name] = cleanup.FindMesh(b.inv, profile)
		}
	}
	return b.named[name]
}

// releaseInTurn is release for a gateway. One whose pods are replaced is a wave by itself, after the one before.
func (d *deployment) releaseInTurn(c *cleanup.Changeset, prior after) after {
	var workloads []model.Target
	for _, o := range c.Objects {
		if live := d.inv.Get(o.Key()); live != nil && o.NewPods && o.Type() != model.TypeJob {
			workloads = append(workloads, live.Target())
		}
	}
	if len(workloads) == 0 || !d.needsHelm(c) {
		return d.release(c, prior)
	}
	wave, first := d.nextWave(), len(d.plan.Steps)
	done := d.release(c, slices.Concat(prior, d.lastGateway))
	for i := first; i < len(d.plan.Steps); i++ {
		d.plan.Steps[i].Wave = wave
	}
	d.lastGateway = d.gate(c.Release, wave, workloads, done)
	return d.lastGateway
}

// orderGateways puts the gateways' releases into the order of the waves, and leaves the others in their places.
func (w Waves) orderGateways(changes []*cleanup.Changeset) {
	isOther := func(c *cleanup.Changeset) bool { return c.Component.Role != model.RoleGateway }
	gateways := slices.DeleteFunc(slices.Clone(changes), isOther)
	slices.SortStableFunc(gateways,
		func(x, y *cleanup.Changeset) int { return w.rank(x.Namespace) - w.rank(y.Namespace) })
	for i, c := range changes {
		if !isOther(c) {
			changes[i], gateways = gateways[0], gateways[1:]
		}
	}
}
