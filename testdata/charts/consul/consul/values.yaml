global:
  tls: {enabled: false}
  acls: {manageSystemACLs: false}
connectInject:
  default: false
