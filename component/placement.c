#include "component/placement.h"

#include "runtime/topology/numa.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    int devices;
    hwloc_obj_t locality[ONC_MOST_DEVICES];
    int load[ONC_MOST_DEVICES];
    int share; /* the ranks that every GPU gets */
    int spare; /* GPUs that may still take one more */
} node_t;

typedef struct {
    int rank, device, distance;
} pair_t;

/* The processors in the smallest part of the node that holds both the GPU and the rank. */
static int distance(hwloc_obj_t locality, hwloc_const_cpuset_t cpuset)
{
    while (locality->parent != NULL && !hwloc_bitmap_isincluded(cpuset, locality->cpuset)) {
        locality = locality->parent;
    }
    return hwloc_bitmap_weight(locality->cpuset);
}

static bool has_room(const node_t *node, int device)
{
    return node->load[device] < node->share + (node->spare > 0 ? 1 : 0);
}

static void improve_pair(const node_t *node, int rank, hwloc_const_cpuset_t cpuset, pair_t *best)
{
    for (int device = 0; device < node->devices; device++) {
        int far = distance(node->locality[device], cpuset);
        bool better = far < best->distance ||
                      (far == best->distance && node->load[device] < node->load[best->device]);
        if (better && has_room(node, device)) {
            *best = (pair_t){rank, device, far};
        }
    }
}

void onc_place_ranks(hwloc_topology_t topology, const onc_devices_t *devices,
                     const hwloc_cpuset_t *cpusets, int ranks, int *chosen)
{
    int waiting = 0;
    for (int rank = 0; rank < ranks; rank++) {
        chosen[rank] = ONC_NO_DEVICE;
        waiting += !hwloc_bitmap_iszero(cpusets[rank]);
    }
    if (devices->count == 0) {
        return;
    }
    node_t node = {.devices = devices->count,
                   .share = waiting / devices->count,
                   .spare = waiting % devices->count};
    for (int device = 0; device < devices->count; device++) {
        node.locality[device] = onc_pci_locality(topology, devices->list[device].bus_id);
    }
    for (; waiting > 0; waiting--) {
        pair_t best = {.distance = INT_MAX};
        for (int rank = 0; rank < ranks; rank++) {
            if (chosen[rank] == ONC_NO_DEVICE && !hwloc_bitmap_iszero(cpusets[rank])) {
                improve_pair(&node, rank, cpusets[rank], &best);
            }
        }
        chosen[best.rank] = best.device;
        node.spare -= ++node.load[best.device] > node.share;
    }
}

/* Steps over `word` if it is the next entry of a comma-separated list. */
static bool take_entry(const char **list, const char *word)
{
    size_t length = strcspn(*list, ",");
    if (length != strlen(word) || strncmp(*list, word, length) != 0) {
        return false;
    }
    *list += length + ((*list)[length] == ',');
    return true;
}

bool onc_list_is_a_choice(const char *visible, const onc_devices_t *devices)
{
    if (visible == NULL) {
        return false;
    }
    for (int i = 0; i < devices->count; i++) {
        char index[16];
        (void)snprintf(index, sizeof index, "%d", i);
        if (!take_entry(&visible, index) && !take_entry(&visible, devices->list[i].uuid)) {
            return true;
        }
    }
    return *visible != '\0';
}
