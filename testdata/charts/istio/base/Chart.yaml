apiVersion: v2
name: base
version: 0.0.0
appVersion: unstamped
sources: [https://github.com/istio/istio]
