# Copy this to .github/workflows/mesh.yaml. It expects mesh.yaml, with environments, at the root of the repository.
name: mesh
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
permissions:
  contents: read
env:
  # Pin this to a release.
  MESHCTL: github.com/meshctl/meshctl@latest
  KUBECONFIG: ${{ github.workspace }}/kubeconfig
defaults:
  run:
    shell: bash
jobs:
  compare:
    # This job needs no credentials.
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      NUMBER: ${{ github.event.number }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version: stable, cache: false}
      - run: go install "$MESHCTL"
      - run: git worktree add --detach ../base "$BASE"
      - run: meshctl diff mesh.yaml --against ../base/mesh.yaml -o markdown > comment.md || [ $? = 4 ]
      - run: gh pr comment "$NUMBER" --body-file comment.md
      - run: "if grep -qx '#### Blockers' comment.md; then exit 3; fi"

  plan:
    # This job is for teams that trust a pull request with the reader role, which can read Secrets.
    if: github.event_name == 'pull_request' && vars.MESH_PLAN == 'true'
    runs-on: ubuntu-latest
    environment: mesh-read
    permissions: {contents: read, pull-requests: write}
    env:
      NUMBER: ${{ github.event.number }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version: stable, cache: false}
      - run: go install "$MESHCTL"
      - run: install -m 600 /dev/stdin "$KUBECONFIG" <<< "$CLUSTERS"
        env: {CLUSTERS: "${{ secrets.KUBECONFIG }}"}
      - run: meshctl apply mesh.yaml --contexts '*' --plan -o markdown > comment.md
      - run: gh pr comment "$NUMBER" --body-file comment.md
        if: ${{ !cancelled() }}

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: mesh-write
    concurrency: {group: mesh, cancel-in-progress: false}
    env:
      RECIPIENT: ${{ vars.MESH_AGE_RECIPIENT }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version: stable, cache: false}
      - run: go install "$MESHCTL"
      - run: install -m 600 /dev/stdin "$KUBECONFIG" <<< "$CLUSTERS"
        env: {CLUSTERS: "${{ secrets.KUBECONFIG }}"}
      - run: >-
          meshctl apply mesh.yaml --contexts '*' --yes --gate ./smoke-test.sh --reason "commit $GITHUB_SHA"
          --backup-dir backups --encrypt-to "$RECIPIENT"
      - uses: actions/upload-artifact@v5
        if: always()
        with: {name: "backups-${{ github.run_attempt }}", path: backups, if-no-files-found: ignore}

  nightly:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    environment: mesh-read
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version: stable, cache: false}
      - run: go install "$MESHCTL"
      - run: install -m 600 /dev/stdin "$KUBECONFIG" <<< "$CLUSTERS"
        env: {CLUSTERS: "${{ secrets.KUBECONFIG }}"}
      - run: meshctl diff mesh.yaml --contexts '*' -o markdown >> "$GITHUB_STEP_SUMMARY"
      - run: meshctl outdated --contexts '*' -o markdown >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() }}
