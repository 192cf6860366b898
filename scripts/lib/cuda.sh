# shellcheck shell=bash
# Finds the CUDA toolkit and NCCL, or takes them from NVIDIA's wheels. Sets cuda_dir and nccl_dir.
# shellcheck disable=SC2154  # cache_dir comes from common.sh

cuda_wheels=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-nvtx==13.0.85)
nccl_version=2.28.9

cuda_major() {
    awk '$2 == "CUDA_VERSION" { print int($3 / 1000); exit }' "$1/include/cuda.h"
}

is_toolkit() {
    [ -x "$1/bin/nvcc" ] && [ -f "$1/lib64/stubs/libcuda.so" ] && [ "$(cuda_major "$1")" -ge 12 ]
}

# unpack_wheels DIR REQUIREMENT...
unpack_wheels() {
    local dir=$1
    shift
    say "Fetching $*"
    rm -rf "$dir"
    pip install --no-deps --only-binary :all: --target "$dir" "$@"
}

# The wheels lack the library that stands in for the driver at link time.
make_driver_stub() {
    mkdir -p "$1/lib64/stubs"
    cc -E -P "$1/include/cuda.h" | grep -oP '\bcu[A-Z]\w+(?= *\()' | sort -u |
        sed 's/.*/int &(void) { return 34; \/* CUDA_ERROR_STUB_LIBRARY *\/ }/' |
        cc -x c -shared -fPIC -Wl,-soname,libcuda.so.1 -o "$1/lib64/stubs/libcuda.so" -
}

system_cuda() {
    local nvcc
    nvcc=$(realpath -m "$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)")
    echo "${CUDA_HOME:-${nvcc%/bin/nvcc}}"
}

ensure_cuda() {
    cuda_dir=$(system_cuda)
    is_toolkit "$cuda_dir" && return
    cuda_dir=$cache_dir/cuda/nvidia/cu13
    is_toolkit "$cuda_dir" && return
    unpack_wheels "$cache_dir/cuda" "${cuda_wheels[@]}"
    ln -s lib "$cuda_dir/lib64"
    ln -s libcudart.so.13 "$cuda_dir/lib/libcudart.so"
    make_driver_stub "$cuda_dir"
}

ensure_nccl() {
    local major
    major=$(cuda_major "$cuda_dir")
    for nccl_dir in "$cuda_dir" /usr "$cache_dir/nccl-cu$major/nvidia/nccl"; do
        [ -f "$nccl_dir/include/nccl.h" ] && return
    done
    unpack_wheels "$cache_dir/nccl-cu$major" "nvidia-nccl-cu$major==$nccl_version"
}

# Lets the plug-in and the examples find NCCL and the CUDA runtime.
use_cuda_libraries() {
    prepend LD_LIBRARY_PATH "$cuda_dir/lib64"
    [ "$nccl_dir" = /usr ] || prepend LD_LIBRARY_PATH "$nccl_dir/lib"
}
