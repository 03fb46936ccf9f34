apiVersion: v2
name: prometheus-adapter
version: 0.0.0
appVersion: unstamped
