#!/bin/sh
# Removes a mesh unattended: plan, review, apply, and repair if that fails. Needs jq.
# Usage: teardown.sh MESH [FLAG...]
set -u
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT

meshctl uninstall "$@" --plan --out "$work/plan.json" -o json >"$work/report.json"
status=$?
if [ $status -ne 0 ]; then
  jq -r '.error // (.findings[] | select(.severity == "blocker") | "\(.code): \(.message) \(.remedy)")' "$work/report.json" >&2
  exit $status
fi

meshctl apply "$work/plan.json" --yes --timeout "${TIMEOUT:-5m}"
status=$?
[ $status -eq 1 ] || exit $status

# The run failed part way. Free whatever hangs; the same plan then finishes the job.
meshctl repair-namespace --all --yes && meshctl apply "$work/plan.json" --yes
