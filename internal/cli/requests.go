package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func status(*session) (call, error) {
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Status(ctx) }, nil
}

func (s *session) force() checks.Force {
	return checks.Force{Finalizers: s.StringSlice("remove-finalizer"), Pods: s.Bool("force-pods")}
}

// policy reads a policy flag. One that is given outranks --purge.
func (s *session) policy(name string, purged cleanup.Policy) cleanup.Policy {
	if !s.IsSet(name) && s.Bool("purge") {
		return purged
	}
	return cmp.Or(cleanup.Policy(s.String(name)), cleanup.Block)
}

// removal reads the choices of an uninstall, without its target.
func (s *session) removal() (req plan.UninstallRequest, err error) {
	req = plan.UninstallRequest{
		Force: s.force(), NoHooks: s.Bool("no-hooks"),
		Choices: cleanup.Choices{
			Foreign: s.policy("foreign", cleanup.Delete), CRDs: s.policy("crds", cleanup.Delete),
			Workloads:     s.policy("workloads", cleanup.Unmesh),
			KeepNamespace: s.Bool("keep-namespace"), KeepVolumes: s.Bool("keep-volumes"),
		},
	}
	req.Choices.Ignore, err = s.ignored()
	return req, err
}

func uninstall(s *session) (call, error) {
	req, err := s.removal()
	if err != nil {
		return nil, err
	}
	req.Mesh, req.Namespace, req.Revision = s.Args().First(), s.String("namespace"), s.String("revision")
	req.Release = s.String("release")
	if req.Release != "" {
		if req.Mesh != "" || req.Revision != "" {
			return nil, errors.New("--release names the target by itself; give neither a mesh nor --revision")
		}
		if namespace := cmp.Or(req.Namespace, os.Getenv("HELM_NAMESPACE")); !strings.Contains(req.Release, "/") &&
			namespace != "" {
			req.Release = namespace + "/" + req.Release
		}
		namespace, name, _ := strings.Cut(req.Release, "/")
		if namespace == "" || name == "" || strings.Contains(name, "/") || checkName("", namespace) != nil {
			return nil, fmt.Errorf("--release %q is not NAMESPACE/NAME", req.Release)
		}
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.Uninstall(ctx, req)
	}, nil
}

func repair(s *session) (call, error) {
	req := plan.RepairRequest{
		Namespaces: s.Args().Slice(), All: s.Bool("all"), Force: s.force(), ForceFinalize: s.Bool("force-finalize"),
	}
	if req.All == (len(req.Namespaces) > 0) {
		return nil, errors.New("give either the names of namespaces or --all")
	}
	for _, name := range req.Namespaces {
		if err := checkName("namespace", name); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.RepairNamespaces(ctx, req)
	}, nil
}

func cleanUp(s *session) (call, error) {
	req := plan.CleanupRequest{
		CRDs: s.policy("crds", cleanup.Delete), Force: s.force(), KeepVolumes: s.Bool("keep-volumes"),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Cleanup(ctx, req) }, nil
}

func deploy(s *session) (call, error) {
	req := plan.DeployRequest{
		Mesh: s.Args().First(), Upgrade: s.in.command.name == "upgrade", Namespace: s.String("namespace"),
		Revision: s.String("revision"),
		With:     commaSeparated(s.StringSlice("with")), Adopt: s.Bool("adopt"), Restart: s.Bool("restart"),
		NoRollback: s.Bool("no-rollback"),
	}
	// Helm sets this to "default" for its plugins whenever the user has chosen nothing.
	if fromHelm := os.Getenv("HELM_NAMESPACE"); !req.Upgrade && fromHelm != "default" {
		req.Namespace = cmp.Or(req.Namespace, fromHelm)
	}
	charts := lifecycle.Charts{
		Source: s.String("charts"), Version: s.String("version"), ChartVersions: s.StringSlice("chart-version"),
		Stdin:      os.Stdin,
		ValueFiles: s.StringSlice("values"), Set: s.StringSlice("set"), SetString: s.StringSlice("set-string"),
		SetFile: s.StringSlice("set-file"),
	}
	if s.Bool("canary") || s.Bool("stepwise") {
		return inStages(s, charts)
	} else if name := s.firstGiven(append([]flag{onlyFlag}, stageFlags...)); name != "" {
		return nil, fmt.Errorf("--%s needs --canary or --stepwise", name)
	}
	err := errors.Join(checkName("--revision", req.Revision), checkName("namespace", req.Namespace))
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.Deploy(ctx, req, charts)
	}, err
}

func check(s *session) (call, error) {
	burst, err := s.number("burst", lifecycle.MaxBurst)
	req := lifecycle.CheckRequest{
		Mesh: s.Args().First(), Namespace: s.String("namespace"), Burst: burst, Strict: s.Bool("strict"),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Check(ctx, req) }, err
}

func restart(s *session) (call, error) {
	req := plan.RestartRequest{
		Mesh: s.Args().First(), Namespaces: s.namespaces(), Exclude: commaSeparated(s.StringSlice("exclude")),
		Selector: s.String("selector"), Settings: s.Bool("settings"),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Restart(ctx, req) },
		checkPatterns("--exclude", req.Exclude)
}

func restore(s *session) (call, error) {
	ignored, err := s.ignored()
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.RestoreExcept(ctx, s.Args().First(), ignored)
	}, err
}

func (s *session) ignored() (matches model.Matches, err error) {
	for _, text := range s.StringSlice("ignore") {
		kind, name, _ := strings.Cut(text, "/")
		if kind == "" || name == "" {
			return nil, fmt.Errorf("--ignore %q is not KIND/NAME, such as ConfigMap/company-ca", text)
		}
		match := model.Match{Kind: model.Pattern(kind), Name: model.Pattern(name)}
		if namespace, name, qualified := strings.Cut(name, "/"); qualified {
			match.Namespace = model.Pattern(namespace)
			match.Name = model.Pattern(name)
		}
		matches = append(matches, match)
	}
	return matches, nil
}

func outdated(s *session) (call, error) {
	within, err := s.duration("within")
	req := lifecycle.OutdatedRequest{
		Mesh: s.Args().First(), Charts: s.String("charts"), Within: within,
		KubernetesVersion: s.String("kube-version"),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Outdated(ctx, req) },
		cmp.Or(err, s.wholeMesh())
}
