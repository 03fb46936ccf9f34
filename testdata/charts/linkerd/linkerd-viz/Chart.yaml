apiVersion: v2
name: linkerd-viz
version: 0.0.0
appVersion: unstamped
