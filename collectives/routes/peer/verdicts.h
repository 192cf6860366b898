/* What the check of the peer route has found, so that new communicators need not repeat it. */
#ifndef ONC_ROUTES_PEER_VERDICTS_H
#define ONC_ROUTES_PEER_VERDICTS_H

#include <stdint.h>

typedef enum {
    VERDICT_UNKNOWN,
    VERDICT_SOUND,
    VERDICT_UNUSABLE
} verdict_t;

/* `contexts` stands for those of the ranks that launch. A verdict may be forgotten. */
verdict_t verdict_on(uint64_t contexts);
void verdict_note(uint64_t contexts, verdict_t verdict);

#endif
