/* Route choice from two ranks' proposals. */
#include "collectives/engine/selection.h"
#include "tests/unit/unit.h"

static const settings_t defaults = {.nccl_min_bytes = 100, .scratch_min_bytes = 200};

static const reduction_t sum = {.op = OPERATOR_sum, .element = ELEMENT_f32};

static proposal_t proposal_for(uint32_t flags, uint64_t bytes)
{
    return (proposal_t){.flags = flags,
                        .longest = bytes,
                        .signature = range_of(signature_of(KIND_REDUCE, 3, sum)),
                        .bytes = range_of(bytes)};
}

typedef struct {
    fault_t fault;
    bool wire_up;
    route_t route;
    reason_t reason;
} choice_t;

static choice_t choose(const proposal_t *all, int gpus, const settings_t *with)
{
    const route_ops_t *route = select_route(&(channel_t){.team.groups = gpus}, with, NULL);
    decision_t decision = select_action(all, route, with);
    route_t on_host = decision.reason != REASON_NONE ? ROUTE_STAGED : ROUTE_PASS;
    return (choice_t){decision.fault, decision.action == ACTION_WIRE_UP,
                      decision.action == ACTION_GPU ? route->id : on_host, decision.reason};
}

/* Ranks merge proposals in different orders, some more than once, and must still agree. */
static choice_t choose_together(proposal_t one, proposal_t other, int gpus, const settings_t *with)
{
    proposal_t here = one, there = {0};
    proposal_merge(&here, &other);
    proposal_merge(&there, &other);
    proposal_merge(&there, &one);
    proposal_merge(&there, &other);
    ck_assert_mem_eq(&here, &there, sizeof here);
    return choose(&here, gpus, with);
}

enum {
    DEVICE = PROPOSAL_DEVICE,
    HOST = PROPOSAL_HOST,
    POOL = PROPOSAL_DEVICE | PROPOSAL_UNEXPORTABLE,
    MOVED = PROPOSAL_DEVICE | PROPOSAL_MOVED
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
    {{DEVICE, DEVICE | PROPOSAL_AVOID_HOST}, 99, 2, .wanted = {.route = ROUTE_NCCL}},
    {{DEVICE, DEVICE | PROPOSAL_SHARES_GPU}, 99, 2, .wanted = {.route = ROUTE_NCCL}},
    {{DEVICE, POOL}, 199, 1, .wanted = {.route = ROUTE_STAGED, .reason = REASON_SMALL}},
    {{DEVICE, POOL}, 200, 1, .wanted = {.route = ROUTE_SHARED}},
    {{DEVICE, HOST}, 500, 1, .wanted = {.route = ROUTE_STAGED, .reason = REASON_HOST_MEMORY}},
    {{MOVED, HOST}, 500, 1, .wanted = {.route = ROUTE_STAGED, .reason = REASON_HOST_MEMORY}},
    {{MOVED, DEVICE}, 500, 1, .wanted = {.wire_up = true}},
    {{MOVED, DEVICE}, 500, 2, .objection = REASON_NO_NCCL, {.wire_up = true}},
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
    {{DEVICE, HOST},
     500,
     1,
     .objection = REASON_SETTINGS_DIFFER,
     {.route = ROUTE_STAGED, .reason = REASON_SETTINGS_DIFFER}},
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
    proposal_t other = proposal_for(routes[_i].flags[1], routes[_i].bytes);
    other.reason = routes[_i].objection;
    choice_t choice = choose_together(proposal_for(routes[_i].flags[0], routes[_i].bytes), other,
                                      routes[_i].gpus, &with);
    ck_assert_int_eq(choice.fault, FAULT_NONE);
    ck_assert_int_eq(choice.wire_up, routes[_i].wanted.wire_up);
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
    {KIND_BCAST, 0, {.op = OPERATOR_max, .element = ELEMENT_u8}, 0, 1, FAULT_COLLECTIVE},
    {KIND_REDUCE, 70000, {.op = OPERATOR_max, .element = ELEMENT_f32}, 0, 1, FAULT_ROOT},
    {KIND_REDUCE, -1, {.op = OPERATOR_sum, .element = ELEMENT_f32}, 0, 500, FAULT_ROOT},
    {KIND_REDUCE, 3, {.op = OPERATOR_max, .element = ELEMENT_f32}, 0, 1, FAULT_OP},
    {KIND_REDUCE, 3, {.op = OPERATOR_sum, .element = ELEMENT_u32}, 0, 500, FAULT_OP},
    {KIND_REDUCE, 3, {.op = OPERATOR_sum, .element = ELEMENT_f32}, 0, 0, FAULT_SIZE},
    {KIND_REDUCE,
     3,
     {.op = OPERATOR_sum, .element = ELEMENT_f32},
     PROPOSAL_SIZES_DIFFER,
     500,
     FAULT_SIZE},
    {KIND_REDUCE,
     3,
     {.op = OPERATOR_sum, .element = ELEMENT_f32},
     PROPOSAL_OUT_OF_RANGE,
     500,
     FAULT_RANGE},
};

START_TEST(names_the_most_telling_difference)
{
    proposal_t other = proposal_for(DEVICE | faults[_i].flags, faults[_i].bytes);
    uint64_t signature = signature_of(faults[_i].kind, faults[_i].root, faults[_i].reduction);
    ck_assert_int_eq(signature_kind(signature), faults[_i].kind);
    ck_assert_int_eq(signature_root(signature), faults[_i].root);
    other.signature = range_of(signature);
    choice_t choice = choose_together(proposal_for(DEVICE, 500), other, 1, &defaults);
    ck_assert_int_eq(choice.fault, faults[_i].wanted);
}
END_TEST

START_TEST(a_host_rank_outweighs_any_fault)
{
    choice_t choice = choose_together(proposal_for(DEVICE | PROPOSAL_SIZES_DIFFER, 500),
                                      (proposal_t){.flags = HOST}, 1, &defaults);
    ck_assert(choice.fault == FAULT_NONE && choice.reason == REASON_HOST_MEMORY);
}
END_TEST

START_TEST(strict_mode_never_stages_for_speed)
{
    settings_t with = defaults;
    with.strict = true;
    choice_t choice = choose_together(proposal_for(POOL, 1), proposal_for(DEVICE, 1), 2, &with);
    ck_assert_int_eq(choice.route, ROUTE_NCCL);
}
END_TEST

void add_tests(TCase *tests)
{
    ADD_FOR_EACH(tests, chooses_a_route, routes);
    ADD_FOR_EACH(tests, names_the_most_telling_difference, faults);
    tcase_add_test(tests, a_host_rank_outweighs_any_fault);
    tcase_add_test(tests, strict_mode_never_stages_for_speed);
}
