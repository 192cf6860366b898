# ONC_CHECK_CUDA: sets CUDA_HOME, NVCC, NVCC_ARCH_FLAGS, CUDA_CPPFLAGS and CUDA_STUB_LIBS.
AC_DEFUN([ONC_CHECK_CUDA], [
    AC_ARG_WITH([cuda],
        [AS_HELP_STRING([--with-cuda=DIR],
            [the CUDA toolkit (default: that of the nvcc on PATH, else /usr/local/cuda)])])
    AS_CASE([$with_cuda],
        [no], [AC_MSG_ERROR([the CUDA toolkit is needed to build, though not to run])],
        [yes|""], [onc_cuda_path=$PATH:/usr/local/cuda/bin],
        [onc_cuda_path=$with_cuda/bin])
    AC_PATH_PROG([NVCC], [nvcc], [], [$onc_cuda_path])
    AS_IF([test -z "$NVCC"],
        [AC_MSG_ERROR([no nvcc in $onc_cuda_path; name the CUDA toolkit with --with-cuda=DIR])])
    NVCC=$(readlink -f "$NVCC")
    AC_SUBST([CUDA_HOME], [${NVCC%/bin/nvcc}])

    ONC_SYSTEM_INCLUDE([CUDA_CPPFLAGS], [$CUDA_HOME/include])
    AC_SUBST([CUDA_CPPFLAGS])
    ONC_TRY_COMPILE([for CUDA 12 or later], [$CUDA_CPPFLAGS], [[
#include <cuda.h>
#if CUDA_VERSION < 12000
#error
#endif]], [], [AC_MSG_ERROR([$CUDA_HOME has no cuda.h of CUDA 12 or later; name another with --with-cuda=DIR])])

    CUDA_STUB_LIBS=-lcuda
    for onc_dir in "$CUDA_HOME"/lib/*/stubs "$CUDA_HOME"/lib/stubs "$CUDA_HOME"/lib64/stubs; do
        AS_IF([test -f "$onc_dir/libcuda.so"], [CUDA_STUB_LIBS="-L$onc_dir -lcuda"])
    done
    AC_SUBST([CUDA_STUB_LIBS])
    _ONC_CUDA_ARCHITECTURES
])

# Machine code runs on later GPUs of its own major version; the PTX serves all the others.
AC_DEFUN([_ONC_CUDA_ARCHITECTURES], [
    AC_ARG_WITH([cuda-arch],
        [AS_HELP_STRING([--with-cuda-arch=LIST],
            [compute capabilities to compile for, such as 80,90 (default: those of
             70,75,80,90,100,120 that nvcc supports); the oldest is also kept as PTX])])
    AC_MSG_CHECKING([for GPU architectures])
    onc_supported=$("$NVCC" --list-gpu-arch | $SED 's/compute_//' | sort -n | xargs)
    AS_CASE([$with_cuda_arch],
        [yes|no|""], [onc_wanted="70 75 80 90 100 120" onc_required=no],
        [onc_wanted=$(echo "$with_cuda_arch" | $SED 's/sm_//g' | tr ', ' '\n\n' | sort -nu) onc_required=yes])
    onc_cuda_arch= NVCC_ARCH_FLAGS=
    for onc_arch in $onc_wanted; do
        AS_CASE([" $onc_supported "],
            [*" $onc_arch "*], [
                onc_cuda_arch="${onc_cuda_arch:+$onc_cuda_arch }$onc_arch"
                NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$onc_arch,code=sm_$onc_arch"],
            [AS_IF([test $onc_required = yes],
                [AC_MSG_ERROR([--with-cuda-arch: $NVCC supports $onc_supported, not '$onc_arch'])])])
    done
    onc_arch=${onc_cuda_arch%% *}
    NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$onc_arch,code=compute_$onc_arch"
    AC_SUBST([NVCC_ARCH_FLAGS])
    AC_MSG_RESULT([$onc_cuda_arch])
])
