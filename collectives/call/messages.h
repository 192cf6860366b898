/* What the collectives plug-in says; the texts are in help-coll-nccl.txt. */
#ifndef ONC_CALL_MESSAGES_H
#define ONC_CALL_MESSAGES_H

#include "runtime/util/help.h"

const char *coll_topics(void);

#define say(...) onc_help(coll_topics(), __VA_ARGS__)

/* For coll_nccl_verbose of 1 or more. */
__attribute__((format(printf, 1, 2))) void log_detail(const char *format, ...);

#endif
