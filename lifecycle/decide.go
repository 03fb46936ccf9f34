package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// request is what a changing command was asked to do. Exactly one field is set.
type request struct {
	Uninstall *plan.UninstallRequest `json:"uninstall,omitempty"`
	Repair    *plan.RepairRequest    `json:"repair,omitempty"`
	Cleanup   *plan.CleanupRequest   `json:"cleanup,omitempty"`
	Restart   *plan.RestartRequest   `json:"restart,omitempty"`
	Deploy    *deployRequest         `json:"deploy,omitempty"`
	Restore   *restoreRequest        `json:"restore,omitempty"`
}

func (req request) command() string {
	switch {
	case req.Uninstall != nil:
		return "uninstall"
	case req.Repair != nil:
		return "repair-namespace"
	case req.Cleanup != nil:
		return "cleanup"
	case req.Restart != nil:
		return "restart"
	case req.Deploy != nil && req.Deploy.Upgrade:
		return "upgrade"
	case req.Deploy != nil:
		return "install"
	case req.Restore != nil:
		return "restore"
	}
	return ""
}

// view is one look at the cluster.
type view struct {
	inv     *cleanup.Inventory
	records *helm.Records
}

// decision is a plan and what it was made from.
type decision struct {
	view
	request request
	plan    *plan.Plan
	// earlier holds the records of this command's interrupted runs, by subject.
	earlier map[string]*runRecord
	// obsolete are those of them whose installation is gone, and undoes those of the run whose backup is restored.
	obsolete, undoes []*runRecord
	// releases, digest and identity are set for an install or upgrade, and restoring for a restore.
	releases             map[string]*helm.Deployment
	digest, chartsDigest string
	identity             *identity.Pair
	restoring            *restoring
}

func (r *Runner) observe(ctx context.Context, look cluster.Look, keep func(*model.Release) bool) (view, error) {
	if look.Fields == nil {
		look.Fields = cleanup.InjectorFields(r.profiles)
	}
	s, err := r.client.Observe(ctx, look)
	if err != nil {
		return view{}, err
	}
	return r.understand(ctx, s, keep)
}

func (r *Runner) understand(ctx context.Context, s *model.Snapshot, keep func(*model.Release) bool) (view, error) {
	records, err := helm.ReadReleases(ctx, r.client, s, keep)
	return view{inv: cleanup.NewInventory(s), records: records}, err
}

func noRelease(*model.Release) bool { return false }

// decide looks at the cluster and plans. It only reads.
func (r *Runner) decide(ctx context.Context, req request) (*decision, error) {
	d := &decision{request: req}
	setting := plan.Setting{Profiles: r.profiles, LockNamespace: r.options.LockNamespace, Allow: r.options.Allow, Ledgers: map[string]plan.Ledger{}}
	var err error
	if req.Restore != nil {
		// A bad file is reported whether or not the cluster answers.
		if d.restoring, err = req.Restore.open(); err != nil {
			return nil, badInput(err)
		}
	}
	runs, err := r.runRecords(ctx)
	if err != nil {
		return nil, err
	}
	d.earlier = map[string]*runRecord{}
	for _, run := range runs {
		if run.Command == req.command() {
			d.earlier[run.Subject], setting.Ledgers[run.Subject] = run, run.Ledger
		}
		if d.restoring != nil && filepath.Base(run.Backup) == cmp.Or(d.restoring.Name, filepath.Base(req.Restore.Path)) && run.Command == d.restoring.Command {
			d.undoes = append(d.undoes, run)
		}
	}
	switch {
	case req.Uninstall != nil:
		if _, err := r.profile(req.Uninstall.Mesh); err != nil {
			return nil, err
		}
		err = r.decideRemoval(ctx, d, setting, func(inv *cleanup.Inventory) (*plan.Plan, error) { return plan.Uninstall(inv, *req.Uninstall, setting) })
	case req.Repair != nil:
		err = r.decideRemoval(ctx, d, setting, func(inv *cleanup.Inventory) (*plan.Plan, error) { return plan.Repair(inv, *req.Repair, setting), nil })
	case req.Cleanup != nil:
		err = r.decideRemoval(ctx, d, setting, func(inv *cleanup.Inventory) (*plan.Plan, error) { return plan.Cleanup(inv, *req.Cleanup, setting), nil })
	case req.Restart != nil:
		err = r.decideRestart(ctx, d, setting)
	case req.Deploy != nil:
		err = r.decideDeploy(ctx, d, setting)
	case req.Restore != nil:
		err = r.decideRestore(ctx, d, setting)
	default:
		err = badInput(errors.New("the plan asks for no known operation"))
	}
	for _, record := range d.obsolete {
		if err == nil {
			d.plan.Findings = append(d.plan.Findings, record.staleFinding())
		}
	}
	return d, err
}

