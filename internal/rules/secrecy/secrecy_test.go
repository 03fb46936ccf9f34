package secrecy_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func judgeOf(t *testing.T, text string) (judge *secrecy.Judge, values any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		t.Fatal(err)
	}
	judge = &secrecy.Judge{}
	judge.LearnValues(values)
	judge.LearnObjects(
		sketch.Manifest(t, `{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: consul},
			stringData: {a: "user=hunter22 level=verbose", namespace: consul, whole: both-places}}`),
		sketch.Manifest(t, `{apiVersion: v1, kind: ConfigMap, data: {level: verbose, plain: both-places,
			mesh: "headers:\n- name: Authorization\n  value: only in the cluster"}}`),
		sketch.Manifest(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {token: described}}`),
	)
	return judge, values
}

func TestWhichValuesAreSecret(t *testing.T) {
	for text, want := range map[string]string{
		"{db: {password: a, port: 1}, apiKey: 12345}":                     "apiKey db.password",
		"env: [{name: AUTH_TOKEN, value: a}, {name: MODE, value: a}]":     "env[0].value",
		"{url: 'https://a:b@example.com/x', header: Bearer abcdefghijk1}": "header url",
		"pem: '-----BEGIN EC PRIVATE KEY-----'":                           "pem",
		"{phrase: hunter22, level: verbose, copy: both-places}":           "copy phrase",
		"{home: consul, text: described, mode: basic authentication}":     "",

		"{existingSecret: mine, secretName: mine, secretKey: entry, imagePullSecrets: [mine], mountToken: true, token: '', bypass: all}": "",

		`{a: '{"encrypt": "x"}', b: '{"acl": {"tokens": {"agent": "x"}}}', c: '{"acl": {"enable_token_persistence": true}}'}`: "a b",
		`{a: 'encrypt = "gossip"', b: "acl {\n tokens {\n  agent = \"abcd\"\n }\n}", c: 'log_level = "debug"'}`:               "a b",
		`a: '{"name": {{ .Release.Name }}, "tokens": {"default": "abcd"}}'`:                                                   "a",
		`{a: "outer: |\n  inner: {password: x}", b: "token: {{ .Values.token }}", c: 'token="${TOKEN}"'}`:                     "a",

		"headers: [{name: x-team, value: 0123456789abcdef}, {name: x-tenant, value: shop}]": "headers[0].value",
		"credentials: {user: a, secretName: b, existingSecret: c}":                          "credentials.user",
		"[{op: add, path: /data/password, value: a}, {op: add, path: /data/b, value: a}]":   "[0].value",
		"{args: [--api-key=abcd, --token-file=/run/token], query: 'https://a/?token=abcd'}": "args[0] query",
	} {
		judge, values := judgeOf(t, text)
		var paths []string
		secrecy.Rewrite(values, secrecy.Place{}, func(at secrecy.Place, value any) any {
			if judge.Holds(at, value) {
				paths = append(paths, at.Path)
			}
			return value
		})
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestSecretsAreHiddenInAnySpelling(t *testing.T) {
	judge, _ := judgeOf(t, `{password: "it's a&b", pwd: abc, extra: '{"acl": {"tokens": {"agent": "4f3c-9a"}}}'}`)
	for text, want := range map[string]string{
		"x: it's\n    a&b":                         "x: *",
		`{"x": "it's a\u0026b"}`:                   `{"x": "*"}`,
		"x: 'it''s a&b'":                           "x: '*'",
		"aXQncyBhJmI=":                             "*",
		"pwd: abc, and abc":                        "pwd: *, and abc",
		"- name: PWD\n  value: abc":                "- name: PWD\n  value: *",
		"the agent has 4f3c-9a":                    "the agent has *",
		"value: only in the cluster":               "value: *",
		"namespace consul is terminating":          "namespace consul is terminating",
		"secret: not found":                        "secret: not found",
		"Authorization: Bearer never-seen-before1": "Authorization: Bearer *",
		"password: both-places-and-more":           "password: *",
	} {
		if got := judge.Hide(text, func(string) string { return "*" }); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	const mixed = "token: never-seen, pwd: abc"
	if got := judge.HideKnown(mixed, strings.ToUpper); got != "token: never-seen, pwd: ABC" {
		t.Error(got)
	}
}

func TestALogLosesEveryPartOfASecret(t *testing.T) {
	var judge secrecy.Judge
	judge.LearnObjects(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{
			"lines": "[\nhunter2\n]", "fields": `{"pw": "swordfish"}`, "variables": "DB='opensesame'\n",
		},
	}})
	judge.LearnValues(map[string]any{"args": []any{"--token", "letmein", "--use-token", "--verbose", "--level", "tracing"}})
	for log, want := range map[string]string{
		"bad hunter2 in []": "bad (masked) in []", "swordfish refused": "(masked) refused",
		"opensesame?": "(masked)?", "token=never-seen": "token=(masked)",
		`"letmein" is invalid with --verbose tracing`: `"(masked)" is invalid with --verbose tracing`,
	} {
		if got := judge.HideInLog(log); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFieldsAreJudgedByTheirPaths(t *testing.T) {
	for field, want := range map[[2]string]bool{
		{"Secret", "data.anything"}: true, {"ConfigMap", "data.anything"}: false,
		{"Deployment", "spec.containers[main].env[API_TOKEN].value"}:   true,
		{"Deployment", "spec.containers[main].args[--password]"}:       true,
		{"Deployment", "spec.volumes[tls].secret.secretName"}:          false,
		{"ConfigMap", "data.extra.json.acl.tokens.agent"}:              true,
		{"ConfigMap", "data.mesh.http.headers[Authorization].value"}:   true,
		{"ConfigMap", "data.mesh.http.headers[Authorization].name"}:    false,
		{"Secret", "metadata.labels.app.kubernetes.io/version-number"}: false,
	} {
		if got := secrecy.Field(field[0], field[1]).Secret("x"); got != want {
			t.Error(fmt.Sprint(field, got))
		}
	}
}
