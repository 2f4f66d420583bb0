#include "formats/onnx/lowering/values.h"

#include <inttypes.h>

#include "backends/cpu/evaluate.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"
#include "passes/lowering/readback.h"

/* The memory that evaluating a constant may take. A count that needs more is left to a phase, under the budget. */
#define VALUE_BYTES (16 * LT_MIB)
#define COUNT_BYTES (256 * LT_KIB)

/* Defers the node until a phase has computed `x`. Returns false if the worst case has to be assumed instead. */
static bool wait_for(lt_operation *op, lt_node *x) {
    bool waits = lt_request_readback(op->lowering, x);
    op->deferred |= waits;
    return waits;
}

/* The values of `x`. If they are NULL although the node has not stopped, the caller has to assume the worst case. */
static const void *ask(lt_operation *op, lt_node *x) {
    lt_lowering *lowering = op->lowering;
    int64_t elements = lt_shape_elements(&x->shape);
    if (!lt_lowering_ok(lowering))
        return NULL;
    if (elements == 0)
        return lt_operation_array(op, 0, 1);
    if (elements > LT_MAX_ASKED_ELEMENTS)
        return lt_refuse(op, "an input that sets sizes or options has %" PRId64 " elements, and the limit is %d",
                         elements, LT_MAX_ASKED_ELEMENTS);
    if (lt_known_values(lowering, x))
        return lt_known_values(lowering, x);
    if (!x->varies)
        lt_learn_constant(lowering, x, VALUE_BYTES, &lowering->graph.error);
    else if (x->id < op->first_id || op->progress->frames)
        wait_for(op, x);
    else /* the next attempt would build `x` anew, and never find its readback */
        lt_refuse(op, "it needs a value that depends on the data");
    return lt_known_values(lowering, x);
}

const void *lt_ask_values(lt_operation *op, lt_node *x) {
    const void *values = x ? ask(op, x) : NULL;
    if (x && !values)
        lt_refuse(op, "the size of its result depends on the data, and has no bound");
    return lt_stopped(op) ? NULL : values;
}

static const void *ask_as(lt_operation *op, lt_node *x, lt_dtype dtype) {
    const void *values = lt_ask_values(op, x);
    if (!values || x->dtype == dtype)
        return values;
    lt_node *cast = lt_cast(op->graph, x, dtype);
    void *converted = NULL;
    if (cast)
        lt_evaluate_node(cast, (void *const *)&values, &op->lowering->scratch, &converted, &op->graph->error);
    return lt_stopped(op) ? NULL : converted;
}

const int64_t *lt_ask_ints(lt_operation *op, lt_node *x) {
    return ask_as(op, x, LT_I64);
}

const double *lt_ask_reals(lt_operation *op, lt_node *x) {
    return ask_as(op, x, LT_F64);
}

lt_verdict lt_ask_condition(lt_operation *op, lt_node *condition) {
    if (!condition || condition->dtype != LT_BOOL || lt_shape_elements(&condition->shape) != 1) {
        lt_refuse(op, "its condition is not a single bool");
        return LT_VERDICT_LATER;
    }
    const unsigned char *value = ask(op, condition);
    if (value)
        return *value ? LT_VERDICT_TRUE : LT_VERDICT_FALSE;
    return lt_stopped(op) ? LT_VERDICT_LATER : LT_VERDICT_EITHER;
}

/* The first entries of `padded`, as many as `counted` has true elements. */
static lt_node *ask_prefix(lt_operation *op, lt_node *padded, lt_node *counted) {
    lt_node_progress *progress = op->progress;
    if (lt_stopped(op) || !padded || !counted)
        return NULL;
    if (lt_shape_elements(&padded->shape) == 0)
        return padded;
    if (!progress->padded) {
        progress->padded = padded;
        progress->count =
            lt_reduce(op->graph, LT_REDUCE_SUM, lt_cast(op->graph, counted, LT_I64), (1U << counted->shape.rank) - 1);
        progress->detached = true;
        if (!progress->count)
            return NULL;
        if (!progress->count->varies)
            lt_learn_constant(op->lowering, progress->count, op->lowering->training ? VALUE_BYTES : COUNT_BYTES, NULL);
    }
    const int64_t *count = lt_known_values(op->lowering, progress->count);
    if (!count && wait_for(op, progress->count))
        return NULL;
    lt_slice_attrs entries = lt_slice_whole(&progress->padded->shape);
    entries.axes[0].size = lt_clamp(count ? *count : INT64_MAX, 0, progress->padded->shape.dims[0]);
    return lt_slice(op->graph, progress->padded, &entries);
}

lt_node *lt_ask_unpadded(lt_operation *op, lt_node *padded) {
    return ask_prefix(op, padded, lt_binary(op->graph, LT_FN_LESS_EQUAL, lt_scalar(op->graph, LT_I64, 0), padded));
}

/* The mask is counted, and not the positions. These take eight times its bytes, and are thus left to the phase that
 * reads them. */
lt_node *lt_ask_true_positions(lt_operation *op, lt_node *x) {
    lt_node *mask = lt_cast(op->graph, x, LT_BOOL);
    return ask_prefix(op, lt_true_positions(op->graph, mask), mask);
}

void lt_keep_inputs(lt_operation *op) {
    op->progress->detached = false;
}
