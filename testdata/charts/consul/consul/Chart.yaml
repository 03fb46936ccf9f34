apiVersion: v2
name: consul
version: 0.0.0
appVersion: 0.0.0
