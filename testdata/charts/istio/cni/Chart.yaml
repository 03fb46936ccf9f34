apiVersion: v2
name: cni
version: 0.0.0
appVersion: unstamped
sources: [https://github.com/istio/istio]
