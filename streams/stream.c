/* MPIX_Stream objects, and the hexadecimal info values that describe them. */
/* First, since it exports what mpi.h declares of ours. */
#include "streams/objects.h"

#include "compat/info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int raise_error(MPI_Comm comm, int error, const char *call, const char *problem)
{
    if (problem != NULL) {
        (void)fprintf(stderr, "ompi-nccl: %s: %s\n", call, problem);
    }
    PMPI_Comm_call_errhandler(comm != MPI_COMM_NULL ? comm : MPI_COMM_SELF, error);
    return error;
}

int MPIX_Info_set_hex(MPI_Info info, const char *key, const void *value, int value_size)
{
    char text[MPI_MAX_INFO_VAL] = "";
    if (value == NULL || value_size <= 0 || value_size >= MPI_MAX_INFO_VAL / 2) {
        return raise_error(MPI_COMM_NULL, MPI_ERR_INFO_VALUE, __func__,
                           "the value is empty, or too long for an info object.");
    }
    for (size_t i = 0; i < (size_t)value_size; i++) {
        (void)snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)value)[i]);
    }
    return PMPI_Info_set(info, key, text);
}

static bool read_key(MPI_Info info, const char *key, char text[MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
    return info != MPI_INFO_NULL && compat_info_get(info, key, text, &found) == MPI_SUCCESS &&
           found != 0;
}

static bool read_hex(const char *text, unsigned char *bytes, size_t size)
{
    bool valid = strlen(text) == 2 * size && strspn(text, "0123456789abcdefABCDEF") == 2 * size;
    for (size_t i = 0; valid && i < size; i++) {
        bytes[i] = (unsigned char)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    }
    return valid;
}

int MPIX_Stream_create(MPI_Info info, MPIX_Stream *stream)
{
    char text[MPI_MAX_INFO_VAL + 1];
    void *cuda_stream = NULL;
    bool on_gpu = read_key(info, "type", text);
    if (on_gpu && strcmp(text, "cudaStream_t") != 0) {
        return raise_error(MPI_COMM_NULL, MPI_ERR_INFO_VALUE, __func__,
                           "the info key \"type\" must be \"cudaStream_t\".");
    }
    if (on_gpu && !(read_key(info, "value", text) &&
                    read_hex(text, (unsigned char *)&cuda_stream, sizeof cuda_stream))) {
        return raise_error(MPI_COMM_NULL, MPI_ERR_INFO_VALUE, __func__,
                           "the info has no stream. Set it with "
                           "MPIX_Info_set_hex(info, \"value\", &stream, sizeof stream).");
    }
    *stream = malloc(sizeof **stream);
    if (*stream == NULL) {
        return raise_error(MPI_COMM_NULL, MPI_ERR_NO_MEM, __func__, NULL);
    }
    **stream = (struct mpix_stream){on_gpu, cuda_stream, 1};
    return MPI_SUCCESS;
}

void stream_release(MPIX_Stream stream)
{
    if (stream != MPIX_STREAM_NULL && --stream->users == 0) {
        free(stream);
    }
}

int MPIX_Stream_free(MPIX_Stream *stream)
{
    if (*stream == MPIX_STREAM_NULL) {
        return raise_error(MPI_COMM_NULL, MPI_ERR_ARG, __func__, "the stream is MPIX_STREAM_NULL.");
    }
    stream_release(*stream);
    *stream = MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}
