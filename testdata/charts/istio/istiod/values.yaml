global:
  hub: example.test
