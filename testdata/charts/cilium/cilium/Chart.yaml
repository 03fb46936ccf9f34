apiVersion: v2
name: cilium
version: 0.0.0
appVersion: 0.0.0
