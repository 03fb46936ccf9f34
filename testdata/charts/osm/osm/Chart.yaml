apiVersion: v2
name: osm
version: 0.0.0
appVersion: 0.0.0
