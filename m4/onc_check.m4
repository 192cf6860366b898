# ONC_CHECK_UNIT_TESTS: sets CHECK_CFLAGS, CHECK_LIBS and the conditional HAVE_CHECK.
AC_DEFUN([ONC_CHECK_UNIT_TESTS], [
    PKG_CHECK_MODULES([CHECK], [check >= 0.12], [onc_have_check=yes], [onc_have_check=no])
    AM_CONDITIONAL([HAVE_CHECK], [test $onc_have_check = yes])
])
