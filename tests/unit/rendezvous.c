#include "component/rendezvous.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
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

static const char *const words[RANKS] = {"0-3,8", "", "two words"};

/* Returns its argument if this rank heard all. */
static void *take_part(void *argument)
{
    const onc_rendezvous_t *rendezvous = argument;
    ck_assert(onc_rendezvous_answer(rendezvous, words[rendezvous->rank]));
    char **answers = onc_rendezvous_collect(rendezvous);
    if (answers == NULL) {
        return NULL;
    }
    for (int rank = 0; rank < RANKS; rank++) {
        ck_assert_str_eq(answers[rank], words[rank]);
    }
    onc_rendezvous_free(rendezvous, answers);
    return argument;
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

START_TEST(does_not_wait_after_a_cancellation)
{
    ck_assert(onc_rendezvous_cancel(&ranks[1]));
    ck_assert_ptr_null(take_part(&ranks[0]));
}
END_TEST

START_TEST(fails_for_latecomers_too_once_a_rank_gave_up)
{
    ranks[0].timeout_ms = 1;
    ck_assert_ptr_null(take_part(&ranks[0]));
    ck_assert(onc_rendezvous_answer(&ranks[1], words[1]));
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
    ck_assert(!onc_rendezvous_answer(&ranks[1], ""));
    ck_assert_ptr_null(onc_rendezvous_collect(&ranks[1]));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, create_file, remove_file);
    tcase_add_test(tests, waits_for_late_ranks);
    tcase_add_test(tests, does_not_wait_after_a_cancellation);
    tcase_add_test(tests, fails_for_latecomers_too_once_a_rank_gave_up);
    tcase_add_loop_test(tests, is_unanimous_when_a_rank_gives_up_at_the_last_moment, 0, 40);
    tcase_add_test(tests, fails_without_a_folder);
}
