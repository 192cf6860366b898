"""The ompi-nccl command."""
