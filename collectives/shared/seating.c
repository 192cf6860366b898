/* Setting up and taking down a board, and reaching its members' buffers. */
#include "collectives/shared/arena.h"
#include "collectives/shared/reaper.h"
#include "collectives/shared/slot.h"

#include <stdlib.h>

/* A mapped allocation that is not a multiple of this behaves as if it had smaller pages. */
enum {
    LARGE_PAGE = 2 << 20
};

static void *unit_in(const peer_t *peer, int unit)
{
    return peer->segment->arena[unit];
}

static flag_t *flag_in(const peer_t *peer, const seat_t *seat)
{
    return (flag_t *)((char *)peer->segment + seat->flag_offset);
}

void board_take_seat(board_t *board, onc_gpu_t *gpu, seat_t *seat)
{
    peer_t *own = segment_own();
    board->members = calloc(MOST_RANKS_PER_GPU, sizeof *board->members);
    board->views = calloc(MOST_RANKS_PER_GPU, sizeof *board->views);
    board->mappings = calloc(MOST_RANKS_PER_GPU, 2 * sizeof *board->mappings);
    bool ready = own != NULL && board->members != NULL && board->views != NULL &&
                 board->mappings != NULL && reaper_start();
    board->list_unit = -1;
    board->unit = ready ? arena_take(sizeof(slot_t)) : -1;
    if (board->unit >= 0 &&
        arena_flag(gpu, board->unit, &seat->flag_offset, &board->flag_address) != CUDA_SUCCESS) {
        arena_give_back(board->unit, NULL, 0);
        board->unit = -1;
    }
    seat->unit = board->unit;
    if (board->unit >= 0) {
        segment_name(&seat->segment);
        memset(unit_in(own, board->unit), 0, sizeof(slot_t));
        flag_in(own, seat)->step = 0;
    }
}

void board_join(board_t *board, const seat_t *seats, int count, int self)
{
    board->seated = true;
    for (int i = 0; i < count; i++) {
        board->seated &= seats[i].unit >= 0;
    }
    board->complete = board->seated;
    board->count = board->seated ? count : 0;
    board->self = self;
    for (int i = 0; i < board->count; i++) {
        peer_t *peer = segment_attach(&seats[i].segment);
        board->complete &= peer != NULL;
        if (peer != NULL) {
            board->members[i] =
                (member_t){peer, unit_in(peer, seats[i].unit), flag_in(peer, &seats[i])};
        }
    }
}

void board_leave(board_t *board)
{
    if (board->members != NULL && board->unit >= 0) {
        slot_t *slot = unit_in(segment_own(), board->unit);
        arena_give_back(board->unit, &slot->departures, board->count);
    }
    for (int i = 0; board->members != NULL && i < board->count; i++) {
        if (board->members[i].slot != NULL) {
            board->members[i].slot->departures++;
        }
    }
    if (board->lists != NULL && board->list_unit >= 0) {
        arena_give_back(board->list_unit, NULL, 0);
    } else {
        free(board->lists);
    }
    free(board->members);
    free(board->views);
    free(board->mappings);
    *board = (board_t){0};
}

extent_t *board_list(board_t *board, int length, bool output, int *unit)
{
    size_t bytes = 2 * (size_t)length * sizeof(extent_t);
    if (board->lists == NULL && board->count == 1) {
        board->lists = malloc(bytes);
    } else if (board->lists == NULL) {
        board->list_unit = arena_take(bytes);
        board->lists = board->list_unit >= 0 ? unit_in(segment_own(), board->list_unit) : NULL;
    }
    *unit = board->list_unit;
    return board->lists != NULL && output ? board->lists + length : board->lists;
}

static CUresult map_offer(board_t *board, onc_gpu_t *gpu, int member, bool output, view_t *view)
{
    const post_t *post = &board->members[member].slot->post;
    const offer_t *offer = output ? &post->output : &post->input;
    peer_t *peer = board->members[member].peer;
    *view = offer->view;
    if (member == board->self) {
        return CUDA_SUCCESS;
    }
    if (view->list != NULL) {
        view->list = (extent_t *)unit_in(peer, offer->list_unit) + (output ? view->blocks : 0);
    }
    if (offer->export < 0) {
        return CUDA_SUCCESS;
    }
    uint64_t shift = 0;
    CUresult result =
        mapping_acquire(gpu, peer, offer->export, &board->mappings[board->mapping_count], &shift);
    board->mapping_count += result == CUDA_SUCCESS ? 1 : 0;
    board->small_pages |= peer->segment->exports[offer->export].size % LARGE_PAGE != 0;
    view->address += shift;
    return result;
}

CUresult board_map(board_t *board, onc_gpu_t *gpu)
{
    CUresult result = CUDA_SUCCESS;
    board->small_pages = false;
    for (int i = 0; result == CUDA_SUCCESS && i < board->count; i++) {
        result = map_offer(board, gpu, i, false, &board->views[i].input);
        if (result == CUDA_SUCCESS) {
            result = map_offer(board, gpu, i, true, &board->views[i].output);
        }
    }
    return result;
}

void board_unmap(board_t *board)
{
    if (board->mapping_count > 0) {
        mappings_release(board->mappings, board->mapping_count);
        board->mapping_count = 0;
    }
}
