#include "collectives/call/settings.h"

#include "runtime/util/hash.h"

settings_t settings;

uint64_t settings_fingerprint(void)
{
    const uint64_t shared[] = {(uint64_t)settings.route, settings.strict,
                               settings.nccl_min_bytes,  settings.scratch_min_bytes,
                               settings.scratch_size,    settings.peer_max_bytes,
                               settings.is_tuned,        settings.on_sockets,
                               settings.fail_after > 0,  settings.scratch_is_tuned};
    uint64_t hash = hash_more(HASH_START, PACKAGE_VERSION, sizeof PACKAGE_VERSION);
    return hash_more(hash, shared, sizeof shared) | 1;
}
