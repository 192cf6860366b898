#ifndef ONC_RUNTIME_UTIL_HASH_H
#define ONC_RUNTIME_UTIL_HASH_H

#include <stddef.h>
#include <stdint.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a. OPAL's hashes have 32 bits, too few to stand for a GPU or a set of processes. */
static inline uint64_t hash_more(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it cannot follow bytes of wider values */
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

#endif
