#include "messages/neighbours.h"

#include "compat/modex.h"
#include "runtime/ipc/reaper.h"

#include "ompi/proc/proc.h"

enum {
    FIRST_SLOTS = 64
};

static compat_modex_t modex = {.key = MESSAGES_PROTOCOL, .bytes = sizeof(mailbox_name_t)};
static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_NEIGHBOURS);

static bool is_wanted;
static rank_mailbox_t *own;
static mailbox_name_t own_name;
static segment_t *_Atomic own_segment;
static neighbour_t *active;

/* By rank in the job: NULL until it is known, and one of these two if it is no neighbour. */
static neighbour_t *_Atomic *known;
static neighbour_t on_other_node, without_mailbox;
static neighbour_t *all; /* by index */

void neighbours_announce(void)
{
    is_wanted = true;
    own = mailbox_create(&own_name);
    if (own == NULL) {
        return;
    }
    known = calloc((size_t)ompi_proc_world_size(), sizeof *known);
    all = calloc(own_name.ranks, sizeof *all);
    if (known == NULL || all == NULL) {
        neighbours_stop();
        return;
    }
    for (uint32_t i = 0; i < own_name.ranks; i++) {
        all[i].is_self = i == own_name.index;
        all[i].inbox = &own->inboxes[i];
        all[i].in = mailbox_tray(own, &own_name, i);
    }
    compat_modex_publish(&modex, &own_name);
}

bool neighbours_exist(void)
{
    return own != NULL;
}

bool neighbours_are_all(void)
{
    return own != NULL && (int)own_name.ranks == ompi_proc_world_size();
}

static bool is_on_node(opal_process_name_t name)
{
    const opal_proc_t *process = ompi_proc_lookup(name);
    return process != NULL && OPAL_PROC_ON_LOCAL_NODE(process->proc_flags);
}

/* Two ranks come to the same answer about each other. */
static neighbour_t *get_to_know(opal_process_name_t process)
{
    bool is_self = process.vpid == OPAL_PROC_MY_NAME.vpid;
    if (!is_self && !is_on_node(process)) {
        return &on_other_node;
    }
    const mailbox_name_t *name = is_self ? &own_name : compat_modex_look_up(&modex, process);
    if (name == NULL || name->domain != own_name.domain || name->ranks != own_name.ranks) {
        return &without_mailbox;
    }
    neighbour_t *neighbour = &all[name->index];
    ONC_LOCKED(&lock);
    if (neighbour->name.ranks == 0) {
        neighbour->name = *name;
    }
    return neighbour;
}

static neighbour_t *find(opal_process_name_t process)
{
    neighbour_t *neighbour = known[process.vpid];
    if (neighbour == NULL) {
        neighbour = get_to_know(process);
        known[process.vpid] = neighbour;
    }
    return neighbour;
}

static neighbour_t *look_up(const ompi_communicator_t *comm, int rank)
{
    if (own == NULL || (unsigned)rank >= (unsigned)comm->c_remote_group->grp_proc_count) {
        return &on_other_node;
    }
    opal_process_name_t process = ompi_group_get_proc_name(comm->c_remote_group, rank);
    return process.jobid == OPAL_PROC_MY_NAME.jobid ? find(process) : &on_other_node;
}

neighbour_t *neighbour_of(const ompi_communicator_t *comm, int rank)
{
    neighbour_t *neighbour = look_up(comm, rank);
    return neighbour->inbox != NULL ? neighbour : NULL;
}

bool neighbours_are_near(envelope_t envelope)
{
    return envelope.peer == MPI_ANY_SOURCE
               ? (int)opal_process_info.num_local_peers + 1 >= ompi_proc_world_size()
               : is_on_node(ompi_group_get_proc_name(envelope.comm->c_remote_group, envelope.peer));
}

