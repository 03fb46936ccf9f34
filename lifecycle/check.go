package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// Mesh may be empty, for every mesh that is installed.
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
	if _, err := r.profile(req.Mesh); err != nil {
		return report.fail(err)
	}
	v, err := r.observe(ctx, cluster.Look{Fields: cleanup.FieldsToRead(r.profiles)}, noRelease)
	if err == nil {
		err = namespaceExists(v.inv, req.Namespace)
	}
	if err != nil {
		return report.fail(interruptionOr(ctx, err))
	}
	report.Title, report.Status = "Check webhooks and APIServices", Succeeded
	var running []*cleanup.Mesh
	var titles []string
	for _, profile := range r.profiles {
		if req.Mesh != "" && req.Mesh != profile.Name {
			continue
		}
		m := cleanup.FindMesh(v.inv, profile)
		if report.add(checks.Unserved(v.inv, m)); len(m.ControlPlanes()) > 0 {
			running, titles = append(running, m), append(titles, profile.Name+" "+m.Version())
			report.Title = "Check " + strings.Join(titles, " and ")
		}
	}
	findings, notes := r.health(ctx, v.inv, running, req)
	if ctx.Err() != nil {
		return report.fail(context.Cause(ctx))
	}
	unseen := blindSpots(v.inv, len(running) > 0)
	if len(running) == 0 && !unseen.Has(model.Error) {
		if notes = append(notes, "No mesh has a control plane here."); req.Mesh != "" {
			findings = append(findings, model.Finding{
				Code: model.MissingPrerequisite, Severity: model.Error, Message: req.Mesh + " has no control plane here.", Remedy: "meshctl install " + req.Mesh,
			})
		}
	}
	report.add(slices.Concat(findings, plan.Survey(v.inv, r.profiles), unseen))
	report.Notes = slices.Concat(notes, []string{coverage(v.inv, running)})
	failing := slices.DeleteFunc(slices.Clone(report.Findings), func(f model.Finding) bool {
		return f.Severity == model.Info || f.Severity == model.Warning && !req.Strict
	})
	if len(failing) > 0 {
		report.Status, report.Error = Failed, "the check found "+prose.Count(len(failing), "problem")
	}
	return report, nil
}

// blindSpots reports what could not be read: as an error if a control plane, or its state, could lie unseen there.
func blindSpots(inv *cleanup.Inventory, found bool) model.Findings {
	vital := []model.Type{model.TypeDeployment, model.TypePod}
	if found {
		vital = append(vital, model.TypeMutatingWebhooks)
	}
	findings := checks.Gaps(inv, model.Error, vital...)
	for i, f := range checks.Gaps(inv, model.Warning, model.TypeAPIService, model.TypeMutatingWebhooks, model.TypeValidatingWebhooks, model.TypeSecret) {
		if findings[i].Severity == model.Info {
			findings[i] = f
		}
	}
	return findings
}

// coverage says what a check has looked at, so that silence about a thing can be told from not having seen it.
func coverage(inv *cleanup.Inventory, meshes []*cleanup.Mesh) string {
	aggregated := slices.DeleteFunc(inv.OfType(model.TypeAPIService), func(o *model.Object) bool { return o.APIService.Backend == nil })
	certificates := 0
	for _, held := range inv.Certificates {
		certificates += len(held)
	}
	seen := []string{prose.Count(len(checks.Hooks(inv)), "webhook"), prose.Count(len(aggregated), "aggregated API"), prose.Count(certificates, "certificate")}
	parts, workloads := 0, 0
	for _, m := range meshes {
		parts, workloads = parts+len(m.Parts), workloads+len(cleanup.MeshedWorkloads(inv, m))
	}
	if len(meshes) > 0 {
		seen = append(seen, prose.Count(parts, "mesh component"), prose.Count(workloads, "meshed workload"))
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

// health applies every health rule. Each mesh judges its own injectors, and the first all other webhooks too.
func (r *Runner) health(ctx context.Context, inv *cleanup.Inventory, meshes []*cleanup.Mesh, req CheckRequest) (findings model.Findings, notes []string) {
	if len(meshes) == 0 {
		meshes = []*cleanup.Mesh{nil}
	}
	findings = checks.APIServices(inv)
	for i, m := range meshes {
		hooks := slices.DeleteFunc(checks.Hooks(inv), func(hook cleanup.Interceptor) bool {
			return i != max(0, slices.IndexFunc(meshes, func(m *cleanup.Mesh) bool {
				return m != nil && m.Profile.Injection.Webhooks.Matches(hook.Webhook.Name)
			}))
		})
		found, said := r.meshHealth(ctx, inv, m, hooks, req)
		findings, notes = append(findings, found...), append(notes, said...)
	}
	return findings, notes
}

// meshHealth judges some webhooks, and a mesh unless that is nil.
func (r *Runner) meshHealth(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor, req CheckRequest) (findings model.Findings, notes []string) {
	r.gatherEvidence(ctx, inv, m, hooks, req.Namespace)
	findings = slices.Concat(checks.Webhooks(inv, m, hooks), checks.Unstable(inv, hooks), checks.Expiry(inv, m, hooks))
	if m == nil {
		if req.Burst > 0 {
			findings = append(findings, model.Finding{Code: model.Unverified, Severity: model.Info, Message: "The burst is unverified: there is no mesh's injector to send it to."})
		}
		return findings, nil
	}
	// The burst comes after the other probes, so as not to colour their results.
	for _, burst := range checks.InjectionProbes(inv, m, req.Namespace) {
		if burst.Kind, burst.Count = model.ProbeBurst, req.Burst; req.Burst > 0 {
			inv.Probes = append(inv.Probes, burst)
			r.client.Probe(ctx, inv.Probes[len(inv.Probes)-1:])
		}
	}
	injection, notes := checks.Injection(inv, m)
	findings = slices.Concat(injection, findings, checks.Burst(inv, m), checks.DataPlane(m, checks.Drifts(inv, m, checks.Upcoming{})), checks.IgnoredRevisions(inv, m),
		checks.Integrity(inv, m), checks.Issuers(inv, m), checks.RetiredRegistries(inv, m.Profile))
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
