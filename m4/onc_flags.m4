# ONC_COMPILER_FLAGS: language levels, WARNING_CFLAGS, SANITIZER_FLAGS and LTO_FLAGS.
# Call it last, so that the other checks compile without them.
AC_DEFUN([ONC_COMPILER_FLAGS], [
    AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
    WARNING_CFLAGS="-Wall -Wextra"
    AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
    AC_SUBST([WARNING_CFLAGS])

    AC_ARG_ENABLE([debug],
        [AS_HELP_STRING([--enable-debug], [assert invariants, state transitions and lock order])])
    AS_IF([test "$enable_debug" = yes], [AC_DEFINE([ONC_DEBUG], [1], [Check invariants.])])

    AC_ARG_ENABLE([sanitizer],
        [AS_HELP_STRING([--enable-sanitizer=address|thread],
            [build with AddressSanitizer and UBSan, or with ThreadSanitizer])],
        [], [enable_sanitizer=no])
    AS_CASE([$enable_sanitizer],
        [no], [SANITIZER_FLAGS=],
        [address], [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=undefined -fno-omit-frame-pointer"],
        [thread], [SANITIZER_FLAGS=-fsanitize=thread],
        [AC_MSG_ERROR([--enable-sanitizer takes address or thread, not '$enable_sanitizer'])])
    AC_SUBST([SANITIZER_FLAGS])

    # A small collective passes through dozens of short functions in as many files.
    LTO_FLAGS=
    AS_IF([test "$enable_debug" != yes && test "$enable_sanitizer" = no], [
        LTO_FLAGS="-flto=auto -fno-semantic-interposition"
        onc_saved_CFLAGS=$CFLAGS
        CFLAGS="$CFLAGS $LTO_FLAGS"
        AC_MSG_CHECKING([whether $CC optimises at link time])
        AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); LTO_FLAGS=])
        CFLAGS=$onc_saved_CFLAGS
    ])
    AC_SUBST([LTO_FLAGS])

    CFLAGS="-std=gnu11 $CFLAGS $SANITIZER_FLAGS"
    CXXFLAGS="-std=gnu++17 $CXXFLAGS $SANITIZER_FLAGS"
    LDFLAGS="$LDFLAGS $SANITIZER_FLAGS"
])
