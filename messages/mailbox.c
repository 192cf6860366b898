#include "messages/mailbox.h"

#include "opal/util/proc.h"
#include COMPAT_PMIX_HEADER

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char text[sizeof "/dev/shm/ompi-nccl.0123456789abcdef.mail"];
} mailbox_path_t;

static mailbox_path_t path_of(const mailbox_name_t *name)
{
    mailbox_path_t path;
    (void)snprintf(path.text, sizeof path.text, "/dev/shm/ompi-nccl.%016" PRIx64 ".mail",
                   name->process);
    return path;
}

/* With the number of ranks as the sender, the size of the file. */
static size_t offset_of_tray(const mailbox_name_t *name, unsigned sender)
{
    return sizeof(rank_mailbox_t) + name->ranks * sizeof(mail_inbox_t) +
           (size_t)sender * sizeof(tray_t);
}

/* A rank that is alone on its node needs no file. */
static bool has_file(const mailbox_name_t *name)
{
    return name->ranks > 1;
}

static rank_mailbox_t *map(const mailbox_name_t *name, int file)
{
    void *memory = mmap(NULL, offset_of_tray(name, name->ranks), PROT_READ | PROT_WRITE,
                        has_file(name) ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
    return memory != MAP_FAILED ? memory : NULL;
}

static bool reserve(int file, size_t offset, size_t bytes)
{
    int error = EINTR;
    while (error == EINTR) {
        error = posix_fallocate(file, (off_t)offset, (off_t)bytes);
    }
    return error == 0;
}

/* The launcher removes the file even if this process is killed. */
static rank_mailbox_t *create_file(const mailbox_name_t *name)
{
    mailbox_path_t path = path_of(name);
    COMPAT_REMOVE_AT_JOB_END(path.text);
    int file = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) {
        return NULL;
    }
    bool has_room = ftruncate(file, (off_t)offset_of_tray(name, name->ranks)) == 0 &&
                    reserve(file, 0, offset_of_tray(name, 0));
    rank_mailbox_t *mailbox = has_room ? map(name, file) : NULL;
    close(file);
    if (mailbox == NULL) {
        unlink(path.text);
    }
    return mailbox;
}

rank_mailbox_t *mailbox_create(mailbox_name_t *name)
{
    /* Open MPI wrongly reports one local peer for a process that was started without mpirun. */
    bool is_alone = ompi_proc_world_size() == 1;
    *name = (mailbox_name_t){onc_segment_process(), onc_segment_domain(),
                             is_alone ? 0 : (uint32_t)opal_process_info.my_local_rank,
                             is_alone ? 1 : (uint32_t)opal_process_info.num_local_peers + 1};
    if (name->index >= name->ranks) {
        return NULL;
    }
    return has_file(name) ? create_file(name) : map(name, -1);
}

void mailbox_remove(const mailbox_name_t *name)
{
    if (has_file(name)) {
        unlink(path_of(name).text);
    }
}

rank_mailbox_t *mailbox_attach(const mailbox_name_t *name)
{
    int file = open(path_of(name).text, O_RDWR | O_CLOEXEC);
    if (file < 0) {
        return NULL;
    }
    rank_mailbox_t *mailbox = map(name, file);
    close(file);
    return mailbox;
}

void mailbox_detach(rank_mailbox_t *mailbox, const mailbox_name_t *name)
{
    munmap(mailbox, offset_of_tray(name, name->ranks));
}

tray_t *mailbox_tray(rank_mailbox_t *mailbox, const mailbox_name_t *name, unsigned sender)
{
    return (tray_t *)((char *)mailbox + offset_of_tray(name, sender));
}

bool mailbox_reserve(const mailbox_name_t *name, unsigned sender, unsigned slots)
{
    if (!has_file(name)) {
        return true;
    }
    int file = open(path_of(name).text, O_RDWR | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    bool has_room = reserve(file, offset_of_tray(name, sender),
                            offsetof(tray_t, slots) + slots * sizeof(message_descriptor_t));
    close(file);
    return has_room;
}
