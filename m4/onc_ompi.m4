# ONC_CHECK_OMPI: finds Open MPI through its ompi_info. Sets OMPI_INFO, OMPI_VERSION, OMPI_PREFIX,
# MPIRUN and the conditional HAVE_ACCELERATOR;
# MPI_CPPFLAGS and MPI_LIBS for programs;
# OMPI_CPPFLAGS, OMPI_LIBS and OPAL_LIBS for plug-ins.
AC_DEFUN([ONC_CHECK_OMPI], [
    AC_ARG_WITH([ompi],
        [AS_HELP_STRING([--with-ompi=DIR],
            [the installed Open MPI 4.1, 5.0 or 6.0 (default: that of the ompi_info on PATH)])])
    AS_CASE([$with_ompi],
        [no], [AC_MSG_ERROR([these are plug-ins for Open MPI, and cannot be built without it])],
        [yes|""], [onc_ompi_path=$PATH],
        [onc_ompi_path=$with_ompi/bin])
    AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$onc_ompi_path])
    AS_IF([test -z "$OMPI_INFO"],
        [AC_MSG_ERROR([no ompi_info in $onc_ompi_path; name Open MPI's prefix with --with-ompi=DIR])])
    AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [mpirun], [${OMPI_INFO%/*}])

    AC_MSG_CHECKING([the version of Open MPI])
    OMPI_VERSION=$("$OMPI_INFO" --version 2>&AS_MESSAGE_LOG_FD | $SED -n 's/^Open MPI v//p')
    AC_SUBST([OMPI_VERSION])
    AC_MSG_RESULT([$OMPI_VERSION])
    AS_CASE([$OMPI_VERSION],
        [5.0.*|6.0.*], [onc_plugins="accelerator and collectives"],
        [4.1.*], [onc_plugins="collectives alone"],
        [""], [AC_MSG_ERROR([$OMPI_INFO does not run; config.log has its message])],
        [AC_MSG_ERROR([Open MPI $OMPI_VERSION is not supported; name a 4.1, 5.0 or 6.0 with --with-ompi=DIR])])
    AM_CONDITIONAL([HAVE_ACCELERATOR], [test "${OMPI_VERSION%%.*}" -ge 5])

    AC_SUBST([OMPI_PREFIX], [_ONC_OMPI_PATH([prefix])])
    onc_ompi_libdir=_ONC_OMPI_PATH([libdir])
    onc_ompi_incdir=_ONC_OMPI_PATH([incdir])
    ONC_SYSTEM_INCLUDE([MPI_CPPFLAGS], [$onc_ompi_incdir])
    AC_SUBST([MPI_CPPFLAGS])
    # From release 6, libmpi has only the bindings.
    AS_IF([test "${OMPI_VERSION%%.*}" -ge 6], [onc_libmpi="-lmpi -lopen_mpi"], [onc_libmpi=-lmpi])
    AC_SUBST([MPI_LIBS], ["-L$onc_ompi_libdir -Wl,-rpath,$onc_ompi_libdir $onc_libmpi"])
    AC_SUBST([OMPI_LIBS], ["-L$onc_ompi_libdir $onc_libmpi -lopen-pal"])
    AC_SUBST([OPAL_LIBS], ["-L$onc_ompi_libdir -lopen-pal"])

    _ONC_OMPI_INTERNAL_HEADERS
    _ONC_OMPI_LAYOUT
])

m4_define([_ONC_OMPI_PATH], [$("$OMPI_INFO" --parsable --path $1 2>/dev/null | $SED -n 's/^path:$1://p')])

# Installed headers come first, then the source's. config/include has the four that are never installed.
AC_DEFUN([_ONC_OMPI_INTERNAL_HEADERS], [
    AC_ARG_WITH([ompi-source],
        [AS_HELP_STRING([--with-ompi-source=PATH],
            [the source of the same Open MPI release, as a tarball or a folder;
             needed only if its internal headers are not installed])])
    AC_ARG_VAR([OMPI_HEADER_CACHE],
        [absolute path of a folder for the headers taken from Open MPI's source (default: ./ompi-headers)])
    onc_source_advice="supply the source of Open MPI $OMPI_VERSION with --with-ompi-source=openmpi-$OMPI_VERSION.tar.bz2"

    OMPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $onc_ompi_incdir/openmpi"
    AS_CASE([$with_ompi_source], [yes|no|""], [], [
        onc_headers=$("$srcdir/config/ompi-headers" "$OMPI_INFO" "$with_ompi_source" \
            "${OMPI_HEADER_CACHE:-$PWD/ompi-headers}") || AC_MSG_ERROR([$onc_source_advice])
        OMPI_CPPFLAGS="$OMPI_CPPFLAGS -idirafter $onc_headers"])
    # The headers of Open MPI's own dependencies are where its configure found them.
    for onc_dir in $("$OMPI_INFO" --parsable --config 2>/dev/null | tr "'" '\n' |
                     $SED -n -E 's,^--with-(pmix|hwloc|libevent)=(/.*),\2/include,p') \
                   $(${PKG_CONFIG:-true} --variable=includedir pmix 2>/dev/null); do
        OMPI_CPPFLAGS="$OMPI_CPPFLAGS -idirafter $onc_dir"
    done
    OMPI_CPPFLAGS="$OMPI_CPPFLAGS -idirafter $(cd "$srcdir" && pwd)/config/include"
    AC_SUBST([OMPI_CPPFLAGS])

    ONC_TRY_COMPILE([for the headers of libevent], [$OMPI_CPPFLAGS], [[#include <event.h>]], [],
        [AC_MSG_ERROR([Open MPI's internal headers need libevent's; install libevent-dev])])
    AS_IF([test -z "$onc_headers" && test "${OMPI_VERSION%%.*}" -ge 5 &&
           test -f "$onc_ompi_incdir/openmpi/opal_config.h"], [
        ONC_TRY_COMPILE([for the headers of PMIx], [$OMPI_CPPFLAGS], [[#include <pmix.h>]], [],
            [AC_MSG_ERROR([Open MPI's internal headers need PMIx's; install libpmix-dev])])])
    ONC_TRY_COMPILE([for Open MPI's internal headers], [$OMPI_CPPFLAGS], [_ONC_OMPI_INCLUDES], [],
        [AS_IF([test -n "$onc_headers"],
            [AC_MSG_ERROR([Open MPI's internal headers do not compile; config.log has the message])],
            [AC_MSG_ERROR([$OMPI_PREFIX lacks internal headers; $onc_source_advice])])])
])

m4_define([_ONC_OMPI_INCLUDES], [[
#include "ompi_config.h"
#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/op/op.h"
]])

# Headers from other options compile just as well, so their sizes are compared with libmpi's.
AC_DEFUN([_ONC_OMPI_LAYOUT], [
    AC_MSG_CHECKING([whether those headers match libmpi])
    onc_saved_cppflags=$CPPFLAGS onc_saved_libs=$LIBS
    CPPFLAGS="$OMPI_CPPFLAGS $CPPFLAGS" LIBS="$MPI_LIBS $LIBS"
    AC_RUN_IFELSE([AC_LANG_PROGRAM([_ONC_OMPI_INCLUDES], [[
#define DIFFERS(type) (OBJ_CLASS(type)->cls_sizeof != sizeof(type))
return DIFFERS(ompi_communicator_t) || DIFFERS(ompi_datatype_t) || DIFFERS(ompi_op_t) ||
       DIFFERS(ompi_request_t) || DIFFERS(mca_coll_base_module_t);]])],
        [AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])
         AC_MSG_ERROR([the headers do not describe $onc_ompi_libdir/libmpi.so (see config.log); $onc_source_advice])],
        [AC_MSG_RESULT([not known when cross-compiling])])
    CPPFLAGS=$onc_saved_cppflags LIBS=$onc_saved_libs
])
