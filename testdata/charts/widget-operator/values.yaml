widgetVersions: [v1]
hooks: false
extra: ""
podAnnotations: {}
