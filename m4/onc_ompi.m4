# ONC_CHECK_OMPI: finds Open MPI through its ompi_info. Sets OMPI_INFO, OMPI_VERSION, OMPI_PREFIX,
# MPIRUN and the conditional HAVE_ACCELERATOR; MPI_CPPFLAGS and MPI_LIBS for programs;
# OMPI_CPPFLAGS, OMPI_LIBS and OPAL_LIBS for plug-ins.
AC_DEFUN([ONC_CHECK_OMPI], [
    AC_ARG_WITH([ompi],
        [AS_HELP_STRING([--with-ompi=DIR],
            [the installed Open MPI 4.1 or 5.0 (default: that of the ompi_info on PATH)])])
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
        [5.0.*], [onc_plugins="accelerator and collectives"],
        [4.1.*], [onc_plugins="collectives alone"],
        [""], [AC_MSG_ERROR([$OMPI_INFO does not run; config.log has its message])],
        [AC_MSG_ERROR([Open MPI $OMPI_VERSION is not supported; name a 4.1 or 5.0 with --with-ompi=DIR])])
    AM_CONDITIONAL([HAVE_ACCELERATOR], [test "${OMPI_VERSION%%.*}" = 5])

    AC_SUBST([OMPI_PREFIX], [_ONC_OMPI_PATH([prefix])])
    onc_ompi_libdir=_ONC_OMPI_PATH([libdir])
    onc_ompi_incdir=_ONC_OMPI_PATH([incdir])
    ONC_SYSTEM_INCLUDE([MPI_CPPFLAGS], [$onc_ompi_incdir])
    AC_SUBST([MPI_CPPFLAGS])
    AC_SUBST([MPI_LIBS], ["-L$onc_ompi_libdir -Wl,-rpath,$onc_ompi_libdir -lmpi"])
    AC_SUBST([OMPI_LIBS], ["-L$onc_ompi_libdir -lmpi -lopen-pal"])
    AC_SUBST([OPAL_LIBS], ["-L$onc_ompi_libdir -lopen-pal"])

    AC_ARG_WITH([ompi-source],
        [AS_HELP_STRING([--with-ompi-source=PATH],
            [the source of the same Open MPI release, as a tarball or a folder;
             it supplies the internal headers that are not installed])])
    OMPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $onc_ompi_incdir/openmpi -idirafter $with_ompi_source -idirafter $with_ompi_source/opal/include -idirafter $with_ompi_source/ompi/include"
    AC_SUBST([OMPI_CPPFLAGS])
])

m4_define([_ONC_OMPI_PATH], [$("$OMPI_INFO" --parsable --path $1 2>/dev/null | $SED -n 's/^path:$1://p')])
