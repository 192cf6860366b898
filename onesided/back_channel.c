#include "onesided/back_channel.h"

#include "compat/lifetime.h"
#include "onesided/regions.h"

#include "ompi/communicator/communicator.h"

#include <stdlib.h>

struct back_channel {
    back_channel_t *next;
    ompi_communicator_t *parent; /* retained while the channel is listed */
    ompi_communicator_t *comm;   /* NULL until it is opened */
    atomic_int owners;           /* the list, and windows */
};

static atomic_flag listing;
static back_channel_t *listed;
static atomic_bool registered;

static void disown(back_channel_t *channel)
{
    if (--channel->owners > 0) {
        return;
    }
    if (channel->comm != NULL) {
        ompi_comm_free(&channel->comm);
    }
    free(channel);
}

/* No further window can come from a parent that only we still hold. */
static bool is_of_use(const back_channel_t *channel)
{
    return channel->owners > 1 ||
           (channel->comm != NULL && ((opal_object_t *)channel->parent)->obj_reference_count > 1);
}

static void unlist(bool all)
{
    back_channel_t *unwanted = NULL;
    regions_lock(&listing);
    for (back_channel_t **link = &listed, *channel = NULL; (channel = *link) != NULL;) {
        if (all || !is_of_use(channel)) {
            *link = channel->next;
            channel->next = unwanted;
            unwanted = channel;
        } else {
            link = &channel->next;
        }
    }
    regions_unlock(&listing);
    for (back_channel_t *next = NULL; unwanted != NULL; unwanted = next) {
        next = unwanted->next;
        OBJ_RELEASE(unwanted->parent);
        disown(unwanted);
    }
}

void back_channel_release(back_channel_t *channel)
{
    if (channel != NULL) {
        disown(channel);
        unlist(false);
    }
}

static void finish(void)
{
    unlist(true);
    registered = false;
}

back_channel_t *back_channel_take(ompi_communicator_t *parent)
{
    if (!atomic_exchange(&registered, true)) {
        compat_at_finalize(finish);
    }
    regions_lock(&listing);
    back_channel_t *channel = listed;
    while (channel != NULL && channel->parent != parent) {
        channel = channel->next;
    }
    if (channel == NULL && (channel = malloc(sizeof *channel)) != NULL) {
        *channel = (back_channel_t){.next = listed, .parent = parent, .owners = 1};
        OBJ_RETAIN(parent);
        listed = channel;
    }
    if (channel != NULL) {
        channel->owners++;
    }
    regions_unlock(&listing);
    return channel;
}

int back_channel_open(back_channel_t *channel, ompi_communicator_t **comm)
{
    int error =
        channel->comm == NULL ? ompi_comm_dup(channel->parent, &channel->comm) : MPI_SUCCESS;
    *comm = channel->comm = error == MPI_SUCCESS ? channel->comm : NULL;
    return error;
}
