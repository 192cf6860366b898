/* Route choice from two ranks' ballots. */
#include "collectives/core/choice.h"
#include "tests/unit/unit.h"

static const settings_t defaults = {
    .probe_stride = 48, .probe_bytes = 1000, .nccl_min_bytes = 100, .scratch_min_bytes = 200};

static const reduction_t sum = {OPERATOR_sum, ELEMENT_f32};

static ballot_t ballot_for(uint32_t flags, uint64_t bytes)
{
    return (ballot_t){.flags = flags,
                      .longest = bytes,
                      .signature = range_of(signature_of(KIND_REDUCE, 3, sum)),
                      .bytes = range_of(bytes),
                      .settings = range_of(7)};
}

/* Ranks merge ballots in different orders, some more than once, and must still agree. */
static choice_t choose_together(ballot_t one, ballot_t other, int gpus, const settings_t *with)
{
    ballot_t here = one, there = {0};
    ballot_merge(&here, &other);
    ballot_merge(&there, &other);
    ballot_merge(&there, &one);
    ballot_merge(&there, &other);
    ck_assert_mem_eq(&here, &there, sizeof here);
    return choose(&here, gpus, with);
}

enum {
    DEVICE = BALLOT_DEVICE,
    HOST = BALLOT_HOST,
    POOL = BALLOT_DEVICE | BALLOT_UNEXPORTABLE,
    MOVED = BALLOT_DEVICE | BALLOT_MOVED
};

static const struct {
    uint32_t flags[2];
    uint64_t bytes;
    int gpus;
    force_t forced;
    reason_t objection; /* of the second rank */
    choice_t wanted;
} routes[] = {
    {{HOST, HOST}, 500, 1, .wanted = {.route = ROUTE_PASS}},
    {{HOST, HOST}, 500, 1, FORCE_NCCL, REASON_USER_OP, {.route = ROUTE_PASS}},
    {{DEVICE, DEVICE}, 1, 1, .wanted = {.route = ROUTE_SHARED}},
    {{DEVICE, 0}, 1, 1, .wanted = {.route = ROUTE_SHARED}},
    {{DEVICE, DEVICE}, 100, 2, .wanted = {.route = ROUTE_NCCL}},
    {{DEVICE, DEVICE}, 99, 2, .wanted = {.route = ROUTE_STAGED, .reason = REASON_SMALL}},
    {{DEVICE, DEVICE | BALLOT_SHUN_HOST}, 99, 2, .wanted = {.route = ROUTE_NCCL}},
    {{DEVICE, DEVICE | BALLOT_SHARES_GPU}, 99, 2, .wanted = {.route = ROUTE_NCCL}},
    {{DEVICE, POOL}, 199, 1, .wanted = {.route = ROUTE_STAGED, .reason = REASON_SMALL}},
    {{DEVICE, POOL}, 200, 1, .wanted = {.route = ROUTE_SHARED}},
    {{DEVICE, HOST}, 500, 1, .wanted = {.route = ROUTE_STAGED, .reason = REASON_HOST_MEMORY}},
    {{MOVED, HOST}, 500, 1, .wanted = {.route = ROUTE_STAGED, .reason = REASON_HOST_MEMORY}},
    {{MOVED, DEVICE}, 500, 1, .wanted = {.regroup = true}},
    {{MOVED, DEVICE}, 500, 2, .objection = REASON_NO_NCCL, {.regroup = true}},
    {{MOVED, DEVICE},
     500,
     1,
     .objection = REASON_USER_OP,
     {.route = ROUTE_STAGED, .reason = REASON_USER_OP}},
    {{DEVICE, DEVICE},
     500,
     2,
     .objection = REASON_NO_NCCL,
     {.route = ROUTE_STAGED, .reason = REASON_NO_NCCL}},
    {{DEVICE, DEVICE}, 1, 1, FORCE_NCCL, .wanted = {.route = ROUTE_NCCL}},
    {{DEVICE, POOL}, 1, 1, FORCE_SHARED, .wanted = {.route = ROUTE_SHARED}},
    {{DEVICE, DEVICE},
     500,
     2,
     FORCE_SHARED,
     .wanted = {.route = ROUTE_STAGED, .reason = REASON_FORCED}},
};

