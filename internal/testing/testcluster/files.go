package testcluster

import (
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
# The options of a delete, and so whether it is a dry run, are in its body.
- {level: Request, users: [` + operator + `], verbs: [delete]}
- {level: Metadata, users: [` + operator + `]}
`

const egressConfiguration = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- {name: cluster, connection: &node {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}
- {name: controlplane, connection: *node}
`

// ContextName is the context in each kubeconfig.
const ContextName = "test"

// OperatorToken authenticates the program under test.
const OperatorToken = operator + "-token"

func (c *Cluster) writeFiles() error {
	server, err := c.authority.Issue("127.0.0.1", time.Now().Add(year))
	if err != nil {
		return err
	}
	var tokens string
	for _, user := range []string{operator, staff} {
		tokens += fmt.Sprintf("%s-token,%s,%s,system:masters\n", user, user, user)
	}
	for name, content := range map[string][]byte{
		"ca.crt": c.authority.Cert, "server.crt": server.Cert, "server.key": server.Key, "accounts.key": server.Key,
		"tokens.csv": []byte(tokens), "audit.yaml": []byte(auditPolicy),
		"egress.yaml": fmt.Appendf(nil, egressConfiguration, c.path("node.sock")),
	} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	c.Config = &rest.Config{
		Host: fmt.Sprintf("https://127.0.0.1:%d", c.port), BearerToken: staff + "-token", QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.Cert}, WarningHandler: rest.NoWarnings{},
	}
	c.Kubeconfig, c.StaffKubeconfig = c.path("kubeconfig"), c.path("staff.kubeconfig")
	return errors.Join(c.writeKubeconfig(c.Kubeconfig, c.Config.Host, OperatorToken),
		c.writeKubeconfig(c.StaffKubeconfig, c.Config.Host, staff+"-token"))
}

// writeKubeconfig writes one for a server whose certificate is from this cluster's authority.
func (c *Cluster) writeKubeconfig(path, server, token string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: ContextName,
		Clusters: map[string]*clientcmdapi.Cluster{
			ContextName: {Server: server, CertificateAuthorityData: c.authority.Cert},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{ContextName: {Token: token}},
		Contexts:  map[string]*clientcmdapi.Context{ContextName: {Cluster: ContextName, AuthInfo: ContextName}},
	}, path)
}

// JoinKubeconfigs writes one kubeconfig from those of several clusters, which are given by the contexts' new names.
func JoinKubeconfigs(path string, kubeconfigs map[string]string) error {
	joined := clientcmdapi.NewConfig()
	for name, file := range kubeconfigs {
		one, err := clientcmd.LoadFromFile(file)
		if err != nil {
			return err
		}
		joined.Clusters[name], joined.AuthInfos[name] = one.Clusters[ContextName], one.AuthInfos[ContextName]
		joined.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	return clientcmd.WriteToFile(*joined, path)
}
