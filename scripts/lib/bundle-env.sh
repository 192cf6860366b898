# shellcheck shell=bash
# Source this from bash or zsh to put mpirun and ompi-nccl on PATH.
# The plug-ins stay off until `ompi-nccl run` or `ompi-nccl env` turns them on.

OMPI_NCCL_BUNDLE=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" >/dev/null && pwd)
export OMPI_NCCL_BUNDLE
export OPAL_PREFIX=$OMPI_NCCL_BUNDLE/openmpi
export PMIX_PREFIX=$OPAL_PREFIX PRTE_PREFIX=$OPAL_PREFIX
export PATH=$OMPI_NCCL_BUNDLE/bin:$OPAL_PREFIX/bin:$PATH
export LD_LIBRARY_PATH=$OPAL_PREFIX/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
