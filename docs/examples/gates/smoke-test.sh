#!/bin/sh
# A gate that passes while every Deployment in the namespaces of the last wave is available, and a URL answers.
# Usage: meshctl restart --gate './smoke-test.sh https://shop.example.com/healthz'
set -eu

for namespace in $MESHCTL_NAMESPACES; do
  kubectl --context "$MESHCTL_CONTEXT" --namespace "$namespace" \
    wait deployments --all --for condition=Available --timeout 30s
done
curl --fail --silent --show-error --max-time 10 --output /dev/null "$1"