send_reason_t neighbour_is_missing(envelope_t envelope)
{
    if (own != NULL) {
        return look_up(envelope.comm, envelope.peer) == &without_mailbox ? REASON_NO_PLUGIN
                                                                         : REASON_NONE;
    }
    return is_wanted && neighbours_are_near(envelope) ? REASON_NO_SHARED_MEMORY : REASON_NONE;
}

bool neighbours_greet(void)
{
    if (own_segment != NULL) {
        return true;
    }
    guard_share();
    ONC_LOCKED(&lock);
    if (own_segment == NULL && onc_segment_own() != NULL && onc_reaper_start()) {
        onc_segment_name(&own->segment);
        own->uses_gpu = true;
        own_segment = onc_segment_own()->segment;
    }
    return own_segment != NULL;
}

segment_t *neighbours_own_segment(void)
{
    return own_segment;
}

static void compare_gpu(const neighbour_t *neighbour)
{
    rank_mailbox_t *mailbox = mailbox_attach(&neighbour->name);
    if (mailbox == NULL) {
        return;
    }
    if (mailbox->lacks_mps && memcmp(&mailbox->gpu, &own->gpu, sizeof own->gpu) == 0) {
        mailbox->takes_turns = true;
        own->takes_turns = true;
    }
    mailbox_detach(mailbox, &neighbour->name);
}

/* Each names its GPU before it looks, so the later of two sees the earlier. */
static void compare_gpus(const onc_gpu_t *gpu)
{
    own->gpu = gpu->uuid;
    own->lacks_mps = true;
    opal_process_name_t process = OPAL_PROC_MY_NAME;
    for (process.vpid = 0; (int)process.vpid < ompi_proc_world_size(); process.vpid++) {
        if (process.vpid != OPAL_PROC_MY_NAME.vpid && is_on_node(process) &&
            find(process)->inbox != NULL) {
            compare_gpu(find(process));
        }
    }
}

void neighbours_tell_of_device_messages(const onc_gpu_t *gpu)
{
    if (own == NULL) {
        return;
    }
    own->has_had_device_message = true;
    if (!gpu->under_mps) {
        compare_gpus(gpu);
    }
}

bool neighbours_take_turns(void)
{
    return own != NULL && own->takes_turns;
}

static void attach(neighbour_t *neighbour)
{
    rank_mailbox_t *mailbox = neighbour->is_self ? own : mailbox_attach(&neighbour->name);
    neighbour->slots = calloc(SLOTS, sizeof *neighbour->slots);
    neighbour->is_unreachable = mailbox == NULL || neighbour->slots == NULL ||
                                !mailbox_reserve(&neighbour->name, own_name.index, FIRST_SLOTS);
    if (neighbour->is_unreachable) {
        if (mailbox != NULL && mailbox != own) {
            mailbox_detach(mailbox, &neighbour->name);
        }
        return;
    }
    neighbour->outbox = &mailbox->inboxes[own_name.index];
    neighbour->out = mailbox_tray(mailbox, &neighbour->name, own_name.index);
    neighbour->reserved_slots = FIRST_SLOTS;
    neighbour->outbox->sender = own->segment;
    neighbour->outbox->is_open = true;
    neighbour->mailbox = mailbox;
    neighbour_activate(neighbour);
}

bool neighbour_open(neighbour_t *neighbour)
{
    if (neighbour->mailbox == NULL) {
        GUARDED;
        if (neighbour->mailbox == NULL && !neighbour->is_unreachable) {
            attach(neighbour);
        }
    }
    return neighbour->mailbox != NULL;
}

peer_t *neighbour_segment(neighbour_t *neighbour)
{
    const rank_mailbox_t *mailbox = neighbour->mailbox;
    if (neighbour->peer == NULL && neighbour->inbox->is_open) {
        neighbour->peer = onc_segment_attach(&neighbour->inbox->sender);
    } else if (neighbour->peer == NULL && mailbox != NULL && mailbox->uses_gpu) {
        neighbour->peer = onc_segment_attach(&mailbox->segment);
    }
    return neighbour->peer;
}

