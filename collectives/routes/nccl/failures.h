/*
 * What NCCL has lately failed to do among a team's leaders. Each attempt costs a new start of NCCL,
 * so this outlives communicators and requests. It is forgotten in time, as memory may be freed.
 */
#ifndef ONC_ROUTES_NCCL_FAILURES_H
#define ONC_ROUTES_NCCL_FAILURES_H

#include <stdbool.h>
#include <stdint.h>

/* `subject` stands for the leaders and what they tried. Noting needs the launch lock. */
void nccl_failures_note(uint64_t subject, uint64_t now);
unsigned nccl_failures_count(uint64_t subject, uint64_t now);

/* False until the first is noted. */
bool nccl_failures_exist(void);

#endif
