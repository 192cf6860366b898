/* Agreement through shared memory. One process plays all ranks, in an order that the test picks. */
#include "collectives/agree/shm_agreement.h"
#include "runtime/runtime.h"
#include "tests/unit/singleton.h"
#include "tests/unit/unit.h"

enum {
    RANKS = 3
};

static shm_agreement_t ranks[RANKS];

static void attach_all(void)
{
    segment_name_t name;
    int units[RANKS];
    start_mpi_alone();
    onc_runtime_start(&(onc_limits_t){0});
    for (int rank = 0; rank < RANKS; rank++) {
        units[rank] = shm_agreement_allocate(&ranks[rank], RANKS);
        ck_assert_int_ge(units[rank], 0);
    }
    onc_segment_name(&name);
    for (int rank = 0; rank < RANKS; rank++) {
        for (int other = 0; other < RANKS; other++) {
            ck_assert(shm_agreement_attach(&ranks[rank], other, &name, units[other]));
        }
    }
}

static void close_all(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        shm_agreement_close(&ranks[rank]);
    }
    onc_runtime_stop();
    MPI_Finalize();
}

static void post(int rank, uint64_t longest)
{
    shm_agreement_post(&ranks[rank], &(proposal_t){.flags = PROPOSAL_DEVICE, .longest = longest});
}

START_TEST(ends_only_when_all_have_posted)
{
    post(2, 30);
    post(0, 10);
    ck_assert(!shm_agreement_test(&ranks[0]) && !shm_agreement_test(&ranks[2]));
    ck_assert(!shm_agreement_has_posted(&ranks[0], 1));
    post(1, 20);
    for (int rank = 0; rank < RANKS; rank++) {
        ck_assert(shm_agreement_test(&ranks[rank]));
        ck_assert_uint_eq(ranks[rank].merged.longest, 30);
    }
}
END_TEST

START_TEST(a_slow_reader_is_not_confused_by_the_next_round)
{
    for (int rank = 0; rank < RANKS; rank++) {
        post(rank, 1);
    }
    ck_assert(shm_agreement_test(&ranks[0]));
    post(0, 99);
    ck_assert(!shm_agreement_test(&ranks[0]));
    ck_assert(shm_agreement_test(&ranks[1]));
    ck_assert_uint_eq(ranks[1].merged.longest, 1);
}
END_TEST

START_TEST(a_rank_that_skips_counts_as_host_however_far_ahead_it_is)
{
    for (int round = 0; round < 5; round++) {
        shm_agreement_skip(&ranks[0]);
    }
    for (int round = 0; round < 5; round++) {
        post(1, 1);
        post(2, 1);
        ck_assert(shm_agreement_test(&ranks[1]) && shm_agreement_test(&ranks[2]));
        ck_assert_uint_eq(ranks[1].merged.flags, PROPOSAL_DEVICE | PROPOSAL_HOST);
    }
}
END_TEST

START_TEST(a_post_survives_a_later_skip_and_post)
{
    for (int rank = 0; rank < RANKS; rank++) {
        post(rank, 1);
    }
    ck_assert(shm_agreement_test(&ranks[0]));
    shm_agreement_skip(&ranks[0]);
    post(0, 99);
    ck_assert(shm_agreement_test(&ranks[1]));
    ck_assert(ranks[1].merged.flags == PROPOSAL_DEVICE && ranks[1].merged.longest == 1);
}
END_TEST

START_TEST(a_verdict_holds_for_its_round_alone)
{
    proposal_t verdict;
    post(0, 1);
    post(1, 1);
    ck_assert(!shm_agreement_take_verdict(&ranks[1], &verdict));
    shm_agreement_give_verdict(&ranks[0], &(proposal_t){.longest = 7});
    ck_assert(shm_agreement_take_verdict(&ranks[1], &verdict) && verdict.longest == 7);
    post(1, 2);
    ck_assert(!shm_agreement_take_verdict(&ranks[1], &verdict));
}
END_TEST

START_TEST(a_retracted_proposal_does_not_count)
{
    post(0, 1);
    post(1, 1);
    shm_agreement_retract(&ranks[0]);
    post(2, 1);
    ck_assert(!shm_agreement_test(&ranks[2]));
}
END_TEST

START_TEST(a_mailbox_is_reused_only_when_all_have_left)
{
    shm_agreement_t early = {0}, late = {0};
    int unit = ranks[0].unit;
    shm_agreement_close(&ranks[0]);
    ck_assert_int_ne(shm_agreement_allocate(&early, 1), unit);
    shm_agreement_close(&ranks[1]);
    shm_agreement_close(&ranks[2]);
    ck_assert_int_eq(shm_agreement_allocate(&late, 1), unit);
    shm_agreement_close(&early);
    shm_agreement_close(&late);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, attach_all, close_all);
    tcase_add_test(tests, ends_only_when_all_have_posted);
    tcase_add_test(tests, a_slow_reader_is_not_confused_by_the_next_round);
    tcase_add_test(tests, a_rank_that_skips_counts_as_host_however_far_ahead_it_is);
    tcase_add_test(tests, a_post_survives_a_later_skip_and_post);
    tcase_add_test(tests, a_verdict_holds_for_its_round_alone);
    tcase_add_test(tests, a_retracted_proposal_does_not_count);
    tcase_add_test(tests, a_mailbox_is_reused_only_when_all_have_left);
}