unsigned empty_count_of(envelope_t envelope)
{
    const unsigned half = EMPTY_COUNTS / 2;
    unsigned hash = (unsigned)envelope.tag + (unsigned)compat_comm_id(envelope.comm).sub;
    return hash % half + (envelope.tag < 0 ? half : 0);
}

/* Without threads, this saves each host message a locked instruction. */
static void count_one(_Atomic uint32_t *count)
{
    if (opal_using_threads()) {
        ++*count;
    } else {
        atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                              memory_order_release);
    }
}

static void count_in(_Atomic uint32_t *counts, envelope_t envelope, bool is_empty)
{
    if (is_empty) {
        count_one(&counts[empty_count_of(envelope)]);
    }
    if (envelope.tag >= 0) {
        count_one(&counts[ORDINARY_COUNT]);
    }
}

void neighbour_count_sent(neighbour_t *neighbour, envelope_t envelope, bool is_empty)
{
    if (neighbour != NULL) {
        count_in(neighbour->sent, envelope, is_empty);
    }
}

void neighbour_count_received(neighbour_t *neighbour, envelope_t envelope, bool is_empty)
{
    count_in(neighbour->inbox->received, envelope, is_empty);
}

/* Its count is read first, or a later message that it has got could stand in for an earlier. */
bool neighbour_has_received(neighbour_t *neighbour, unsigned count)
{
    if (neighbour->received[count] != neighbour->sent[count]) {
        neighbour->received[count] = neighbour->outbox->received[count];
    }
    return neighbour->received[count] == neighbour->sent[count];
}

void neighbours_count_posted(int change)
{
    if (own == NULL) { /* the PML may end a forgotten receive as MPI ends */
        return;
    }
    uint32_t count = atomic_load_explicit(&own->posted_receives, memory_order_relaxed);
    atomic_store_explicit(&own->posted_receives, count + (uint32_t)change, memory_order_relaxed);
}

void neighbour_activate(neighbour_t *neighbour)
{
    if (!neighbour->is_active) {
        neighbour->is_active = true;
        neighbour->next_active = active;
        active = neighbour;
    }
}

void neighbours_activate_senders(void)
{
    for (uint32_t i = 0; i < own_name.ranks; i++) {
        if (all[i].inbox->is_open) {
            neighbour_activate(&all[i]);
        }
    }
}

neighbour_t *neighbours_active(void)
{
    return active;
}

bool neighbour_has_slot(neighbour_t *neighbour)
{
    unsigned more = 2 * neighbour->reserved_slots;
    if (neighbour->first_free == 0 && neighbour->used_slots == neighbour->reserved_slots &&
        more <= SLOTS && mailbox_reserve(&neighbour->name, own_name.index, more)) {
        neighbour->reserved_slots = more;
    }
    return neighbour->first_free != 0 || neighbour->used_slots < neighbour->reserved_slots;
}

unsigned neighbour_take_slot(neighbour_t *neighbour)
{
    if (neighbour->first_free == 0) {
        return neighbour->used_slots++;
    }
    unsigned slot = neighbour->first_free - 1;
    neighbour->first_free = neighbour->slots[slot].next_free;
    return slot;
}

void neighbour_release_slot(neighbour_t *neighbour, unsigned slot)
{
    if (--neighbour->slots[slot].holders == 0) {
        neighbour->slots[slot].next_free = (uint16_t)neighbour->first_free;
        neighbour->first_free = slot + 1;
    }
}

void neighbours_stop(void)
{
    for (uint32_t i = 0; all != NULL && i < own_name.ranks; i++) {
        if (all[i].mailbox != NULL && !all[i].is_self) {
            mailbox_detach(all[i].mailbox, &all[i].name);
        }
        free(all[i].slots);
    }
    if (own != NULL) {
        mailbox_remove(&own_name);
        mailbox_detach(own, &own_name);
    }
    compat_modex_forget(&modex);
    free((void *)known);
    free(all);
    known = NULL;
    all = active = NULL;
    own = NULL;
    own_segment = NULL;
    is_wanted = false;
}
