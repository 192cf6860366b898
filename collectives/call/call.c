#include "collectives/call/call.h"

#include "collectives/call/topology.h"
#include "runtime/datatype/reduction.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static uint64_t absent_among(ompi_communicator_t *comm, towards_t towards, int blocks)
{
    uint64_t absent = 0;
    for (int i = 0; i < blocks && i < MOST_ABSENT; i++) {
        absent |= (uint64_t)topology_lacks(comm, towards, i) << i;
    }
    return absent;
}

static void count_blocks(call_t *call, const pattern_t *pattern)
{
    bool inter = OMPI_COMM_IS_INTER(call->comm);
    int sources = inter ? ompi_comm_remote_size(call->comm) : ompi_comm_size(call->comm);
    int destinations = sources;
    if (pattern->neighbors) {
        sources = topology_degree(call->comm, TOWARDS_SOURCES);
        destinations = topology_degree(call->comm, TOWARDS_DESTINATIONS);
    }
    bool is_root = call->root == (inter ? MPI_ROOT : ompi_comm_rank(call->comm));
    bool is_leaf = inter ? call->root >= 0 : !(is_root && call->kind == KIND_BCAST);
    bool sends = pattern->from_root ? is_root : !pattern->to_root || is_leaf;
    bool receives = pattern->to_root ? is_root : !pattern->from_root || is_leaf;
    if (call->kind == KIND_EXSCAN && ompi_comm_rank(call->comm) == 0) {
        receives = call->in_place;
    }
    if (sends && call->send.buffer != MPI_IN_PLACE) {
        call->send.blocks = pattern->sends_each ? destinations : 1;
    }
    if (receives && call->receive.buffer != MPI_IN_PLACE) {
        call->receive.blocks = pattern->receives_each ? sources : 1;
    }
}

static void describe_scattered_result(call_t *call)
{
    int rank = ompi_comm_rank(call->comm);
    int size = ompi_comm_size(call->comm);
    size_t total = (size_t)size * call->result_count;
    call->result_start = (size_t)rank * call->result_count;
    for (int i = 0; call->result_counts.entries != NULL && i < size; i++) {
        if (i == rank) {
            call->result_start = total;
            call->result_count = (size_t)number_at(call->result_counts, i);
        }
        total += (size_t)number_at(call->result_counts, i);
    }
    call->send.count = total;
    call->receive.count = call->in_place ? total : call->result_count;
}

static size_t find_common_bytes(const call_t *call, const pattern_t *pattern)
{
    if (pattern->reduces) {
        return call->send.count * call->send.type->super.size;
    }
    if (call->kind == KIND_ALLGATHERV) {
        return side_bytes(&call->receive);
    }
    const side_t *side = call->receive.blocks > 0 ? &call->receive : &call->send;
    return pattern->uneven || side->blocks == 0 ? 0 : block_bytes(side_block(side, 0));
}

void call_describe(call_t *call)
{
    const pattern_t *pattern = &patterns[call->kind];
    call->in_place = call->send.buffer == MPI_IN_PLACE;
    if (call->kind == KIND_BARRIER) {
        return;
    }
    count_blocks(call, pattern);
    if (pattern->neighbors) {
        call->receive.absent = absent_among(call->comm, TOWARDS_SOURCES, call->receive.blocks);
        call->send.absent = absent_among(call->comm, TOWARDS_DESTINATIONS,
                                         pattern->sends_each ? call->send.blocks : 0);
    }
    if (pattern->scatters_result) {
        describe_scattered_result(call);
    }
    call->common_bytes = find_common_bytes(call, pattern);
}

side_t call_input(const call_t *call)
{
    const pattern_t *pattern = &patterns[call->kind];
    if (!call->in_place) {
        return call->send;
    }
    if (pattern->receives_each && !pattern->sends_each && call->receive.blocks > 0) {
        block_t own = side_block(&call->receive, ompi_comm_rank(call->comm));
        return (side_t){
            .buffer = (const void *)own.base, .blocks = 1, .count = own.count, .type = own.type};
    }
    return call->receive;
}

