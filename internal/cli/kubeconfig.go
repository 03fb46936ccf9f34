package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	// Registers the OIDC provider that kubeconfigs can name.
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/prose"
)

var errNoCluster = errors.New("no cluster is configured; give --kubeconfig, or set KUBECONFIG")

func (s *session) loadingRules() (*clientcmd.ClientConfigLoadingRules, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.String("kubeconfig")
	rules.MigrationRules = nil
	if err := files.CheckSettings(rules.GetLoadingPrecedence()...); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return rules, nil
}

// connection finds the cluster as kubectl and Helm would, and says what to call it.
func (s *session) connection() (config *rest.Config, name string, err error) {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: cmp.Or(s.String("context"), os.Getenv("HELM_KUBECONTEXT"))}
	overrides.AuthInfo.Token = os.Getenv("HELM_KUBETOKEN")
	overrides.ClusterInfo.Server = os.Getenv("HELM_KUBEAPISERVER")
	overrides.ClusterInfo.CertificateAuthority = os.Getenv("HELM_KUBECAFILE")
	rules, err := s.loadingRules()
	if err != nil {
		return nil, "", err
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	context := cmp.Or(overrides.CurrentContext, raw.CurrentContext)
	if _, known := raw.Contexts[context]; context != "" && !known {
		return nil, "", errors.New(prose.Unknown("context", context, slices.Sorted(maps.Keys(raw.Contexts))))
	}
	if config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, "", errNoCluster
	} else if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	identify, err := s.identity()
	if err != nil {
		return nil, "", err
	}
	if overrides.ClusterInfo.Server != "" {
		// The context no longer says which cluster this is.
		context = ""
	}
	return identify(config), context, nil
}

// identity returns a function that makes a connection say who is calling.
func (s *session) identity() (func(*rest.Config) *rest.Config, error) {
	user, groups := cmp.Or(s.String("as"), os.Getenv("HELM_KUBEASUSER")), s.StringSlice("as-group")
	if fromHelm := os.Getenv("HELM_KUBEASGROUPS"); len(groups) == 0 && fromHelm != "" {
		groups = strings.Split(fromHelm, ",")
	}
	if user == "" && len(groups) > 0 {
		return nil, errors.New("--as-group needs --as")
	}
	return func(config *rest.Config) *rest.Config {
		if user != "" {
			config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
		}
		config.UserAgent = "meshctl/" + cmp.Or(s.program.Version, "devel")
		return config
	}, nil
}
