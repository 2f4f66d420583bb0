/* Gives lowerings the values that they ask for: by evaluating constants, or by asking a phase to compute them. */
#include <inttypes.h>
#include <string.h>

#include "backends/cpu/evaluate.h"
#include "formats/onnx/driver.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

/* The memory that evaluating a constant may take. A count that needs more is left to a phase, under the budget. */
#define VALUE_BYTES (16 * LT_MIB)
#define COUNT_BYTES (256 * LT_KIB)

lt_fact *lt_fact_of(lt_lowering *lowering, const lt_node *node) {
    if (node->id < lowering->fact_capacity)
        return &lowering->facts[node->id];
    lt_heap *heap = lowering->zone.heap;
    int64_t old_bytes = lowering->fact_capacity * (int64_t)sizeof(lt_fact);
    int64_t bytes = lt_heap_rounded(lowering->whole.node_count * (int64_t)sizeof(lt_fact) * 3 / 2);
    lt_fact *facts = lt_heap_alloc(heap, bytes);
    if (!facts) {
        lt_out_of_memory(&lowering->whole.error);
        return NULL;
    }
    if (lowering->facts) {
        memcpy(facts, lowering->facts, (size_t)old_bytes);
        lt_heap_free(heap, lowering->facts, old_bytes);
    }
    lowering->facts = facts;
    lowering->fact_capacity = (int)(bytes / (int64_t)sizeof(lt_fact));
    return &facts[node->id];
}

lt_node *lt_best_known(const lt_lowering *lowering, lt_node *node) {
    bool known = node && node->id < lowering->fact_capacity && lowering->facts[node->id].literal;
    return known ? lowering->facts[node->id].literal : node;
}

/* NULL unless the node's values are at hand. */
static const void *values_of(const lt_lowering *lowering, lt_node *node) {
    const lt_source *source = lt_node_source(lt_best_known(lowering, node));
    return source ? source->storage.memory : NULL;
}

static void learn(lt_lowering *lowering, const lt_node *node, const void *values) {
    lt_node *literal = lt_graph_literal(&lowering->whole, node->dtype, &node->shape, values);
    lt_fact *fact = literal ? lt_fact_of(lowering, node) : NULL;
    if (fact) {
        literal->layer = node->layer;
        fact->literal = literal;
    }
}

static void evaluate(lt_lowering *lowering, const lt_node *node, int64_t limit_bytes, lt_error *error) {
    void *values;
    if (lt_evaluate(&lowering->whole, node, limit_bytes, &lowering->overflow, &values, error) == LT_OK)
        learn(lowering, node, values);
}

/* Puts the lowering off until a phase has computed `node`. Returns false if that has been tried, with no answer. */
static bool pose(lt_attempt *attempt, lt_node *node) {
    lt_lowering *lowering = attempt->lowering;
    if (lowering->training) { /* which has one phase */
        lt_refuse_question(&attempt->op, node);
        return true;
    }
    lt_fact *fact = lt_fact_of(lowering, node);
    if (fact && fact->asking == LT_UNANSWERED)
        return false;
    attempt->deferred = true;
    if (!fact || fact->asking == LT_ASKED)
        return true;
    fact->asking = LT_ASKED;
    lt_question *questions = lt_zone_grow(&lowering->zone, lowering->questions, lowering->question_count,
                                          &lowering->question_capacity, sizeof *questions);
    if (!questions) {
        lt_out_of_memory(&lowering->whole.error);
        return true;
    }
    lowering->questions = questions;
    questions[lowering->question_count++] = (lt_question){node, lowering->slot_count++};
    return true;
}

/* NULL with the lowering not stopped is the worst case. */
static const void *ask(lt_operation *op, lt_node *x) {
    lt_attempt *attempt = lt_attempt_of(op);
    lt_lowering *lowering = attempt->lowering;
    int64_t elements = lt_shape_elements(&x->shape);
    if (!lt_lowering_ok(lowering))
        return NULL;
    if (elements == 0)
        return lt_operation_array(op, 0, 1);
    if (elements > LT_MAX_ASKED_ELEMENTS)
        return lt_refuse(op, "an input that sets sizes or options has %" PRId64 " elements, and the limit is %d",
                         elements, LT_MAX_ASKED_ELEMENTS);
    if (values_of(lowering, x))
        return values_of(lowering, x);
    if (!x->varies)
        evaluate(lowering, x, VALUE_BYTES, &lowering->whole.error);
    else if (x->id < attempt->first_id || attempt->progress->frames)
        pose(attempt, x);
    else /* the next attempt would build it anew, and never find the answer */
        lt_refuse(op, "it needs a value that depends on the data");
    return values_of(lowering, x);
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
        lt_evaluate_node(cast, (void *const *)&values, &lt_attempt_of(op)->lowering->overflow, &converted,
                         &op->graph->error);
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

/* As many of `padded`'s first entries as `counted` has true elements. */
static lt_node *ask_prefix(lt_operation *op, lt_node *padded, lt_node *counted) {
    lt_attempt *attempt = lt_attempt_of(op);
    lt_node_progress *progress = attempt->progress;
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
            evaluate(attempt->lowering, progress->count, attempt->lowering->training ? VALUE_BYTES : COUNT_BYTES, NULL);
    }
    const int64_t *count = values_of(attempt->lowering, progress->count);
    if (!count && pose(attempt, progress->count))
        return NULL;
    lt_slice_attrs entries = lt_slice_whole(&progress->padded->shape);
    entries.axes[0].size = lt_clamp(count ? *count : INT64_MAX, 0, progress->padded->shape.dims[0]);
    return lt_slice(op->graph, progress->padded, &entries);
}

lt_node *lt_ask_unpadded(lt_operation *op, lt_node *padded) {
    return ask_prefix(op, padded, lt_binary(op->graph, LT_FN_LESS_EQUAL, lt_scalar(op->graph, LT_I64, 0), padded));
}

/* Counting the mask itself leaves the positions, which take eight times its bytes, to the phase that reads them. */
lt_node *lt_ask_true_positions(lt_operation *op, lt_node *x) {
    lt_node *mask = lt_cast(op->graph, x, LT_BOOL);
    return ask_prefix(op, lt_true_positions(op->graph, mask), mask);
}

void lt_keep_inputs(lt_operation *op) {
    lt_attempt_of(op)->progress->detached = false;
}

lt_status lt_lowering_answer(lt_lowering *lowering, int slot, const void *values, lt_error *error) {
    /* A phase's questions have consecutive slots. */
    int64_t index = lowering->question_count ? (int64_t)slot - lowering->questions[0].slot : -1;
    if (index < 0 || index >= lowering->question_count)
        return lt_fail(error, LT_ERROR_USAGE, "slot %d is not a question of this phase", slot);
    learn(lowering, lowering->questions[index].node, values);
    return lt_graph_status(&lowering->whole, error);
}

void lt_close_questions(lt_lowering *lowering) {
    for (int i = 0; i < lowering->question_count; i++)
        lowering->facts[lowering->questions[i].node->id].asking = LT_UNANSWERED;
    lowering->question_count = 0;
}
