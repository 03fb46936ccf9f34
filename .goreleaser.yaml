version: 2
project_name: meshctl

before:
  hooks:
    - sh -c 'mkdir -p completions && for shell in bash zsh fish; do CGO_ENABLED=0 go run -trimpath -tags urfave_cli_no_docs . completion $shell > completions/meshctl.$shell || exit; done'

builds:
  - env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=auto]
    tags: [urfave_cli_no_docs]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [README.md, CHANGELOG.md, docs/*.md, docs/*.json, docs/examples/*.*, docs/examples/*/*, completions/*]

nfpms:
  - formats: [deb, rpm]
    maintainer: The meshctl project
    description: Install, upgrade and uninstall service meshes safely, and repair stuck namespaces.
    contents:
      - {src: completions/meshctl.bash, dst: /usr/share/bash-completion/completions/meshctl}
      - {src: completions/meshctl.zsh, dst: /usr/share/zsh/site-functions/_meshctl}
      - {src: completions/meshctl.fish, dst: /usr/share/fish/vendor_completions.d/meshctl.fish}
      - {src: /usr/bin/meshctl, dst: /usr/bin/kubectl-meshctl, type: symlink}

sboms:
  - artifacts: archive
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]
    args: [$artifact, --output, spdx-json=$document]

krews:
  - name: meshctl
    skip_upload: true
    repository: {owner: meshctl, name: krew-index}
    url_template: "https://github.com/meshctl/meshctl/releases/download/{{ .Tag }}/{{ .ArtifactName }}"
    homepage: https://github.com/meshctl/meshctl
    short_description: Install, upgrade and remove service meshes safely
    description: Plans, backs up and verifies each change to a service mesh, and repairs stuck namespaces.

checksum:
  name_template: checksums.txt

# Publishing is left to whoever runs the release, so that the configuration holds in any clone.
release:
  disable: true
changelog:
  disable: true
