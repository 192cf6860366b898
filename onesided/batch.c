#include "onesided/batch.h"

#include "compat/request.h"
#include "onesided/by_host.h"
#include "onesided/by_scratch.h"
#include "onesided/copies.h"
#include "runtime/cuda/order.h"
#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

#include "ompi/mca/pml/pml.h"

#include <sys/param.h>

enum {
    /* Enough to hide the cost of a message and a launch, while several batches still overlap. */
    FULL_COUNT = 1024,
    FULL_BYTES = 256 << 10,
    FULL_BYTES_IN_SCRATCH = 8 << 20,
    LEAST_BYTES_IN_SCRATCH = 4 << 10, /* for less, the copy engines are as quick as kernels */
    MOST_MARKS = 64
};

access_batch_t *batch_new(void)
{
    access_batch_t *batch = calloc(1, sizeof *batch);
    if (batch != NULL) {
        TAILQ_INIT(&batch->accesses);
    }
    return batch;
}

/* Those of MPI_Type_create_f90_real count as predefined, but their handles differ among ranks. */
static bool is_known_to_all(const ompi_datatype_t *type)
{
    return ompi_datatype_is_predefined(type) && type->args == NULL;
}

static block_t simplest_form(const rma_call_t *call, block_t target)
{
    if (!block_is_dense(target)) {
        return target;
    }
    ompi_datatype_t *element = call_is_atomic(call) ? element_of(target) : MPI_BYTE;
    block_t array = {block_start(target), block_bytes(target) / element->super.size, element};
    return block_is_dense(array) && is_known_to_all(element) ? array : target;
}

