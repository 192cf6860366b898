# ONC_CHECK_TESTS: sets CHECK_CFLAGS, CHECK_LIBS and the conditionals BUILD_TESTS and HAVE_CHECK.
AC_DEFUN([ONC_CHECK_TESTS], [
    AC_ARG_ENABLE([tests],
        [AS_HELP_STRING([--disable-tests],
            [build only what is installed: no tests, simulated driver or examples])])
    AM_CONDITIONAL([BUILD_TESTS], [test "$enable_tests" != no])
    PKG_CHECK_MODULES([CHECK], [check >= 0.12], [onc_have_check=yes], [onc_have_check=no])
    AM_CONDITIONAL([HAVE_CHECK], [test $onc_have_check = yes])
])
