#include "collectives/agree/place.h"

#include "collectives/call/settings.h"
#include "runtime/util/hash.h"
#include "runtime/util/help.h"

#include <stdlib.h>

place_t place_of(const onc_gpu_t *gpu)
{
    const char *host_id = getenv("NCCL_HOSTID");
    uint64_t host = hash_more(HASH_START, onc_hostname(), strlen(onc_hostname()) + 1);
    uint64_t for_nccl = host_id != NULL ? hash_more(host, host_id, strlen(host_id) + 1) : host;
    return (place_t){hash_more(for_nccl, &gpu->uuid, sizeof gpu->uuid),
                     onc_segment_process() + gpu->serial, host, for_nccl, gpu->uuid};
}

bool places_share_node(const place_t *one, const place_t *other)
{
    return settings.route == FORCE_PEER ? one->host == other->host
                                        : one->host_for_nccl == other->host_for_nccl;
}

void cards_note(cards_t *cards, const place_t *own, const place_t *other,
                const segment_name_t *its_segment)
{
    bool is_new = other->host_for_nccl == own->host_for_nccl && other->gpu != own->gpu;
    for (int i = 0; is_new && i < cards->count; i++) {
        is_new = memcmp(&cards->uuids[i], &other->card, sizeof other->card) != 0;
    }
    if (is_new && cards->count < MOST_CARDS) {
        cards->segments[cards->count] = *its_segment;
        cards->uuids[cards->count++] = other->card;
    }
}
