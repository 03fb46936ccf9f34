apiVersion: v2
name: widget-operator
version: 0.0.0
appVersion: unstamped
