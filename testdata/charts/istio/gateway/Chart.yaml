apiVersion: v2
name: gateway
version: 0.0.0
appVersion: unstamped
sources: [https://github.com/istio/istio]
