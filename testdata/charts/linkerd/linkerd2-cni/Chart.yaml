apiVersion: v2
name: linkerd2-cni
version: 0.0.0
appVersion: unstamped
