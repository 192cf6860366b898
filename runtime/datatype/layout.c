#include "runtime/datatype/layout.h"

#include "compat/datatype.h"

#include <stdlib.h>

typedef struct {
    run_t *runs;
    size_t count, capacity;
} run_list_t;

/* What all levels of one type share. */
typedef struct {
    run_list_t inner;
    uint64_t address_bits;
    bool out_of_memory;
} builder_t;

/* The runs of the type itself, or of one loop's body. */
typedef struct {
    builder_t *builder;
    run_list_t list;
    uint64_t bytes;      /* in those runs */
    int64_t open_offset; /* the last block, which is in no run yet since the next may continue it */
    uint64_t open_bytes;
} level_t;

static void append(builder_t *builder, run_list_t *list, const run_t *runs, size_t count)
{
    if (list->count + count > list->capacity) {
        size_t capacity = 2 * list->capacity + count;
        run_t *grown =
            capacity <= UINT32_MAX ? reallocarray(list->runs, capacity, sizeof *grown) : NULL;
        if (grown == NULL) {
            builder->out_of_memory = true;
            return;
        }
        *list = (run_list_t){grown, list->count, capacity};
    }
    for (size_t i = 0; i < count; i++) {
        list->runs[list->count++] = runs[i];
    }
}

/* The level's last run, if it has contiguous blocks of this length. */
static run_t *last_run_of(const level_t *level, uint64_t bytes)
{
    run_t *run = level->list.count > 0 ? &level->list.runs[level->list.count - 1] : NULL;
    return run != NULL && run->inner_count == 0 && run->block_bytes == bytes ? run : NULL;
}

static int64_t blocks_in_last(const level_t *level, const run_t *run)
{
    return (int64_t)((level->bytes - run->packed_start) / run->block_bytes);
}

/* Whether the open block would be the next of the last run. */
static bool continues_last_run(const level_t *level)
{
    const run_t *run = last_run_of(level, level->open_bytes);
    return run != NULL &&
           level->open_offset == run->offset + blocks_in_last(level, run) * run->stride;
}

static void close_block(level_t *level)
{
    if (level->open_bytes == 0) {
        return;
    }
    run_t *last = last_run_of(level, level->open_bytes);
    if (last != NULL && blocks_in_last(level, last) == 1) {
        last->stride = level->open_offset - last->offset;
    }
    if (!continues_last_run(level)) {
        run_t run = {.offset = level->open_offset,
                     .block_bytes = level->open_bytes,
                     .packed_start = level->bytes};
        append(level->builder, &level->list, &run, 1);
    }
    level->builder->address_bits |= (uint64_t)level->open_offset | level->open_bytes;
    level->bytes += level->open_bytes;
    level->open_bytes = 0;
}

static void add_block(level_t *level, int64_t offset, uint64_t bytes)
{
    if (bytes > 0 && offset != level->open_offset + (int64_t)level->open_bytes) {
        close_block(level);
        level->open_offset = offset;
    }
    level->open_bytes += bytes;
}

/* The first few are added singly, as they may join what came before. Then a run takes the rest. */
static void add_blocks(level_t *level, int64_t offset, uint64_t bytes, uint64_t count,
                       int64_t stride)
{
    if (bytes == 0 || stride == (int64_t)bytes) {
        add_block(level, offset, bytes * count);
        return;
    }
    for (uint64_t i = 0; i < count && !level->builder->out_of_memory; i++) {
        add_block(level, offset + (int64_t)i * stride, bytes);
        if (continues_last_run(level) && level->open_bytes == bytes &&
            last_run_of(level, bytes)->stride == stride) {
            level->builder->address_bits |= (uint64_t)stride;
            level->bytes += (count - 1 - i) * bytes;
            level->open_offset = offset + (int64_t)(count - 1) * stride;
            return;
        }
    }
}

static void add_loop(level_t *level, const level_t *body, uint64_t count, int64_t stride)
{
    const run_t *first = body->list.runs;
    if (body->list.count == 1 && first->inner_count == 0) {
        int64_t blocks = blocks_in_last(body, first);
        if (blocks == 1 || blocks * first->stride == stride) {
            add_blocks(level, first->offset, first->block_bytes, count * (uint64_t)blocks,
                       blocks == 1 ? stride : first->stride);
            return;
        }
    }
    builder_t *builder = level->builder;
    close_block(level);
    run_t run = {.stride = stride,
                 .block_bytes = body->bytes,
                 .packed_start = level->bytes,
                 .first_inner = (uint32_t)builder->inner.count,
                 .inner_count = (uint32_t)body->list.count};
    append(builder, &builder->inner, body->list.runs, body->list.count);
    append(builder, &level->list, &run, 1);
    builder->address_bits |= (uint64_t)stride;
    level->bytes += count * body->bytes;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the type's loops are nested */
static level_t build_level(builder_t *builder, compat_items_t items)
{
    level_t level = {.builder = builder};
    compat_item_t item;
    while (!builder->out_of_memory && compat_take_item(&items, &item)) {
        if (item.is_loop) {
            level_t body = build_level(builder, item.body);
            if (body.list.count > 0 && item.count > 0) {
                add_loop(&level, &body, item.count, item.stride);
            }
            free(body.list.runs);
        } else {
            add_blocks(&level, item.offset, item.bytes, item.count, item.stride);
        }
    }
    close_block(&level);
    return level;
}

bool onc_layout_build(const ompi_datatype_t *type, layout_t *layout)
{
    builder_t builder = {0};
    level_t top = build_level(&builder, compat_type_items(type));
    size_t outer_count = top.list.count;
    append(&builder, &top.list, builder.inner.runs, builder.inner.count);
    free(builder.inner.runs);
    *layout = (layout_t){top.list.runs, top.list.count, outer_count, builder.address_bits};
    return !builder.out_of_memory && top.bytes == type->super.size;
}
