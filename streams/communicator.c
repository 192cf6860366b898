/* Stream communicators: duplicates with an attribute. */
#include "streams/objects.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, attachment) attachments = TAILQ_HEAD_INITIALIZER(attachments);
static atomic_int keyval = MPI_KEYVAL_INVALID;

attachment_t *attachment_of(MPI_Comm comm)
{
    attachment_t *attachment = NULL;
    int found = 0;
    if (comm != MPI_COMM_NULL && keyval != MPI_KEYVAL_INVALID) {
        PMPI_Comm_get_attr(comm, keyval, &attachment, &found);
    }
    return found != 0 ? attachment : NULL;
}

static int detach(MPI_Comm comm, int key, void *attribute, void *unused)
{
    (void)comm, (void)key, (void)unused;
    attachment_t *attachment = attribute;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&attachments, attachment, link);
    pthread_mutex_unlock(&lock);
    if (attachment->state != NULL) {
        attachment->plugin->close(attachment->state);
    }
    stream_release(attachment->stream);
    free(attachment);
    return MPI_SUCCESS;
}

/* At the start of MPI_Finalize, in the order of their creation, which all ranks share. */
static int detach_all(MPI_Comm comm, int key, void *attribute, void *unused)
{
    (void)comm, (void)key, (void)attribute, (void)unused;
    while (!TAILQ_EMPTY(&attachments)) {
        PMPI_Comm_delete_attr(TAILQ_FIRST(&attachments)->comm, keyval);
    }
    return MPI_SUCCESS;
}

static void make_keyvals(void)
{
    int made = MPI_KEYVAL_INVALID;
    int has_world = 0;
    PMPI_Initialized(&has_world);
    if (has_world != 0) {
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, detach_all, &made, NULL);
        PMPI_Comm_set_attr(MPI_COMM_SELF, made, NULL);
    }
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, detach, &made, NULL);
    keyval = made;
}

const void *find_in_plugin(const char *table)
{
    void *plugin = dlopen(STREAM_PLUGIN_FILE, RTLD_LAZY | RTLD_NOLOAD);
    return plugin != NULL ? dlsym(plugin, table) : NULL;
}

/* The ranks go on together only if all can. */
static int attach(attachment_t *attachment, bool has_memory)
{
    MPIX_Stream stream = attachment->stream;
    struct {
        int cuda_stream, plugin, memory;
    } all_have = {stream != MPIX_STREAM_NULL && stream->on_gpu, attachment->plugin != NULL,
                  has_memory};
    int error = PMPI_Allreduce(MPI_IN_PLACE, &all_have, 3, MPI_INT, MPI_LAND, attachment->comm);
    if (error == MPI_SUCCESS && all_have.memory == 0) {
        return MPI_ERR_NO_MEM;
    }
    if (error != MPI_SUCCESS || all_have.cuda_stream == 0 || stream == MPIX_STREAM_NULL) {
        return error;
    }
    if (all_have.plugin == 0 || attachment->plugin == NULL) {
        return MPI_ERR_UNSUPPORTED_OPERATION;
    }
    return attachment->plugin->open(attachment->comm, stream->cuda_stream, &attachment->state);
}

int MPIX_Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int is_inter = 0;
    int error = PMPI_Comm_test_inter(comm, &is_inter);
    if (error == MPI_SUCCESS && is_inter != 0) {
        return raise_error(comm, MPI_ERR_COMM, __func__,
                           "an intercommunicator has no stream order.");
    }
    if (error != MPI_SUCCESS || (error = PMPI_Comm_dup(comm, newcomm)) != MPI_SUCCESS) {
        return error;
    }
    pthread_once(&once, make_keyvals);
    attachment_t *attachment = malloc(sizeof *attachment);
    attachment_t made = {
        .comm = *newcomm, .stream = stream, .plugin = find_in_plugin(STREAM_PLUGIN_TABLE)};
    error = attach(&made, attachment != NULL);
    if (error != MPI_SUCCESS || attachment == NULL) {
        free(attachment);
        PMPI_Comm_free(newcomm);
        return raise_error(comm, error, __func__,
                           error == MPI_ERR_UNSUPPORTED_OPERATION
                               ? "some rank lacks the collectives plug-in. Start the job with "
                                 "`ompi-nccl run mpirun ...`."
                               : NULL);
    }
    *attachment = made;
    if (stream != MPIX_STREAM_NULL) {
        stream->users++;
    }
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&attachments, attachment, link);
    pthread_mutex_unlock(&lock);
    return PMPI_Comm_set_attr(*newcomm, keyval, attachment);
}

int MPIX_Comm_get_stream(MPI_Comm comm, int index, MPIX_Stream *stream)
{
    const attachment_t *attachment = attachment_of(comm);
    *stream = attachment != NULL && index == 0 ? attachment->stream : MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}
