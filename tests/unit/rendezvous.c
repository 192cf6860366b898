#include "component/rendezvous.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RANKS = 3,
    FOR_EVER = 1000000 /* beyond the test's own time limit */
};

static onc_rendezvous_t ranks[RANKS];

static void create_file(void)
{
    char path[] = "rendezvous.XXXXXX";
    close(mkstemp(path));
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank] = (onc_rendezvous_t){.rank = rank, .ranks = RANKS, .timeout_ms = FOR_EVER};
        sprintf(ranks[rank].path, "%s", path);
    }
}

static void remove_file(void)
{
    unlink(ranks[0].path);
}

static const char *bindings[RANKS] = {"0-3,8", "1000-1100", "5"};

/* Returns its argument if this rank heard all. */
static void *take_part(void *argument)
{
    const onc_rendezvous_t *rendezvous = argument;
    hwloc_cpuset_t cpusets[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        cpusets[rank] = hwloc_bitmap_alloc();
    }
    hwloc_bitmap_list_sscanf(cpusets[rendezvous->rank], bindings[rendezvous->rank]);
    bool heard = onc_exchange_cpusets(rendezvous, cpusets);
    for (int rank = 0; rank < RANKS; rank++) {
        char text[32];
        hwloc_bitmap_list_snprintf(text, sizeof text, cpusets[rank]);
        ck_assert(!heard || strcmp(text, bindings[rank]) == 0);
        hwloc_bitmap_free(cpusets[rank]);
    }
    return heard ? argument : NULL;
}

static int ranks_that_hear_all(int stagger_us)
{
    pthread_t threads[RANKS];
    for (int rank = RANKS - 1; rank >= 0; rank--) {
        pthread_create(&threads[rank], NULL, take_part, &ranks[rank]);
        usleep(stagger_us);
    }
    int count = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        void *heard;
        pthread_join(threads[rank], &heard);
        count += heard != NULL;
    }
    return count;
}

START_TEST(waits_for_late_ranks)
{
    ck_assert_int_eq(ranks_that_hear_all(5000), RANKS);
}
END_TEST

START_TEST(hears_a_rank_that_takes_no_gpu_and_does_not_wait)
{
    bindings[RANKS - 1] = "";
    ck_assert_int_eq(ranks_that_hear_all(5000), RANKS - 1);
}
END_TEST

START_TEST(fails_for_latecomers_too_once_a_rank_gave_up)
{
    ranks[0].timeout_ms = 1;
    ck_assert_ptr_null(take_part(&ranks[0]));
    ck_assert_ptr_null(take_part(&ranks[1]));
    ck_assert_ptr_null(take_part(&ranks[2]));
}
END_TEST

START_TEST(is_unanimous_when_a_rank_gives_up_at_the_last_moment)
{
    ranks[RANKS - 1].timeout_ms = 1;
    int count = ranks_that_hear_all(_i * 20);
    ck_assert_msg(count == 0 || count == RANKS, "%d ranks heard all", count);
}
END_TEST

START_TEST(fails_without_a_folder)
{
    sprintf(ranks[1].path, "no-such-folder/rendezvous");
    ck_assert_ptr_null(take_part(&ranks[1]));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, create_file, remove_file);
    tcase_add_test(tests, waits_for_late_ranks);
    tcase_add_test(tests, hears_a_rank_that_takes_no_gpu_and_does_not_wait);
    tcase_add_test(tests, fails_for_latecomers_too_once_a_rank_gave_up);
    tcase_add_loop_test(tests, is_unanimous_when_a_rank_gives_up_at_the_last_moment, 0, 40);
    tcase_add_test(tests, fails_without_a_folder);
}
