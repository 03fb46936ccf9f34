# Copy this to .gitlab-ci.yml. It expects mesh.yaml, with environments, at the root of the repository.
# Give KUBECONFIG as a variable of type File, once for the environment mesh-read and once for mesh-write.
# COMMENT_TOKEN is a project access token that may write comments.
default:
  image: golang:1.26
  before_script:
    # Pin this to a release.
    - go install github.com/meshctl/meshctl@latest

# This job needs no credentials for a cluster.
compare:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables: {GIT_DEPTH: "0"}
  script:
    - git worktree add --force --detach ../base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - meshctl diff mesh.yaml --against ../base/mesh.yaml -o markdown > comment.md || [ $? = 4 ]
    - "if grep -qx '#### Blockers' comment.md; then exit 3; fi"
  after_script: &comment
    - >-
      curl --fail --silent --show-error --header "PRIVATE-TOKEN: $COMMENT_TOKEN" --data-urlencode body@comment.md
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"

# This job is for teams that trust a merge request with the reader role, which can read Secrets.
plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $MESH_PLAN == "true"
  environment: {name: mesh-read, action: verify}
  script:
    - meshctl apply mesh.yaml --contexts '*' --plan -o markdown > comment.md
  after_script: *comment

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: {name: mesh-write}
  resource_group: mesh
  script:
    - >-
      meshctl apply mesh.yaml --contexts '*' --yes --gate ./smoke-test.sh --reason "commit $CI_COMMIT_SHA"
      --backup-dir backups --encrypt-to "$MESH_AGE_RECIPIENT"
  artifacts: {when: always, paths: [backups]}

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  environment: {name: mesh-read, action: verify}
  script:
    - meshctl diff mesh.yaml --contexts '*'

outdated:
  extends: drift
  script:
    - meshctl outdated --contexts '*'
