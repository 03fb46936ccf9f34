apiVersion: v2
name: linkerd-control-plane
version: 0.0.0
appVersion: unstamped
