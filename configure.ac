AC_PREREQ([2.69])
AC_INIT([ompi-nccl], [0.2.0])
AC_CONFIG_SRCDIR([runtime/util/abi.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AC_PROG_SED
AC_PROG_LN_S
AM_PROG_AR
AC_SUBST([ARFLAGS], [cr])
LT_INIT([disable-static])
m4_define([_AM_PYTHON_INTERPRETER_LIST], [python3])
AM_PATH_PYTHON([3.9])
PKG_PROG_PKG_CONFIG
AC_DEFINE([_GNU_SOURCE], [1], [Use the whole of glibc.])

ONC_CHECK_CUDA
ONC_CHECK_NCCL
ONC_CHECK_HWLOC
ONC_CHECK_OMPI
ONC_CHECK_TESTS
ONC_COMPILER_FLAGS

AC_SUBST([plugindir], ['${libdir}/ompi-nccl'])
AC_SUBST([DEPENDENCY_OPTIONS], ["--with-ompi='${OMPI_INFO%/bin/*}' \
--with-ompi-source='${with_ompi_source:+$(realpath "$with_ompi_source")}' \
--with-cuda='$CUDA_HOME' --with-nccl='$with_nccl' --with-cuda-arch='$onc_cuda_arch'"])

AC_CONFIG_FILES([
    Makefile
    compat/Makefile
    runtime/Makefile
    messages/Makefile
    component/Makefile
    collectives/Makefile
    onesided/Makefile
    streams/Makefile
    tools/Makefile
    tools/bench/Makefile
    site/Makefile
    examples/Makefile
    tests/sim/Makefile
    tests/unit/Makefile
    tests/mpi/Makefile
    tests/tools/Makefile
])
AC_OUTPUT

AC_MSG_NOTICE([ompi-nccl $PACKAGE_VERSION
    Open MPI:       $OMPI_VERSION in $OMPI_PREFIX
    Plug-ins:       $onc_plugins
    CUDA:           $CUDA_HOME
    Architectures:  $onc_cuda_arch
    Prefix:         $prefix])
