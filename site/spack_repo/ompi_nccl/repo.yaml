repo:
  namespace: ompi_nccl
  api: v2.0
