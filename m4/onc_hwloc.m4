# ONC_CHECK_HWLOC: sets HWLOC_CFLAGS and HWLOC_LIBS.
AC_DEFUN([ONC_CHECK_HWLOC], [
    PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0], [], [AC_MSG_ERROR(
        [pkg-config finds no hwloc 2; install pkg-config and libhwloc-dev, or set HWLOC_CFLAGS and HWLOC_LIBS])])
])
