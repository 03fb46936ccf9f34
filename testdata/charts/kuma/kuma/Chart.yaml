apiVersion: v2
name: kuma
version: 0.0.0
appVersion: unstamped
