cni:
  chainingMode: none
