#include "component/placement.h"

#include "runtime/topology/numa.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    int devices;
    hwloc_obj_t locality[ONC_MOST_DEVICES];
    int load[ONC_MOST_DEVICES]; /* ranks so far */
    int share;                  /* the ranks that every GPU gets */
    int spare;                  /* GPUs that may still take one more */
} gpu_loads_t;

typedef struct {
    int rank, device, distance;
} assignment_t;

/* The processors in the smallest part of the node that holds both the GPU and the rank. */
static int distance(hwloc_obj_t locality, hwloc_const_cpuset_t cpuset)
{
    while (locality->parent != NULL && !hwloc_bitmap_isincluded(cpuset, locality->cpuset)) {
        locality = locality->parent;
    }
    return hwloc_bitmap_weight(locality->cpuset);
}

static bool has_room(const gpu_loads_t *gpus, int device)
{
    return gpus->load[device] < gpus->share + (gpus->spare > 0 ? 1 : 0);
}

static void consider_rank(const gpu_loads_t *gpus, int rank, hwloc_const_cpuset_t cpuset,
                          assignment_t *best)
{
    for (int device = 0; device < gpus->devices; device++) {
        int far = distance(gpus->locality[device], cpuset);
        bool better = far < best->distance ||
                      (far == best->distance && gpus->load[device] < gpus->load[best->device]);
        if (better && has_room(gpus, device)) {
            *best = (assignment_t){rank, device, far};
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
    gpu_loads_t gpus = {.devices = devices->count,
                        .share = waiting / devices->count,
                        .spare = waiting % devices->count};
    for (int device = 0; device < devices->count; device++) {
        gpus.locality[device] = onc_pci_locality(topology, devices->list[device].bus_id);
    }
    for (; waiting > 0; waiting--) {
        assignment_t best = {.distance = INT_MAX};
        for (int rank = 0; rank < ranks; rank++) {
            if (chosen[rank] == ONC_NO_DEVICE && !hwloc_bitmap_iszero(cpusets[rank])) {
                consider_rank(&gpus, rank, cpusets[rank], &best);
            }
        }
        chosen[best.rank] = best.device;
        gpus.spare -= ++gpus.load[best.device] > gpus.share;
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
