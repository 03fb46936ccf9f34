version: "2"

run:
  build-tags: [real]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, forcetypeassert, gocritic, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    lll: {line-length: 120, tab-width: 4}
    depguard:
      rules:
        model:
          files: ["**/model/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/meshctl/meshctl/internal/prose]
          deny: [{pkg: github.com/meshctl/meshctl, desc: model imports none of the others}]
        cleanup:
          files: ["**/cleanup/*.go"]
          deny:
            - &checks {pkg: github.com/meshctl/meshctl/checks, desc: "imports run one way: model, cleanup, checks, plan, lifecycle"}
            - &plan {pkg: github.com/meshctl/meshctl/plan, desc: "imports run one way: model, cleanup, checks, plan, lifecycle"}
        checks:
          files: ["**/checks/*.go"]
          deny: [*plan]
        pure:
          files: ["**/model/*.go", "**/cleanup/*.go", "**/checks/*.go", "**/plan/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/meshctl/meshctl/model
            - github.com/meshctl/meshctl/cleanup
            - github.com/meshctl/meshctl/checks
            - github.com/meshctl/meshctl/internal/prose
            - github.com/meshctl/meshctl/internal/rules/quirks
            - github.com/Masterminds/semver/v3
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/client-go/util/cert
        rules:
          files: ["**/internal/rules/*/*.go", "**/internal/jobs/*.go", "**/internal/jobs/*/*.go", "!$test"]
          deny:
            - {pkg: github.com/meshctl/meshctl/internal/cluster, desc: rules take values and return values}
            - {pkg: github.com/meshctl/meshctl/internal/helm, desc: rules take values and return values}
            - {pkg: github.com/meshctl/meshctl/internal/observe, desc: rules take values and return values}
            - {pkg: github.com/meshctl/meshctl/internal/store, desc: rules take values and return values}
        engine:
          files: ["**/internal/{run,steps}/*.go"]
          deny: [{pkg: github.com/meshctl/meshctl/internal/ops, desc: the engine knows no operation by name}]
        adapters:
          files: ["**/internal/cluster/*.go", "**/internal/helm/*.go", "**/internal/mesh/*.go"]
          deny: [*checks, *plan]
        helm:
          files: [$all, "!**/internal/helm/*.go"]
          deny: [{pkg: helm.sh/helm, desc: only internal/helm uses the Helm SDK}]
        urfave:
          files: [$all, "!**/internal/cli/*.go"]
          deny: [{pkg: github.com/urfave/cli, desc: only internal/cli parses the command line}]
        lipgloss:
          files: [$all, "!**/internal/ui/*.go"]
          deny: [{pkg: github.com/charmbracelet, desc: only internal/ui draws}]
        programs:
          files: [$all, "!$test", "!**/internal/testing/**", "!**/internal/gate/*.go"]
          deny: [{pkg: os/exec, desc: the product runs no other program than the operator's gates}]
        product:
          files: [$all, "!$test", "!**/internal/testing/**"]
          deny:
            - {pkg: github.com/meshctl/meshctl/internal/testing, desc: the test cluster is no part of the product}
    forbidigo:
      forbid:
        - {pattern: '^(time\.(Now|Since|Until|Sleep)|fmt\.Print.*|os\..*)$', msg: "the planning packages have no clock, printer or files"}
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^(model|cleanup|checks|plan|internal/rules|internal/jobs)/
      # A manifest in a test reads best on one line.
      - linters: [forbidigo, lll]
        path: _test\.go$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
