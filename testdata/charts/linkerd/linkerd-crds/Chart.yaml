apiVersion: v2
name: linkerd-crds
version: 0.0.0
appVersion: unstamped
