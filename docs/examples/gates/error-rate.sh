#!/bin/sh
# A gate that passes while Istio's proxies report at most 1% of errors. It needs curl and jq.
# Usage: meshctl restart --gate './error-rate.sh http://prometheus.example.com:9090' --soak 2m
set -eu

window=${2:-1m}
errors="sum(rate(istio_requests_total{response_code=~\"5..\"}[$window]))"
all="sum(rate(istio_requests_total[$window]))"
answer=$(curl --fail --silent --show-error --max-time 10 "$1/api/v1/query" \
  --data-urlencode "query=($errors or vector(0)) / ($all > 0)")

# With no traffic there is no evidence, so the gate fails.
rate=$(echo "$answer" | jq --raw-output '.data.result[0].value[1] // "unknown"')
echo "The share of errors is $rate."
[ "$rate" != unknown ] && jq --null-input --exit-status "$rate <= 0.01" >/dev/null
