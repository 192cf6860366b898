#include "onesided/service.h"

#include "onesided/by_host.h"
#include "onesided/by_scratch.h"
#include "onesided/together.h"
#include "onesided/updates.h"

#include "ompi/communicator/communicator.h"

struct service {
    const wire_batch_t *batch;
    int32_t *errors; /* in the reply */
    updates_t updates;
    size_t copied;      /* the accesses before this one are no Puts or Gets that are under way */
    mapping_t *scratch; /* the origin's, if the data is there */
    served_t accesses[];
};

/* What the entries of a batch are read with. */
typedef struct {
    ompi_proc_t *origin;
    char *description, *sent, *fetched;
    ompi_datatype_t *described; /* the latest */
    onc_pointer_t allocation;   /* likewise; most accesses of a batch are in the same one */
} reader_t;

static ompi_datatype_t *read_type(reader_t *reader, const wire_entry_t *entry)
{
    if (entry->description_bytes > 0) {
        void *description = reader->description;
        reader->described =
            ompi_datatype_create_from_packed_description(&description, reader->origin);
        reader->description += entry->description_bytes;
    }
    return entry->type == TYPE_DESCRIBED ? reader->described : PMPI_Type_f2c(entry->type);
}

/* Returns an MPI error code. */
static int find_target(const window_t *window, block_t target, onc_pointer_t *allocation)
{
    if (target.type == NULL) {
        return MPI_ERR_TYPE;
    }
    bounds_t bounds = onc_block_bounds(target);
    region_t region;
    if (!regions_find(window->regions, bounds, &region)) {
        return MPI_ERR_RMA_RANGE;
    }
    if (bounds.low - allocation->base >= allocation->size &&
        !onc_pointer_on_device((void *)bounds.low, allocation)) {
        allocation->size = 0;
        return MPI_ERR_RMA_RANGE;
    }
    return MPI_SUCCESS;
}

static void read_entry(const window_t *window, reader_t *reader, const wire_entry_t *entry,
                       served_t *access)
{
    rma_call_t *call = &access->call;
    *call = (rma_call_t){(rma_kind_t)entry->kind, PMPI_Op_f2c(entry->op),
                         .target = {entry->address, entry->count, read_type(reader, entry)}};
    access->bytes = entry->bytes;
    access->sent = reader->sent;
    access->fetched = reader->fetched;
    access->error = entry->error != MPI_SUCCESS
                        ? entry->error
                        : find_target(window, call->target, &reader->allocation);
    access->allocation = reader->allocation;
    reader->sent += by_host_sent_bytes(call, entry->bytes);
    reader->fetched += call_fetches(call) ? entry->bytes : 0;
}

static bool is_copy(const served_t *access)
{
    return !call_is_atomic(&access->call) && access->error == MPI_SUCCESS;
}

static void submit_copies(service_t *service)
{
    served_t *end = service->accesses + service->batch->count;
    together_t puts = {.direction = FROM_PACKED};
    together_t gets = {.direction = TO_PACKED};
    for (const served_t *access = service->accesses; access < end; access++) {
        (call_writes(&access->call) ? &puts : &gets)->count += is_copy(access);
    }
    for (served_t *access = service->accesses; access < end; access++) {
        bool writes = call_writes(&access->call);
        onc_end_t host = end_at((uintptr_t)(writes ? access->sent : access->fetched), ONC_PAGEABLE);
        if (is_copy(access)) {
            access->error = onc_transfer_error(
                together_describe(writes ? &puts : &gets, &access->transfer, access->call.target,
                                  &access->allocation, host, access->bytes));
        }
        if (is_copy(access)) {
            onc_transfer_submit(&access->transfer);
        }
    }
    onc_transfers_poll();
}

static void submit_copies_by_scratch(service_t *service)
{
    size_t count = service->batch->count;
    int refusal =
        scratch_accept(&service->batch->scratch, service->accesses, count, &service->scratch);
    for (served_t *access = service->accesses; access < service->accesses + count; access++) {
        access->error = refusal != MPI_SUCCESS ? refusal : access->error;
        if (is_copy(access)) {
            onc_transfer_submit(&access->transfer);
        }
    }
    onc_transfers_poll();
}

service_t *service_begin(const window_t *window, int origin, wire_batch_t *batch, char *reply)
{
    service_t *service = malloc(sizeof *service + batch->count * sizeof(served_t));
    if (service == NULL) {
        return NULL;
    }
    *service = (service_t){batch, (int32_t *)reply,
                           .updates = {service->accesses, .end = service->accesses + batch->count}};
    reader_t reader = {ompi_comm_peer_lookup(window->comm, origin),
                       (char *)(batch->entries + batch->count), (char *)batch + batch->data_offset,
                       .fetched = (char *)(service->errors + batch->count)};
    for (size_t i = 0; i < batch->count; i++) {
        read_entry(window, &reader, &batch->entries[i], &service->accesses[i]);
    }
    (batch->scratch.bytes > 0 ? submit_copies_by_scratch : submit_copies)(service);
    return service;
}

static bool copies_have_ended(service_t *service)
{
    for (; service->copied < service->batch->count; service->copied++) {
        served_t *access = &service->accesses[service->copied];
        if (is_copy(access)) {
            CUresult result = onc_transfer_result(&access->transfer);
            if (result == CUDA_ERROR_NOT_READY) {
                return false;
            }
            access->error = onc_transfer_error(result);
        }
    }
    return true;
}

bool service_advance(const window_t *window, service_t *service)
{
    return updates_advance(&service->updates, window->regions) && copies_have_ended(service);
}

void service_end(service_t *service)
{
    for (size_t i = 0; i < service->batch->count; i++) {
        served_t *access = &service->accesses[i];
        service->errors[i] = access->error;
        /* The reply carries nothing that happened to be in the heap. */
        if (access->error != MPI_SUCCESS && call_fetches(&access->call) &&
            service->batch->scratch.bytes == 0) {
            memset(access->fetched, 0, access->bytes);
        }
        if (service->batch->entries[i].description_bytes > 0 && access->call.target.type != NULL) {
            OMPI_DATATYPE_RELEASE(access->call.target.type);
        }
    }
    if (service->scratch != NULL) {
        onc_mappings_release(&service->scratch, 1);
    }
    free(service);
}
