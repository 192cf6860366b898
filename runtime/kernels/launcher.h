/* Collects tasks that do not depend on one another and runs them in as few launches as fit. */
#ifndef ONC_RUNTIME_KERNELS_LAUNCHER_H
#define ONC_RUNTIME_KERNELS_LAUNCHER_H

#include "runtime/kernels/arguments.h"
#include "runtime/kernels/module.h"

typedef struct kernel_stand_in kernel_stand_in_t;

/* What transfer/claim.h gives to the launches of one piece of work. */
typedef struct launch_cover {
    uint64_t claim; /* see signal_t. If it is 0, nothing is launched */
    uint64_t start_flag;
    unsigned launches; /* so far */
    unsigned have_run; /* the first this many need no stand-in */

    /* Called between two launches. It may set `claim` to 0. */
    void (*await_start)(struct launch_cover *cover);
    const kernel_stand_in_t *stand_in; /* if there is one, it does the work instead */
    uint64_t host_time; /* the launcher adds about how many nanoseconds that would take */
} launch_cover_t;

typedef struct {
    onc_gpu_t *gpu;
    onc_stream_t stream;
    const reduction_t *reduction;
    /* The caller may set these four after opening. */
    launch_cover_t *cover;
    bool small_pages, writes_to_host;
    unsigned graph_after; /* see replay.h; 0 is never */
    CUresult result;
    unsigned tasks, addresses;
    batch_t batch;
} launcher_t;

/* Keep the GPU's context current until onc_launcher_close. Without a reduction, tasks copy. */
ONC_EXPORT void onc_launcher_open(launcher_t *launcher, onc_gpu_t *gpu, onc_stream_t stream,
                                  const reduction_t *reduction);

ONC_EXPORT void onc_launcher_add(launcher_t *launcher, fold_t fold, uint64_t bytes,
                                 const uint64_t *sources, unsigned source_count,
                                 const uint64_t *targets, unsigned target_count);

ONC_EXPORT void onc_launcher_add_copy(launcher_t *launcher, uint64_t bytes, uint64_t source,
                                      uint64_t target);

/* Tasks that are added from now on have this reduction, which must outlast their launch. */
void onc_launcher_use(launcher_t *launcher, const reduction_t *reduction);

/* Runs after each earlier task whose memory it shares. A reduction has two sources, a copy one. */
void onc_launcher_add_in_order(launcher_t *launcher, const reduction_t *reduction, uint64_t bytes,
                               const uint64_t *sources, uint64_t target);

/* Returns the first error. Unless `flag` is 0, 1 is stored at that device address at the end. */
ONC_EXPORT CUresult onc_launcher_close(launcher_t *launcher, uint64_t flag);

static inline bool strided_is_contiguous(const strided_t *data)
{
    return data->level_count == 0 && data->run_count == 0;
}

/* Copies that are gathered for one launch. */
typedef struct {
    rows_t arguments;
    char *table; /* the host's view of arguments.table, or NULL */
    unsigned count;
    uint64_t most_items; /* that one row moves */
    uint64_t host_time;  /* see launch_cover_t */
} row_list_t;

static inline row_t *row_of(const row_list_t *list, unsigned index)
{
    const char *rows = list->table != NULL ? list->table : (const char *)list->arguments.rows;
    return (row_t *)(rows + index * list->arguments.row_bytes);
}

/* Each returns when the work is done. */
struct kernel_stand_in {
    CUresult (*run_tasks)(const launcher_t *launcher);
    CUresult (*run_rows)(const launcher_t *launcher, const row_list_t *list);
};

/* There must be room for it. */
ONC_EXPORT void onc_rows_add(row_list_t *list, const strided_t *from, const strided_t *to,
                             uint64_t bytes);

/* Empties the list, on the launcher's stream. `flag` is as for onc_launcher_close. */
ONC_EXPORT CUresult onc_rows_launch(row_list_t *list, const launcher_t *launcher, uint64_t flag);

#endif
