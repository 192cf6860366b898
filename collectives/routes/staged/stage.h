/* A call's device buffers, mirrored on the host for the modules below. */
#ifndef ONC_ROUTES_STAGED_STAGE_H
#define ONC_ROUTES_STAGED_STAGE_H

#include "collectives/call/call.h"
#include "collectives/routes/staged/mirror.h"
#include "runtime/transfer/transfer.h"

typedef struct {
    /* The caller sets these two after opening. */
    bool may_use_kernel; /* for a small copy, which that makes sooner than a copy engine */
    bool may_have_room; /* a block may be shorter than its receive, whose rest must stay as it is */
    call_t host_call;
    mirror_t send, receive;
    side_t output;
    /* One for each block that is being copied. */
    onc_transfer_t *transfers, first_transfers[2];
    int started, ended;
} stage_t;

/* A side without a GPU is in host memory already. Returns an MPI error code. */
int stage_open(stage_t *stage, const call_t *call, onc_gpu_t *send_gpu, onc_gpu_t *receive_gpu);

/* In order: download, poll, stage_spread, run host_call, upload, poll. */
void stage_download(stage_t *stage);
void stage_spread(stage_t *stage);
void stage_upload(stage_t *stage);
CUresult stage_poll(stage_t *stage);

/* Waits for copies under way. Does nothing if the stage is zeroed or already closed. */
void stage_close(stage_t *stage);

/* short_axes.c */
bool short_axes_need_mending(const call_t *call);

/* call_lower, with those receives exchanged. Other ranks see the same messages as without it. */
int short_axes_call_lower(const call_t *call, ompi_request_t **request);

#endif