static int allocate_sent(access_t *access)
{
    access->sent = malloc(by_host_sent_bytes(&access->call, access->bytes));
    return access->sent != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

int batch_prepare(access_t *access, block_t target, const backlog_t *backlog)
{
    const rma_call_t *call = &access->call;
    const void *description = NULL;
    onc_pointer_t pointer;
    access->mapped = simplest_form(call, target);
    access->gpu = NULL;
    /* A target that has declined so much cannot use scratch at all. */
    if (backlog->declined_bytes >= FULL_BYTES) {
        access->scratch_gpu = NULL;
    }
    if (!is_known_to_all(access->mapped.type) &&
        ompi_datatype_get_pack_description(access->mapped.type, &description) != MPI_SUCCESS) {
        return MPI_ERR_NO_MEM;
    }
    /* An access has only one transfer, and this has two buffers. */
    if (call->kind == KIND_COMPARE_AND_SWAP) {
        int error = allocate_sent(access);
        return error == MPI_SUCCESS ? by_host_read_origin(access, access->sent) : error;
    }
    return call_writes(call) && onc_block_on_device(call->origin, &pointer)
               ? onc_transfer_error(onc_gpu_of(&pointer, &access->gpu))
               : MPI_SUCCESS;
}

static size_t bytes_of(const access_batch_t *batch)
{
    return batch->description_bytes + batch->sent_bytes + batch->fetched_bytes;
}

bool batch_is_full(const access_batch_t *batch)
{
    return batch->count == FULL_COUNT ||
           bytes_of(batch) >= (batch->scratch_gpu != NULL ? FULL_BYTES_IN_SCRATCH : FULL_BYTES);
}

bool batch_takes(const access_batch_t *batch, const access_t *access)
{
    return !batch_is_full(batch) &&
           (access->scratch_gpu == batch->scratch_gpu || bytes_of(batch) < FULL_BYTES) &&
           (batch->downloads == 0 || access->gpu == NULL || access->gpu == batch->gpu);
}

/* 0 if the target can do without. Accesses in a row that have the same type share one. */
static size_t description_bytes(const access_t *access, const ompi_datatype_t **latest)
{
    ompi_datatype_t *type = access->mapped.type;
    if (is_known_to_all(type) || type == *latest) {
        return 0;
    }
    *latest = type;
    return ompi_datatype_pack_description_length(type);
}

static size_t padded(size_t description_bytes)
{
    return roundup(description_bytes, sizeof(uint64_t));
}

/* A lone access asks whether there is any work, which is quicker than to wait for an event. */
static void mark_work(access_batch_t *batch)
{
    if (batch->lacks_mark && batch->work_result == CUDA_SUCCESS) {
        batch->work_result =
            (batch->downloads == 1 ? onc_order_mark : onc_order_record)(&batch->mark, batch->gpu);
    }
    batch->lacks_mark = false;
}

void batch_add(window_t *window, access_batch_t *batch, access_t *access)
{
    window_add(window, &batch->accesses, access);
    bool is_like_others = batch->count++ == 0 || access->scratch_gpu == batch->scratch_gpu;
    batch->scratch_gpu = is_like_others ? access->scratch_gpu : NULL;
    batch->description_bytes += padded(description_bytes(access, &batch->described));
    batch->sent_bytes += by_host_sent_bytes(&access->call, access->bytes);
    if (call_fetches(&access->call)) {
        batch->fetches++;
        batch->fetched_bytes += access->bytes;
    }
    batch->unread = batch->unread != NULL ? batch->unread : access;
    if (access->gpu != NULL) {
        batch->gpu = access->gpu;
        batch->downloads++;
        batch->lacks_mark = true;
    }
    /*
     * Each call moves the mark, so that no kernel which is launched after the last holds the batch
     * up. In a flood that would fill the stream with events, so its later calls share one.
     */
    if (batch->downloads <= MOST_MARKS || batch_is_full(batch)) {
        mark_work(batch);
    }
}

bool batch_may_be_read(access_batch_t *batch)
{
    mark_work(batch);
    CUresult result = onc_event_poll(&batch->mark);
    if (result != CUDA_ERROR_NOT_READY && batch->work_result == CUDA_SUCCESS) {
        batch->work_result = result;
    }
    return result != CUDA_ERROR_NOT_READY;
}

static void read_origin(const access_batch_t *batch, together_t *downloads, access_t *access,
                        char *to)
{
    block_t origin = access->call.origin;
    onc_pointer_t pointer;
    if (access->gpu == NULL) {
        onc_cpu_copy(origin, access->bytes, to, TO_PACKED);
        return;
    }
    CUresult result = batch->work_result;
    if (result == CUDA_SUCCESS) {
        result = onc_block_on_device(origin, &pointer)
                     ? together_describe(downloads, &access->transfer, origin, &pointer,
                                         end_at((uintptr_t)to, ONC_PAGEABLE), access->bytes)
                     : CUDA_ERROR_INVALID_VALUE;
    }
    access->error = onc_transfer_error(result);
    access->is_downloading = result == CUDA_SUCCESS;
    if (access->is_downloading) {
        onc_transfer_submit(&access->transfer);
    }
}

static void copy_to_scratch(const access_batch_t *batch, access_t *access, uint64_t address)
{
    access->error = onc_transfer_error(batch->work_result);
    access->is_downloading = access->error == MPI_SUCCESS;
    if (access->is_downloading) {
        access->transfer = scratch_transfer(access, address);
        onc_transfer_submit(&access->transfer);
    }
}

/* Moves on to the first access whose download has not ended. */
static void pass_downloads(access_batch_t *batch)
{
    for (access_t *access = NULL; (access = batch->unread) != NULL;
         batch->unread = TAILQ_NEXT(access, link)) {
        if (access->is_downloading) {
            CUresult result = onc_transfer_result(&access->transfer);
            if (result == CUDA_ERROR_NOT_READY) {
                return;
            }
            access->error = onc_transfer_error(result);
            access->is_downloading = false;
        }
    }
    batch->downloads = 0;
}

void batch_set_aside(access_batch_t *batch)
{
    together_t downloads = {TO_PACKED, .count = batch->downloads};
    for (access_t *access = batch->unread; access != NULL; access = TAILQ_NEXT(access, link)) {
        if (call_writes(&access->call) && access->sent == NULL &&
            (access->error = allocate_sent(access)) == MPI_SUCCESS) {
            batch->scratch_gpu = NULL;
            read_origin(batch, &downloads, access, access->sent);
        }
    }
    for (pass_downloads(batch); batch->unread != NULL; pass_downloads(batch)) {
        onc_transfer_await(&batch->unread->transfer);
    }
}

/* Returns how many bytes it has written at `description`. */
static size_t fill_entry(wire_entry_t *entry, const access_t *access, char *description,
                         const ompi_datatype_t **latest)
{
    block_t target = access->mapped;
    size_t bytes = description_bytes(access, latest);
    *entry =
        (wire_entry_t){target.base,
                       target.count,
                       access->bytes,
                       (uint32_t)padded(bytes),
                       is_known_to_all(target.type) ? target.type->d_f_to_c_index : TYPE_DESCRIBED,
                       .kind = (uint16_t)access->call.kind,
                       .op = (uint16_t)access->call.op->o_f_to_c_index};
    if (bytes > 0) {
        const void *cached = NULL;
        ompi_datatype_get_pack_description(target.type, &cached);
        memcpy(description, cached, bytes);
        memset(description + bytes, 0, entry->description_bytes - bytes);
    }
    return entry->description_bytes;
}

static bool allocate_messages(access_batch_t *batch, const wire_scratch_t *offer)
{
    bool has_data = offer->bytes == 0;
    size_t data_offset =
        sizeof(wire_batch_t) + batch->count * sizeof(wire_entry_t) + batch->description_bytes;
    wire_batch_t header = {data_offset + (has_data ? batch->sent_bytes : 0),
                           batch->count * sizeof(int32_t) + (has_data ? batch->fetched_bytes : 0),
                           data_offset, batch->count, *offer};
    wire_batch_t *message = malloc(header.bytes);
    batch->reply = message != NULL ? shared_buffer_new(header.reply_bytes) : NULL;
    if (batch->reply == NULL) {
        free(message);
        return false;
    }
    *message = header;
    batch->message = message;
    return true;
}

/* A target that has declined is offered only far more, so it is not asked often. */
static bool is_worth_scratch(const access_batch_t *batch, const backlog_t *backlog)
{
    return batch->scratch_gpu != NULL && bytes_of(batch) >= LEAST_BYTES_IN_SCRATCH &&
           bytes_of(batch) > 2 * backlog->declined_bytes;
}

void batch_pack(access_batch_t *batch, const backlog_t *backlog)
{
    wire_scratch_t offer;
    memset(&offer, 0, sizeof offer); /* its padding is sent too */
    bool by_scratch = is_worth_scratch(batch, backlog) && scratch_offer(batch, &offer);
    if (!allocate_messages(batch, &offer)) {
        scratch_end_offer(&offer);
        return;
    }
    uint64_t in_scratch = offer.sent;
    together_t downloads = {TO_PACKED, .count = batch->downloads};
    const ompi_datatype_t *described = NULL;
    wire_entry_t *entry = batch->message->entries;
    char *description = (char *)(entry + batch->count);
    char *data = (char *)batch->message + batch->message->data_offset;
    access_t *access = NULL;
    TAILQ_FOREACH(access, &batch->accesses, link)
    {
        size_t bytes = by_host_sent_bytes(&access->call, access->bytes);
        description += fill_entry(entry++, access, description, &described);
        if (by_scratch) {
            if (bytes > 0) {
                copy_to_scratch(batch, access, in_scratch);
            }
            in_scratch += bytes;
            continue;
        }
        if (access->sent != NULL) {
            memcpy(data, access->sent, bytes);
            access_free_buffers(access);
        } else if (bytes > 0 && access->error == MPI_SUCCESS) {
            read_origin(batch, &downloads, access, data);
        }
        data += bytes;
    }
    if (batch->downloads > 0) {
        onc_transfers_poll();
    }
}

bool batch_is_packed(access_batch_t *batch)
{
    pass_downloads(batch);
    return batch->unread == NULL;
}

static void send_part(const window_t *window, access_batch_t *batch, int rank, int tag,
                      size_t first, size_t bytes)
{
    wire_require(MCA_PML_CALL(isend((char *)batch->message + first, bytes, MPI_BYTE, rank,
                                    wire_tag(window, rank, tag), MCA_PML_BASE_SEND_STANDARD,
                                    window->comm, &batch->awaited[tag])));
}

void batch_send(const window_t *window, access_batch_t *batch, int rank)
{
    wire_batch_t *message = batch->message;
    if (message == NULL) {
        return;
    }
    wire_entry_t *entry = message->entries;
    const access_t *access = NULL;
    TAILQ_FOREACH(access, &batch->accesses, link)
    {
        entry++->error = access->error;
    }
    wire_require(MCA_PML_CALL(irecv(batch->reply->data, message->reply_bytes, MPI_BYTE, rank,
                                    wire_tag(window, rank, TAG_REPLY), window->comm,
                                    &batch->awaited[TAG_REPLY])));
    send_part(window, batch, rank, TAG_HEAD, 0, MIN(message->bytes, HEAD_BYTES));
    if (message->bytes > HEAD_BYTES) {
        send_part(window, batch, rank, TAG_REST, HEAD_BYTES, message->bytes - HEAD_BYTES);
    }
}

bool batch_is_answered(const access_batch_t *batch)
{
    for (int tag = 0; tag < TAG_COUNT; tag++) {
        if (batch->awaited[tag] != NULL && !compat_request_is_complete(batch->awaited[tag])) {
            return false;
        }
    }
    return true;
}

static void free_messages(access_batch_t *batch)
{
    for (int tag = 0; tag < TAG_COUNT; tag++) {
        if (batch->awaited[tag] != NULL) {
            ompi_request_free(&batch->awaited[tag]);
            batch->awaited[tag] = NULL;
        }
    }
    if (batch->message != NULL) {
        scratch_end_offer(&batch->message->scratch);
    }
    shared_buffer_release(batch->reply);
    free(batch->message);
    batch->reply = NULL;
    batch->message = NULL;
}

/* Returns an MPI error code. After an error of the whole batch, it has no reply. */
static int failure_of(const access_batch_t *batch)
{
    return batch->message != NULL ? batch->awaited[TAG_REPLY]->req_status.MPI_ERROR
                                  : MPI_ERR_NO_MEM;
}

/* The program may have had its buffers back, so the Puts are now read from scratch. */
bool batch_is_declined(access_batch_t *batch, backlog_t *backlog)
{
    int32_t answer = failure_of(batch) == MPI_SUCCESS ? *(const int32_t *)batch->reply->data : 0;
    if (answer != SCRATCH_DECLINED && answer != SCRATCH_PUT_OFF) {
        return false;
    }
    uint64_t in_scratch = batch->message->scratch.sent;
    access_t *access = NULL;
    TAILQ_FOREACH(access, &batch->accesses, link)
    {
        if (call_writes(&access->call)) {
            OMPI_DATATYPE_RELEASE(access->call.origin.type);
            access->call.origin = (block_t){in_scratch, access->bytes, MPI_BYTE};
            in_scratch += access->bytes;
            batch->downloads++;
        }
    }
    free_messages(batch);
    batch->unread = TAILQ_FIRST(&batch->accesses);
    batch->scratch_gpu = NULL;
    if (answer == SCRATCH_DECLINED) {
        backlog->declined_bytes = MAX(backlog->declined_bytes, bytes_of(batch));
    }
    return true;
}

static void end_accesses(window_t *window, access_batch_t *batch)
{
    int failure = failure_of(batch);
    bool by_scratch = failure == MPI_SUCCESS && batch->message->scratch.bytes > 0;
    together_t uploads = {FROM_PACKED, .count = batch->fetches};
    size_t offset = by_scratch ? 0 : batch->count * sizeof(int32_t);
    access_t *access = TAILQ_FIRST(&batch->accesses);
    for (size_t i = 0; access != NULL; i++) {
        access_t *next = TAILQ_NEXT(access, link);
        int error = failure != MPI_SUCCESS ? failure : ((const int32_t *)batch->reply->data)[i];
        size_t bytes = call_fetches(&access->call) ? access->bytes : 0;
        access->reason = by_scratch ? REASON_NONE : access->reason;
        if (error == MPI_SUCCESS && bytes > 0 && by_scratch) {
            access->reply = shared_buffer_share(batch->scratch);
            copies_deliver_from_scratch(window, access, batch->message->scratch.fetched + offset);
        } else if (error == MPI_SUCCESS && bytes > 0) {
            access->reply = shared_buffer_share(batch->reply);
            copies_deliver(window, access,
                           end_at((uintptr_t)batch->reply->data + offset, ONC_PAGEABLE), &uploads);
        } else {
            window_end(window, access, error);
        }
        offset += bytes;
        access = next;
    }
}

void batch_end(window_t *window, access_batch_t *batch)
{
    end_accesses(window, batch);
    free_messages(batch);
    shared_buffer_release(batch->scratch);
    free(batch);
}
