package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/lifecycle"
)

const mostClusters = 1000

// runner connects to the one cluster, or to the fleet, that the command line means.
func (s *session) runner(ctx context.Context, options lifecycle.Options) (*lifecycle.Runner, error) {
	if s.patterns = s.StringSlice("contexts"); len(s.patterns) == 0 && s.in.savedPlan && !s.IsSet("context") {
		s.patterns = contextsOfPlan(ctx, s.Args().First(), options.DecryptWith)
	}
	if len(s.patterns) > 0 {
		fleet, err := s.fleet()
		if err != nil {
			return nil, err
		}
		return lifecycle.NewFleet(fleet, options)
	} else if s.IsSet("max-clusters") {
		return nil, errors.New("--max-clusters needs --contexts")
	}
	config, name, err := s.connection()
	if err != nil {
		return nil, err
	}
	options.ClusterName = name
	return lifecycle.New(config, options)
}

// contextsOfPlan returns none for a plan of one cluster, and leaves any fault of the file for the operation to report.
func contextsOfPlan(ctx context.Context, name, keyFile string) (contexts []string) {
	// A pipe can be read only once.
	for _, path := range []string{name, keyFile} {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil
		}
	}
	keys, _ := store.ReadKeys(nil, keyFile)
	plans := store.Encrypted{Store: store.Anywhere{Buckets: store.NewBuckets()}, Keys: keys}
	if saved, err := store.ReadPlan(ctx, plans, name); err == nil {
		for _, c := range saved.Clusters {
			contexts = append(contexts, c.Context)
		}
	}
	return contexts
}

func (s *session) fleet() (fleet lifecycle.Fleet, err error) {
	if s.IsSet("context") {
		return fleet, errors.New("give --context for one cluster or --contexts for several, and not both")
	}
	for _, name := range []string{"HELM_KUBEAPISERVER", "HELM_KUBETOKEN", "HELM_KUBECAFILE"} {
		if os.Getenv(name) != "" {
			return fleet, fmt.Errorf("%s is meant for one cluster; unset it to use several contexts", name)
		}
	}
	rules, err := s.loadingRules()
	if err != nil {
		return fleet, err
	}
	raw, err := rules.Load()
	if err != nil {
		return fleet, fmt.Errorf("kubeconfig: %w", err)
	}
	identify, identityErr := s.identity()
	limit, limitErr := s.number("max-clusters", mostClusters)
	contexts, err := selectContexts(slices.Sorted(maps.Keys(raw.Contexts)), s.patterns)
	return lifecycle.Fleet{Contexts: contexts, MaxClusters: limit, Config: func(name string) (*rest.Config, error) {
		// This loader never falls back to a pod's own cluster, or to localhost.
		config, err := clientcmd.NewNonInteractiveClientConfig(*raw, name, &clientcmd.ConfigOverrides{}, rules).
			ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			return nil, errors.New("kubeconfig: the context names no cluster that the file has")
		} else if err != nil {
			return nil, fmt.Errorf("kubeconfig: %w", err)
		}
		return identify(config), nil
	}}, cmp.Or(err, identityErr, limitErr)
}

func selectContexts(known, patterns []string) (selected []string, err error) {
	for _, pattern := range patterns {
		matches := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
			return !installation.MatchesContext(pattern, name)
		})
		if len(matches) == 0 {
			return nil, fmt.Errorf("no context matches %q; the kubeconfig has %s", pattern,
				cmp.Or(prose.Some(known, 10), "none"))
		}
		selected = append(selected, matches...)
	}
	return selected, nil
}
