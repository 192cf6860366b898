# ONC_TRY_COMPILE(WHAT, CPPFLAGS, SOURCE, IF-IT-COMPILES, IF-NOT)
AC_DEFUN([ONC_TRY_COMPILE], [
    AC_MSG_CHECKING([$1])
    onc_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$2 $CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([$3])], [onc_compiles=yes], [onc_compiles=no])
    CPPFLAGS=$onc_saved_cppflags
    AC_MSG_RESULT([$onc_compiles])
    AS_IF([test $onc_compiles = yes], [$4], [$5])
])

# ONC_SYSTEM_INCLUDE(VARIABLE, DIR): appends DIR, whose headers are exempt from our warnings.
# Naming /usr/include itself would break libstdc++'s #include_next.
AC_DEFUN([ONC_SYSTEM_INCLUDE], [
    AS_IF([test "$2" != /usr/include], [$1="[$]$1 -isystem $2"])
])