START_TEST(chooses_a_route)
{
    settings_t with = defaults;
    with.route = routes[_i].forced;
    ballot_t other = ballot_for(routes[_i].flags[1], routes[_i].bytes);
    other.reason = routes[_i].objection;
    choice_t choice = choose_together(ballot_for(routes[_i].flags[0], routes[_i].bytes), other,
                                      routes[_i].gpus, &with);
    ck_assert_int_eq(choice.fault, FAULT_NONE);
    ck_assert_int_eq(choice.regroup, routes[_i].wanted.regroup);
    ck_assert_int_eq(choice.route, routes[_i].wanted.route);
    ck_assert_int_eq(choice.reason, routes[_i].wanted.reason);
}
END_TEST

static const struct {
    kind_t kind;
    int root;
    reduction_t reduction;
    uint32_t flags;
    uint32_t bytes;
    fault_t wanted;
} faults[] = {
    {KIND_BCAST, 0, {OPERATOR_max, ELEMENT_u8}, 0, 1, FAULT_COLLECTIVE},
    {KIND_REDUCE, 70000, {OPERATOR_max, ELEMENT_f32}, 0, 1, FAULT_ROOT},
    {KIND_REDUCE, -1, {OPERATOR_sum, ELEMENT_f32}, 0, 500, FAULT_ROOT},
    {KIND_REDUCE, 3, {OPERATOR_max, ELEMENT_f32}, 0, 1, FAULT_OP},
    {KIND_REDUCE, 3, {OPERATOR_sum, ELEMENT_u32}, 0, 500, FAULT_OP},
    {KIND_REDUCE, 3, {OPERATOR_sum, ELEMENT_f32}, 0, 0, FAULT_SIZE},
    {KIND_REDUCE, 3, {OPERATOR_sum, ELEMENT_f32}, BALLOT_SIZES_DIFFER, 500, FAULT_SIZE},
    {KIND_REDUCE, 3, {OPERATOR_sum, ELEMENT_f32}, BALLOT_OUT_OF_RANGE, 500, FAULT_RANGE},
};

START_TEST(names_the_most_telling_difference)
{
    ballot_t other = ballot_for(DEVICE | faults[_i].flags, faults[_i].bytes);
    uint64_t signature = signature_of(faults[_i].kind, faults[_i].root, faults[_i].reduction);
    ck_assert_int_eq(signature_kind(signature), faults[_i].kind);
    ck_assert_int_eq(signature_root(signature), faults[_i].root);
    other.signature = range_of(signature);
    choice_t choice = choose_together(ballot_for(DEVICE, 500), other, 1, &defaults);
    ck_assert_int_eq(choice.fault, faults[_i].wanted);
}
END_TEST

START_TEST(stages_if_settings_differ)
{
    ballot_t other = ballot_for(DEVICE, 500);
    other.settings = range_of(8);
    choice_t choice = choose_together(ballot_for(DEVICE, 500), other, 1, &defaults);
    ck_assert(choice.route == ROUTE_STAGED && choice.reason == REASON_SETTINGS_DIFFER);
}
END_TEST

START_TEST(strict_mode_never_stages_for_speed)
{
    settings_t with = defaults;
    with.strict = true;
    choice_t choice = choose_together(ballot_for(POOL, 1), ballot_for(DEVICE, 1), 2, &with);
    ck_assert_int_eq(choice.route, ROUTE_NCCL);
    ck_assert(is_probe(3, 1, &with));
}
END_TEST

START_TEST(probes_ever_more_rarely_and_on_large_calls)
{
    static const uint64_t probes[] = {1, 2, 4, 8, 16, 32, 48, 96, 144, 0};
    for (uint64_t call = 1, next = 0; call < 150; call++) {
        bool wanted = call == probes[next];
        next += wanted;
        ck_assert_msg(is_probe(call, 999, &defaults) == wanted, "call %d", (int)call);
        ck_assert(is_probe(call, 1000, &defaults));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    ADD_FOR_EACH(tests, chooses_a_route, routes);
    ADD_FOR_EACH(tests, names_the_most_telling_difference, faults);
    tcase_add_test(tests, stages_if_settings_differ);
    tcase_add_test(tests, strict_mode_never_stages_for_speed);
    tcase_add_test(tests, probes_ever_more_rarely_and_on_large_calls);
}