side_t call_output(const call_t *call)
{
    side_t output = call->receive;
    if (patterns[call->kind].scatters_result) {
        output.count = call->result_count;
    } else if (call->kind == KIND_EXSCAN && ompi_comm_rank(call->comm) == 0) {
        output.blocks = 0;
    }
    return output;
}

call_t call_part(const call_t *call, size_t first, size_t count)
{
    call_t part = *call;
    size_t offset = first * (size_t)type_extent(part.send.type);
    part.send.count = part.receive.count = MIN(count, part.send.count - first);
    /* A side has one block, or none if its buffer is MPI_IN_PLACE or is not significant. */
    part.send.buffer = (void *)((uintptr_t)part.send.buffer + part.send.blocks * offset);
    part.receive.buffer = (void *)((uintptr_t)part.receive.buffer + part.receive.blocks * offset);
    return part;
}

reason_t call_reduction(const call_t *call, reduction_t *reduction)
{
    if (onc_reduction_find(call->op, call->send.type, reduction)) {
        return REASON_NONE;
    }
    return ompi_op_is_intrinsic(call->op) ? REASON_TYPE : REASON_USER_OP;
}

const char *call_communicator_name(const call_t *call)
{
    const char *name = call->comm->c_name;
    return name != NULL && name[0] != '\0' ? name : "an unnamed communicator";
}

static _Thread_local int depth;

int call_lower(const call_t *call, ompi_request_t **request)
{
    depth++;
    int error = call->lower(call, request);
    depth--;
    return error;
}

bool call_is_nested(void)
{
    return depth > 0;
}

static void hold(void *object, bool retain)
{
    opal_object_t *held = object;
    if (retain) {
        OBJ_RETAIN(held);
    } else {
        OBJ_RELEASE(held);
    }
}

static void hold_type(ompi_datatype_t *type, bool retain)
{
    if (type != NULL && !ompi_datatype_is_predefined(type)) {
        hold(type, retain);
    }
}

static void hold_objects(const call_t *call, bool retain)
{
    const side_t *sides[] = {&call->send, &call->receive};
    for (int s = 0; s < 2; s++) {
        for (int i = 0; sides[s]->types != NULL && i < sides[s]->blocks; i++) {
            hold_type(sides[s]->types[i], retain);
        }
        /* A reduction's one type matters even where neither buffer does. */
        if (sides[s]->blocks > 0 || patterns[call->kind].reduces) {
            hold_type(sides[s]->type, retain);
        }
    }
    if (call->op != NULL && !ompi_op_is_intrinsic(call->op)) {
        hold(call->op, retain);
    }
    hold(call->comm, retain);
}

/* Every array gets a word for each entry, which keeps the next one aligned. */
static const void *copy_array(const void *array, size_t entry_bytes, int entries, uint64_t **room)
{
    if (array == NULL || entries == 0) {
        return array;
    }
    const void *copy = memcpy(*room, array, (size_t)entries * entry_bytes);
    *room += entries;
    return copy;
}

static void copy_numbers(numbers_t *numbers, int entries, uint64_t **room)
{
    numbers->entries =
        copy_array(numbers->entries, numbers->wide ? sizeof(int64_t) : sizeof(int), entries, room);
}

static void copy_arrays(side_t *side, uint64_t **room)
{
    copy_numbers(&side->counts, side->blocks, room);
    copy_numbers(&side->displacements, side->blocks, room);
    side->types = copy_array(side->types, sizeof(void *), side->blocks, room);
}

bool call_retain(call_t *call, void **arrays)
{
    *arrays = NULL;
    if (side_is_listed(&call->send) || side_is_listed(&call->receive) ||
        call->result_counts.entries != NULL) {
        int size = ompi_comm_size(call->comm);
        size_t entries = 3 * ((size_t)call->send.blocks + (size_t)call->receive.blocks) + size;
        uint64_t *room = *arrays = malloc(entries * sizeof *room);
        if (room == NULL) {
            return false;
        }
        copy_arrays(&call->send, &room);
        copy_arrays(&call->receive, &room);
        copy_numbers(&call->result_counts, size, &room);
    }
    hold_objects(call, true);
    return true;
}

void call_release(call_t *call, void *arrays)
{
    hold_objects(call, false);
    free(arrays);
}
