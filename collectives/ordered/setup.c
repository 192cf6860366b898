#include "collectives/ordered/setup.h"

#include "collectives/call/messages.h"
#include "collectives/call/settings.h"
#include "collectives/ordered/by_nccl.h"
#include "collectives/ordered/inboxes.h"
#include "collectives/ordered/together.h"
#include "collectives/ordered/watchdog.h"
#include "collectives/routes/nccl/p2p.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/topology/nvml.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

_Static_assert(sizeof(status_words_t) == sizeof(exchange_status_t), "they are the same memory");

typedef struct {
    place_t place;
    segment_name_t segment;
    uint64_t settings;
    int multiprocessors;
    bool under_mps, primary;
} record_t;

/* What follows from all ranks' records. */
typedef struct {
    bool on_one_node, on_one_card, take_turns;
    bool settings_differ, suits_nccl;
    int lanes;
    CUuuid cards[EXCHANGE_RANKS];
    cards_t other_cards;
} survey_t;

static CUresult find_gpu(stream_comm_t *self)
{
    CUcontext context = NULL;
    CUresult result = onc_driver_started() ? ONC_CUDA(cuStreamGetCtx, self->stream, &context)
                                           : CUDA_ERROR_NOT_INITIALIZED;
    result = result == CUDA_SUCCESS ? ONC_CUDA(cuCtxPushCurrent, context) : result;
    if (result == CUDA_SUCCESS) {
        result = onc_gpu_current(&self->gpu);
        ONC_CUDA(cuCtxPopCurrent, &context);
    }
    return result;
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static CUresult register_status(stream_comm_t *self)
{
    CUresult result =
        ONC_CUDA(cuMemHostRegister, self->status, page_bytes(), CU_MEMHOSTREGISTER_DEVICEMAP);
    return result == CUDA_SUCCESS
               ? ONC_CUDA(cuMemHostGetDevicePointer, &self->status_on_gpu, self->status, 0)
               : result;
}

/* Every block of every rank on a card must fit on it at once, or some would wait for good. */
static void survey_cards(const record_t *records, int size, survey_t *survey)
{
    survey->lanes = MOST_LANES;
    for (int rank = 0; rank < size; rank++) {
        int tenants = 0;
        for (int other = 0; other < size; other++) {
            tenants +=
                memcmp(&records[rank].place.card, &records[other].place.card, sizeof(CUuuid)) == 0;
        }
        survey->cards[rank] = records[rank].place.card;
        survey->on_one_card = tenants == size;
        survey->take_turns |= tenants > 1 && !records[rank].under_mps;
        survey->lanes = MIN(survey->lanes, MAX(1, records[rank].multiprocessors / MAX(1, tenants)));
    }
}

static bool survey_ranks(const stream_comm_t *self, survey_t *survey)
{
    onc_gpu_t *gpu = self->gpu;
    record_t own;
    memset(&own, 0, sizeof own);
    own = (record_t){.place = place_of(gpu),
                     .settings = settings_fingerprint(),
                     .multiprocessors = gpu->multiprocessors,
                     .under_mps = gpu->under_mps,
                     .primary = gpu->primary};
    if (onc_peer_access_offer(gpu) == CUDA_SUCCESS) {
        onc_segment_name(&own.segment);
    }
    record_t *records = gather_records(self, &own, sizeof own);
    if (records == NULL) {
        return false;
    }
    bool suits_nccl = own.primary;
    *survey = (survey_t){.on_one_node = self->size <= EXCHANGE_RANKS};
    for (int rank = 0; rank < self->size; rank++) {
        survey->on_one_node &= places_share_node(&records[rank].place, &records[0].place);
        survey->settings_differ |= records[rank].settings != own.settings;
        cards_note(&survey->other_cards, &own.place, &records[rank].place, &records[rank].segment);
        suits_nccl &= rank == self->rank || records[rank].place.gpu != own.place.gpu;
    }
    if (survey->on_one_node) {
        survey_cards(records, self->size, survey);
    }
    free(records);
    survey->suits_nccl = all_find(self, suits_nccl) && settings.route != FORCE_SHARED;
    return true;
}

/* Without NVLink, NCCL is the better way if there is one. */
static bool wants_kernels(const stream_comm_t *self, const survey_t *survey)
{
    if (!survey->on_one_node || (settings.route == FORCE_NCCL && survey->suits_nccl)) {
        return false;
    }
    if (survey->on_one_card || settings.route == FORCE_PEER) {
        return true;
    }
    return settings.route != FORCE_SHARED && settings.peer_max_bytes > 0 &&
           all_find(self, !survey->suits_nccl ||
                              onc_nvlink_joins(&self->gpu->uuid, survey->cards, self->size));
}

static bool watch(stream_comm_t *self, way_t way)
{
    self->way = way;
    return all_succeed(self, "pthread_create", watchdog_start(self) ? NULL : "out of resources");
}

static bool open_kernels(stream_comm_t *self, const survey_t *survey)
{
    bool across_gpus = !survey->on_one_card || settings.route == FORCE_PEER;
    bool opened = inboxes_open(self, survey->lanes, across_gpus) && watch(self, WAY_KERNELS) &&
                  (!across_gpus || inboxes_test(self));
    if (!opened) {
        watchdog_stop(self);
        inboxes_close(self, true);
        memset(self->status, 0, sizeof *self->status);
    }
    self->watchdog.test_deadline = 0;
    return opened;
}

static bool open_nccl(stream_comm_t *self, const survey_t *survey)
{
    /* The test needs our kernels, which are loaded only while the context is idle. */
    ONC_CUDA(cuCtxSynchronize);
    bool sound = all_find(self, !nccl_p2p_is_garbled(self->gpu, &survey->other_cards));
    nccl_p2p_restrict(self->gpu, &survey->other_cards, !sound);
    bool opened = by_nccl_open(self) && watch(self, WAY_NCCL);
    if (!opened) {
        watchdog_stop(self);
        by_nccl_close(self, true);
    }
    return opened;
}

static void choose_way(stream_comm_t *self, const survey_t *survey)
{
    if (survey->settings_differ) {
        self->why_blocking = "ranks differ in release or in coll_nccl_* parameters";
    } else if (settings.route == FORCE_STAGED) {
        self->why_blocking = "coll_nccl_route is staged";
    } else if (!all_succeed_in_cuda(self, "cuMemHostRegister", register_status(self))) {
        self->why_blocking = "host memory could not be registered with CUDA";
    } else if (wants_kernels(self, survey) && open_kernels(self, survey)) {
        self->why_blocking = survey->take_turns ? "ranks share a GPU without MPS" : NULL;
    } else if (!survey->suits_nccl || !open_nccl(self, survey)) {
        self->way = WAY_NONE;
        self->why_blocking = "our kernels need all ranks on one node with peer access, and NCCL "
                             "needs a GPU for each, in its primary context";
    }
    static const char *const ways[] = {"no way", "our kernels", "NCCL"};
    log_detail("stream order by %s; calls outside a capture %s%s", ways[self->way],
               self->why_blocking != NULL ? "block: " : "return at once",
               self->why_blocking != NULL ? self->why_blocking : "");
}

static void free_state(stream_comm_t *self)
{
    if (self->status_on_gpu != 0 && onc_gpu_alive(self->gpu)) {
        ONC_CUDA(cuMemHostUnregister, self->status);
    }
    free(self->status);
    free(self);
}

int stream_comm_open(MPI_Comm comm, void *cuda_stream, stream_comm_t **opened)
{
    stream_comm_t first = {.comm = comm,
                           .rank = ompi_comm_rank(comm),
                           .size = ompi_comm_size(comm),
                           .stream = cuda_stream,
                           .nccl_lock = ONC_MUTEX(ONC_LOCK_STREAM_NCCL)};
    if (!all_succeed_in_cuda(&first, "Finding the stream's context", find_gpu(&first))) {
        return MPI_ERR_ARG;
    }
    stream_comm_t *self = malloc(sizeof *self);
    first.status = aligned_alloc(page_bytes(), page_bytes());
    bool has_memory = self != NULL && first.status != NULL;
    if (!all_find(&first, has_memory) || !has_memory) {
        free(first.status);
        free(self);
        return MPI_ERR_NO_MEM;
    }
    memset(first.status, 0, page_bytes());
    *self = first;
    (void)snprintf(self->watchdog.name, sizeof self->watchdog.name,
                   "a stream communicator of %d ranks", self->size);
    survey_t survey;
    bool switched = onc_gpu_enter(self->gpu);
    bool ready = survey_ranks(self, &survey);
    if (ready) {
        choose_way(self, &survey);
        *opened = self;
    } else {
        free_state(self);
    }
    onc_gpu_leave(switched);
    return ready ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/*
 * Waiting for the GPU stops MPI's progress, so it begins only when every rank has queued all its
 * calls. Graphs may have been launched on any stream.
 */
void stream_comm_close(stream_comm_t *self)
{
    bool together = self->way == WAY_NONE || all_arrive(self);
    if (!together) {
        watchdog_fail(self, "some rank has not freed the communicator");
    }
    bool switched = onc_gpu_alive(self->gpu) && onc_gpu_enter(self->gpu);
    if (self->way != WAY_NONE && onc_gpu_alive(self->gpu)) {
        ONC_CUDA(cuCtxSynchronize);
    }
    together = together && (self->way == WAY_NONE || all_arrive(self));
    watchdog_stop(self);
    if (self->way == WAY_KERNELS) {
        inboxes_close(self, together);
    }
    by_nccl_close(self, true);
    free_state(self);
    onc_gpu_leave(switched);
}
