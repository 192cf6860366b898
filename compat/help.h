/*
 * The channel below opal_show_help, on which mpirun prints the first of several equal messages and
 * counts the rest. opal_show_help itself does not serve a plug-in: release 6 knows only the topics
 * compiled into it, and release 5 returns before it has sent the message, so that an exit loses it.
 */
#ifndef ONC_COMPAT_HELP_H
#define ONC_COMPAT_HELP_H

#include "compat/version.h"

#include COMPAT_PMIX_HEADER

#if OMPI_MAJOR_VERSION >= 5 && defined(PMIX_LOG_AGG)

#define COMPAT_HELP_IS_CONNECTED PMIx_Initialized()

/* Messages with one key count as equal. Returns once mpirun's daemon has it, or false. */
static inline bool compat_send_help(const char *key, const char *message)
{
    const bool yes = true;
    pmix_info_t info[4];
    PMIX_INFO_LOAD(&info[0], PMIX_LOG_STDERR, message, PMIX_STRING);
    PMIX_INFO_LOAD(&info[1], PMIX_LOG_AGG, &yes, PMIX_BOOL);
    PMIX_INFO_LOAD(&info[2], PMIX_LOG_KEY, "ompi-nccl", PMIX_STRING);
    PMIX_INFO_LOAD(&info[3], PMIX_LOG_VAL, key, PMIX_STRING);
    pmix_status_t status = PMIx_Log(info, 1, info + 1, 3);
    for (int i = 0; i < 4; i++) {
        PMIX_INFO_DESTRUCT(&info[i]);
    }
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

#else

/* Release 4.1 has such a channel too, but with PMIx 4 it garbles messages and drops them. */
#define COMPAT_HELP_IS_CONNECTED false

static inline bool compat_send_help(const char *key, const char *message)
{
    (void)key, (void)message;
    return false;
}

#endif

#endif
