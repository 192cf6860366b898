# ONC_CHECK_HWLOC: sets HWLOC_CFLAGS and HWLOC_LIBS.
AC_DEFUN([ONC_CHECK_HWLOC], [
    AC_ARG_VAR([HWLOC_CFLAGS], [compiler flags for the hwloc that Open MPI uses])
    AC_ARG_VAR([HWLOC_LIBS], [linker flags for it (default: -lhwloc)])
    : "${HWLOC_LIBS:=-lhwloc}"
    ONC_TRY_COMPILE([for hwloc 2], [$HWLOC_CFLAGS], [[
#include <hwloc.h>
#if HWLOC_API_VERSION < 0x20000
#error
#endif]], [], [AC_MSG_ERROR([no hwloc.h of hwloc 2; install libhwloc-dev, or set HWLOC_CFLAGS and HWLOC_LIBS])])
])
