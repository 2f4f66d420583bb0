#include "backends/script/elementwise.h"

#include "backends/script/sizes.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/expression.h"
#include "ops/elementwise/random.h"

/* The script numbers the inputs first, and the terms right after them. Each term lists three operands, with -1 for
 * those that its function does not take. */
static void describe_map(const lt_node *node, lt_describer *to) {
    const lt_expression *expression = node->attrs;
    for (const lt_term *term = expression->terms; term < expression->terms + expression->term_count; term++) {
        to->word(to, "functions", lt_function_name(term->function));
        to->word(to, "types", lt_dtype_text(term->dtype));
        for (int i = 0; i < LT_COUNT(term->operands); i++) {
            int value = term->operands[i];
            value -= value >= LT_FIRST_TERM ? LT_FIRST_TERM - node->input_count : 0;
            lt_describe_integer(to, "operands", i < lt_function_arity(term->function) ? value : -1);
        }
    }
}

/* True if the replayer computes the term with a single operator of PyTorch, and so without intermediate tensors. */
static bool is_one_operator(const lt_node *node, const lt_term *term) {
    return term->function != LT_FN_LEAKY && term->function != LT_FN_SIGN && lt_operand_dtype(node, term) == LT_F32 &&
           (term->dtype == LT_F32 || term->dtype == LT_BOOL);
}

static int64_t map_temporaries(const lt_node *node, const lt_region *region) {
    const lt_expression *expression = node->attrs;
    int64_t widest = sizeof(float), within_term = 0;
    for (const lt_term *term = expression->terms; term < expression->terms + expression->term_count; term++) {
        widest = lt_max(widest, lt_max(lt_dtype_bytes(term->dtype), lt_dtype_bytes(lt_operand_dtype(node, term))));
        within_term = is_one_operator(node, term) ? within_term : 2;
    }
    /* No term is computed in place, so its result exists alongside the values in all the registers. */
    int64_t values = lt_min(expression->buffer_count + 1, expression->term_count) + within_term;
    return values * widest * lt_result_elements(node, region) - lt_result_bytes(node, region);
}

const lt_replay lt_replay_map = {describe_map, map_temporaries};

static void describe_random(const lt_node *node, lt_describer *to) {
    const lt_random_attrs *attrs = node->attrs;
    lt_describe_integer(to, "stream", (int64_t)attrs->stream);
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "strides", attrs->axes[axis].stride);
}

/* If positions exceed 32 bits, each element may need a key of its own. */
static int64_t random_temporaries(const lt_node *node, const lt_region *region) {
    return (lt_shape_elements(&node->shape) > UINT32_MAX ? 5 : 3) * LT_WIDE_BYTES * lt_result_elements(node, region);
}

const lt_replay lt_replay_random = {describe_random, random_temporaries};

const lt_replay lt_replay_iota = {NULL, NULL};

static void describe_range_check(const lt_node *node, lt_describer *to) {
    const lt_range_check_attrs *attrs = node->attrs;
    lt_describe_integer(to, "lowest", attrs->lowest);
    lt_describe_integer(to, "highest", attrs->highest);
}

const lt_replay lt_replay_range_check = {describe_range_check, lt_operand_bytes};
