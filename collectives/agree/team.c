#include "collectives/agree/team.h"

#include "runtime/util/hash.h"

#include "opal_config.h"

#include "opal/class/opal_hash_table.h"
#include "opal/constants.h"

#include <stdlib.h>

static bool number_groups(team_t *team, const place_t *places, int *sizes)
{
    opal_hash_table_t known;
    OBJ_CONSTRUCT(&known, opal_hash_table_t);
    bool fits = opal_hash_table_init(&known, (size_t)team->size) == OPAL_SUCCESS;
    for (int rank = 0; fits && rank < team->size; rank++) {
        void *group = NULL;
        if (opal_hash_table_get_value_uint64(&known, places[rank].gpu, &group) != OPAL_SUCCESS) {
            team->first_ranks[team->groups] = rank;
            group = (void *)(intptr_t)team->groups++;
            fits =
                opal_hash_table_set_value_uint64(&known, places[rank].gpu, group) == OPAL_SUCCESS;
            team->leaders = hash_more(team->leaders, &places[rank], sizeof *places);
        }
        team->group_of[rank] = (int)(intptr_t)group;
        if (++sizes[team->group_of[rank]] > team->largest_group) {
            team->largest_group++;
        }
    }
    OBJ_DESTRUCT(&known);
    return fits;
}

bool team_build(team_t *team, const place_t *places, int size, int rank)
{
    int *arrays = calloc(4 * (size_t)size + 1, sizeof *arrays);
    *team = (team_t){.size = size, .group_of = arrays, .leaders = HASH_START};
    if (arrays == NULL) {
        return false;
    }
    team->first_ranks = arrays + size;
    team->members = team->first_ranks + size;
    team->run_starts = team->members + size;
    /* The members' array is free until the groups are known. */
    if (!number_groups(team, places, team->members)) {
        team_free(team);
        return false;
    }
    team->group = team->group_of[rank];
    for (int other = 0; other < size; other++) {
        if (other == rank) {
            team->self = team->member_count;
        }
        if (team->group_of[other] == team->group) {
            team->members[team->member_count++] = other;
        }
        if (other == 0 || team->group_of[other] != team->group_of[other - 1]) {
            team->run_starts[team->run_count++] = other;
        }
    }
    team->run_starts[team->run_count] = size;
    return true;
}

void team_free(team_t *team)
{
    free(team->group_of);
    *team = (team_t){0};
}
