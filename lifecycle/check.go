package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// MaxBurst is the most pods that a check may send at once.
const MaxBurst = 200

// CheckRequest asks whether the cluster's webhooks, APIServices and mesh work.
type CheckRequest struct {
	// Mesh may be empty if at most one is installed.
	Mesh string
	// Namespace, if set, is the first choice for dry-run pods.
	Namespace string
	// Burst is how many dry-run pods to send at once, or 0 for no such test.
	Burst int
	// Strict makes warnings fail the check too.
	Strict bool
}

// Check changes nothing. If it finds an error, the report's status is Failed and no error is returned.
func (r *Runner) Check(ctx context.Context, req CheckRequest) (*Report, error) {
	report := r.newReport("check")
	if req.Burst < 0 || req.Burst > MaxBurst {
		return report.fail(badInput(fmt.Errorf("a burst is 1 to %d pods", MaxBurst)))
	}
	v, m, err := r.findMesh(ctx, cluster.Look{Fields: cleanup.FieldsToRead(r.profiles)}, req.Mesh, noRelease)
	if err == nil {
		err = namespaceExists(v.inv, req.Namespace)
	}
	if err != nil {
		return report.fail(err)
	}
	report.Title, report.Status = "Check webhooks and APIServices", Succeeded
	if m != nil {
		report.add(checks.Unserved(v.inv, m))
	}
	if m != nil && len(m.ControlPlanes()) > 0 {
		report.Title = "Check " + m.Profile.Name + " " + m.Version()
	} else if m = nil; req.Mesh != "" {
		report.add(model.Findings{{Code: model.MissingPrerequisite, Severity: model.Error, Message: req.Mesh + " has no control plane here.", Remedy: "meshctl install " + req.Mesh}})
	}
	findings, notes := r.health(ctx, v.inv, m, req)
	if ctx.Err() != nil {
		return report.fail(context.Cause(ctx))
	}
	report.add(slices.Concat(findings, plan.Survey(v.inv, r.profiles), checks.Gaps(v.inv, model.Warning, model.TypeAPIService, model.TypeMutatingWebhooks, model.TypeValidatingWebhooks)))
	report.Notes = slices.Concat(notes, []string{coverage(v.inv, m)})
	if m != nil {
		report.add(checks.Integrity(v.inv, m))
	}
	failing := slices.DeleteFunc(slices.Clone(report.Findings), func(f model.Finding) bool {
		return f.Severity == model.Info || f.Severity == model.Warning && !req.Strict
	})
	if len(failing) > 0 {
		report.Status, report.Error = Failed, "the check found "+prose.Count(len(failing), "problem")
	}
	return report, nil
}

// coverage says what a check has looked at, so that silence about a thing can be told from not having seen it.
func coverage(inv *cleanup.Inventory, m *cleanup.Mesh) string {
	aggregated := slices.DeleteFunc(inv.OfType(model.TypeAPIService), func(o *model.Object) bool { return o.APIService.Backend == nil })
	certificates := 0
	for _, held := range inv.Certificates {
		certificates += len(held)
	}
	seen := []string{prose.Count(len(checks.Hooks(inv)), "webhook"), prose.Count(len(aggregated), "aggregated API"), prose.Count(certificates, "certificate")}
	if m != nil {
		seen = append(seen, prose.Count(len(m.Parts), "mesh component"), prose.Count(len(cleanup.MeshedWorkloads(inv, m)), "meshed workload"))
	}
	return "Looked at " + prose.Some(seen, len(seen)) + "."
}

func (r *Runner) findMesh(ctx context.Context, look cluster.Look, name string, keep func(*model.Release) bool) (view, *cleanup.Mesh, error) {
	if _, err := r.profile(name); err != nil {
		return view{}, nil, err
	}
	v, err := r.observe(ctx, look, keep)
	if err != nil {
		return v, nil, err
	}
	m, err := plan.FindMesh(v.inv, r.profiles, name)
	return v, m, badInput(err)
}

func namespaceExists(inv *cleanup.Inventory, name string) error {
	if name == "" || !inv.Absent(model.NamespaceRef(name).Key()) {
		return nil
	}
	var names []string
	for _, ns := range inv.OfType(model.TypeNamespace) {
		names = append(names, ns.Name)
	}
	return badInput(errors.New(prose.Unknown("namespace", name, names)))
}

// health applies every health rule. The mesh may be nil.
func (r *Runner) health(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, req CheckRequest) (findings model.Findings, notes []string) {
	hooks := checks.Hooks(inv)
	r.gatherEvidence(ctx, inv, m, hooks, req.Namespace)
	findings = slices.Concat(checks.APIServices(inv), checks.Webhooks(inv, m, hooks), checks.Unstable(inv, hooks), checks.Expiry(inv, m, hooks))
	if m == nil {
		if req.Burst > 0 {
			findings = append(findings, model.Finding{Code: model.Unverified, Severity: model.Info, Message: "The burst is unverified: there is no mesh's injector to send it to."})
		}
		return findings, []string{"No mesh has a control plane here."}
	}
	// The burst comes after the other probes, so as not to colour their results.
	for _, burst := range checks.InjectionProbes(inv, m, req.Namespace) {
		if burst.Kind, burst.Count = model.ProbeBurst, req.Burst; req.Burst > 0 {
			inv.Probes = append(inv.Probes, burst)
			r.client.Probe(ctx, inv.Probes[len(inv.Probes)-1:])
		}
	}
	injection, notes := checks.Injection(inv, m)
	findings = slices.Concat(injection, findings, checks.Burst(inv, m), checks.DataPlane(m, checks.Drifts(inv, m, checks.Upcoming{})), checks.IgnoredRevisions(inv, m))
	for _, p := range m.Parts {
		for _, f := range checks.UnreadyWorkloads(inv, slices.DeleteFunc(slices.Clone(p.Objects), func(o *model.Object) bool { return o.Type() == model.TypeJob })) {
			if inv.Serving(f.Object.Key()) || p.Role() != model.RoleControlPlane {
				f.Severity = model.Warning
			}
			findings = append(findings, f)
		}
	}
	return findings, notes
}
