"""ompi-nccl-bench: races the plug-ins against their baselines and peers."""
