/* Communicators that the plug-in does not serve, kept from one program to the next. */
#ifndef TEST_GENERATOR_REFERENCES_H
#define TEST_GENERATOR_REFERENCES_H

#include "tests/mpi/trial/team.h"

/* Collective over the members. The team has a reference, and no comm. */
const team_t *reference_for(const peers_t *members, team_kind_t topology);
void references_free(void);

#endif
