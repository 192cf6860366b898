# ONC_CHECK_NCCL: adds nccl.h to CUDA_CPPFLAGS. The library itself is loaded at run time.
AC_DEFUN([ONC_CHECK_NCCL], [
    AC_REQUIRE([ONC_CHECK_CUDA])
    AC_ARG_WITH([nccl],
        [AS_HELP_STRING([--with-nccl=DIR],
            [NCCL, with include/nccl.h (default: in the CUDA toolkit or the system's headers)])])
    AS_CASE([$with_nccl],
        [no], [AC_MSG_ERROR([nccl.h is needed to build, though NCCL is optional at run time])],
        [yes|""], [],
        [AS_IF([test ! -f "$with_nccl/include/nccl.h"],
            [AC_MSG_ERROR([--with-nccl: there is no $with_nccl/include/nccl.h])])
         onc_toolkit_cppflags=$CUDA_CPPFLAGS CUDA_CPPFLAGS=
         ONC_SYSTEM_INCLUDE([CUDA_CPPFLAGS], [$with_nccl/include])
         CUDA_CPPFLAGS="$CUDA_CPPFLAGS $onc_toolkit_cppflags"])
    ONC_TRY_COMPILE([for NCCL 2.18 or later], [$CUDA_CPPFLAGS], [[
#include <nccl.h>
#if NCCL_VERSION_CODE < NCCL_VERSION(2, 18, 0)
#error
#endif]], [], [AC_MSG_ERROR([no nccl.h of NCCL 2.18 or later; name its folder with --with-nccl=DIR])])
])
