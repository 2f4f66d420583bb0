#include "ops/elementwise/check.h"

#include <inttypes.h>
#include <stdio.h>

#include "backends/script/sizes.h"
#include "ops/checked_copy.h"

typedef struct check_attrs {
    int64_t lowest, highest;
    char subject[48];
} check_attrs;

/* The comparisons are written so that NaN fails them. */
static int64_t first_outside(const lt_node *node, const lt_number *numbers, int64_t count) {
    const check_attrs *attrs = node->attrs;
    const double lowest = (double)attrs->lowest, highest = (double)attrs->highest;
    const bool whole = node->dtype == LT_I64;
    int64_t i = 0;
    while (i < count && (whole ? numbers[i].integer >= attrs->lowest && numbers[i].integer <= attrs->highest
                               : numbers[i].real >= lowest && numbers[i].real <= highest))
        i++;
    return i;
}

static lt_status check_run(const lt_call *call, lt_error *error) {
    const check_attrs *attrs = call->node->attrs;
    lt_number misfit;
    if (lt_checked_copy(call, first_outside, &misfit))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "%s %s is out of range: it must be from %" PRId64 " to %" PRId64,
                   attrs->subject, lt_number_text(call->node->dtype, misfit).text, attrs->lowest, attrs->highest);
}

static void check_describe(const lt_node *node, lt_describer *to) {
    const check_attrs *attrs = node->attrs;
    lt_describe_integer(to, "lowest", attrs->lowest);
    lt_describe_integer(to, "highest", attrs->highest);
}

const lt_replay lt_replay_range_check = {check_describe, lt_operand_bytes};

static const lt_op check_op = {
    .kind = LT_OP_RANGE_CHECK,
    .name = "range_check",
    .attrs_bytes = sizeof(check_attrs),
    LT_CHECKED_COPY_MEMBERS,
};

const lt_kernel lt_cpu_range_check = {.cost = lt_checked_copy_cost, .run = check_run};

lt_node *lt_range_check(lt_graph *graph, lt_node *x, int64_t lowest, int64_t highest, const char *subject) {
    if (x && x->dtype != LT_I64 && x->dtype != LT_F32 && x->dtype != LT_F64)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a range check takes int64, float32 or float64, not %s",
                             lt_dtype_text(x->dtype));
    check_attrs attrs = {.lowest = lowest, .highest = highest};
    (void)snprintf(attrs.subject, sizeof attrs.subject, "%s", subject);
    return lt_graph_add(graph, &check_op, &attrs, &x, 1);
}
