/* Where a rank runs. Each number is a hash that stands for what its comment names. */
#ifndef ONC_AGREE_PLACE_H
#define ONC_AGREE_PLACE_H

#include "runtime/shm/segment.h"

typedef struct {
    uint64_t gpu;           /* host_for_nccl and the GPU's UUID */
    uint64_t context;       /* the process and its CUDA context */
    uint64_t host;          /* its name */
    uint64_t host_for_nccl; /* that and NCCL_HOSTID, with which NCCL takes one GPU for several */
    CUuuid card;
} place_t;

enum {
    MOST_CARDS = 16
};

/* The other GPUs of a rank's node that some ranks use. */
typedef struct {
    CUuuid uuids[MOST_CARDS];
    segment_name_t segments[MOST_CARDS]; /* of a rank on each */
    int count;
} cards_t;

place_t place_of(const onc_gpu_t *gpu);

/* Whether our kernels may serve both. Unless the peer route is forced, NCCL_HOSTID parts them. */
bool places_share_node(const place_t *one, const place_t *other);

/* Adds the GPU of `other`, if it is another of this rank's node and is not yet listed. */
void cards_note(cards_t *cards, const place_t *own, const place_t *other,
                const segment_name_t *its_segment);

#endif