// decideRemoval plans from a look at everything. What could not be read cluster-wide is tried again in the namespaces at stake.
func (r *Runner) decideRemoval(ctx context.Context, d *decision, setting plan.Setting, planner func(*cleanup.Inventory) (*plan.Plan, error)) (err error) {
	fields := cleanup.FieldsToRead(r.profiles)
	if d.view, err = r.observe(ctx, cluster.Look{Fields: fields}, noRelease); err != nil {
		return err
	}
	r.addPodEvents(ctx, d.inv.Snapshot)
	d.setAsideOutlived(setting)
	if d.plan, err = planner(d.inv); err != nil {
		return badInput(err)
	}
	namespaces := namespacesAtStake(d)
	if len(namespaces) > 0 && slices.ContainsFunc(d.inv.Gaps, func(g model.Gap) bool { return d.inv.Resources[g.Type].Namespaced }) {
		r.client.FillGaps(ctx, d.inv.Snapshot, namespaces, fields)
		if d.view, err = r.understand(ctx, d.inv.Snapshot, noRelease); err != nil {
			return err
		}
		if d.plan, err = planner(d.inv); err != nil {
			return badInput(err)
		}
	}
	if r.rehearse(ctx, d) {
		d.plan, err = planner(d.inv)
	}
	return badInput(err)
}

// addPodEvents reads events only where a pod is ending, since they tell a failing network plugin from a slow shutdown.
func (r *Runner) addPodEvents(ctx context.Context, s *model.Snapshot) {
	if slices.ContainsFunc(s.OfType(model.TypePod), (*model.Object).Terminating) {
		r.addEvents(ctx, s)
	}
}

func namespacesAtStake(d *decision) []string {
	var names []string
	if req := d.request.Uninstall; req != nil && req.Release != "" {
		namespace, _, _ := strings.Cut(req.Release, "/")
		names = append(names, namespace)
	}
	for _, step := range d.plan.Steps {
		for _, target := range append([]model.Target{step.Target()}, step.Targets...) {
			if target.Type() == model.TypeNamespace {
				names = append(names, target.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkPermissions adds a finding for each right that the plan needs and the credentials lack.
func (r *Runner) checkPermissions(ctx context.Context, d *decision) error {
	needed := d.plan.Permissions(d.inv, r.options.LockNamespace)
	if len(needed) == 0 {
		return nil
	}
	if all, err := r.client.May(ctx, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}); all || err != nil {
		return err
	}
	granted := make([]bool, len(needed))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, p := range needed {
		group.Go(func() (err error) {
			granted[i], err = r.granted(ctx, p)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var denied []checks.Permission
	for i, p := range needed {
		if !granted[i] {
			denied = append(denied, p)
		}
	}
	d.plan.Findings = append(d.plan.Findings, checks.Permissions(denied, r.options.PlanOnly)...)
	d.plan.Findings.Accept(r.options.Allow)
	return nil
}

// granted also honours rules that name single objects.
func (r *Runner) granted(ctx context.Context, p checks.Permission) (bool, error) {
	right := authorizationv1.ResourceAttributes{
		Verb: p.Verb, Group: p.Resource.Type.Group(), Resource: p.Resource.Plural, Subresource: p.Subresource, Namespace: p.Namespace,
	}
	if allowed, err := r.client.May(ctx, right); allowed || err != nil {
		return allowed, err
	}
	for _, right.Name = range p.Names {
		if p.Resource.Type == model.TypeNamespace {
			// A request on a namespace is authorized inside it.
			right.Namespace = right.Name
		}
		if allowed, err := r.client.May(ctx, right); !allowed || err != nil {
			return false, err
		}
	}
	return true, nil
}
