controllerReplicas: 3
controllerResources:
  memory: {limit: 250Mi}
webhookFailurePolicy: Fail
