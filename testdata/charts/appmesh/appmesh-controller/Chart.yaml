apiVersion: v2
name: appmesh-controller
version: 0.0.0
appVersion: 0.0.0
