/* The plug-in's shared-memory files are private, and those of another build are not used. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/team.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Visits each segment that this process has mapped; one begins with a magic word and a version.
 * A mailbox has no such words, since ranks publish its version. */
static void each_segment(void (*visit)(const char *path, uint64_t *words))
{
    char line[1024];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps, "cannot read /proc/self/maps");
    while (fgets(line, sizeof line, maps)) {
        char *path = strstr(line, "/dev/shm/ompi-nccl.");
        if (!path)
            continue;
        path[strcspn(path, "\n")] = '\0';
        bool is_mailbox = strstr(path, ".mail") != NULL;
        visit(path, is_mailbox ? NULL : (uint64_t *)strtoul(line, NULL, 16));
        found += !is_mailbox;
    }
    fclose(maps);
    CHECK(found > 0, "no segment is mapped");
}

static void check_private(const char *path, uint64_t *words)
{
    struct stat status;
    CHECK(stat(path, &status) == 0, "cannot examine %s", path);
    CHECK(status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0,
          "%s has owner %d and mode %o", path, (int)status.st_uid, status.st_mode & ACCESSPERMS);
    CHECK(!words || (words[0] != 0 && words[1] != 0), "%s has no magic word or no version", path);
}

static void private_to_user(void)
{
    umask(0);
    team_t *halves = team_of_kind(TEAM_HALVES);
    each_segment(check_private);
    MPI_Barrier(world->reference);
    team_free(halves);
}

static void raise_version(const char *path, uint64_t *words)
{
    (void)path;
    if (words)
        words[1]++;
}

/* The odd ranks have met only each other when their segments come to look like a later build's. */
static void other_build(void)
{
    team_t *halves = team_of_kind(TEAM_HALVES);
    if (world_rank == 1)
        each_segment(raise_version);
    MPI_Barrier(world->reference);
    MPI_Comm fresh = world_copy();
    sum_once(fresh, MEMORY_DEVICE, AGREED_BYTES, "staged");
    MPI_Comm_free(&fresh);
    team_free(halves);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"private-to-user", private_to_user},
                                        {"other-build", other_build}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
