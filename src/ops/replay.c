/* What elementwise, reducing, copying and indexing primitives tell a replayer. */
#include "ops/replay.h"

#include "ops/copy.h"
#include "ops/expression.h"
#include "ops/indices.h"
#include "ops/random.h"
#include "ops/reduce.h"

#define WIDE ((int64_t)sizeof(int64_t)) /* an index, or a total in 64 bits */

int64_t lt_needed_elements(const lt_node *node, const lt_region *region, int input) {
    lt_region need;
    node->op->needs(node, region, input, &need);
    lt_shape extent = lt_region_extent(&need);
    return lt_shape_elements(&extent);
}

int64_t lt_result_elements(const lt_node *node, const lt_region *region) {
    int64_t elements = 1;
    for (int axis = 0; axis < region->rank; axis++)
        elements *= lt_node_sums(node, axis) ? 1 : region->hi[axis] - region->lo[axis];
    return elements;
}

static int64_t result_bytes(const lt_node *node, const lt_region *region) {
    return lt_result_elements(node, region) * lt_replay_element_bytes(node->dtype);
}

static int64_t operand_bytes(const lt_node *node, const lt_region *region) {
    return lt_needed_elements(node, region, 0) * lt_replay_element_bytes(node->inputs[0]->dtype);
}

/* ---- Maps ---- */

const char *lt_function_name(lt_function function) {
#define NAME(function) [LT_FN_##function] = #function
    static const char *const names[LT_FN_COUNT] = {
        NAME(CAST), NAME(NEG),        NAME(ABS),         NAME(SIGN),    NAME(FLOOR), NAME(CEIL),       NAME(ROUND),
        NAME(SQRT), NAME(EXP),        NAME(LOG),         NAME(SIGMOID), NAME(TANH),  NAME(ERF),        NAME(SOFTPLUS),
        NAME(SIN),  NAME(COS),        NAME(TAN),         NAME(ASIN),    NAME(ACOS),  NAME(ATAN),       NAME(SINH),
        NAME(COSH), NAME(ASINH),      NAME(ACOSH),       NAME(ATANH),   NAME(SWISH), NAME(GELU),       NAME(HARD_SWISH),
        NAME(NOT),  NAME(ADD),        NAME(SUB),         NAME(MUL),     NAME(DIV),   NAME(MOD),        NAME(FMOD),
        NAME(POW),  NAME(MIN),        NAME(MAX),         NAME(LEAKY),   NAME(GATE),  NAME(AND),        NAME(OR),
        NAME(XOR),  NAME(SHIFT_LEFT), NAME(SHIFT_RIGHT), NAME(EQUAL),   NAME(LESS),  NAME(LESS_EQUAL), NAME(SELECT)};
#undef NAME
    return names[function];
}

/* Values are numbered: the inputs, and then the terms. Each term has three operands, or -1 for none. */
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

static bool is_one_operator(const lt_node *node, const lt_term *term) {
    return term->function != LT_FN_LEAKY && lt_operand_dtype(node, term) == LT_F32 &&
           (term->dtype == LT_F32 || term->dtype == LT_BOOL);
}

static int64_t map_temporaries(const lt_node *node, const lt_region *region) {
    const lt_expression *expression = node->attrs;
    int64_t widest = sizeof(float), within_term = 0;
    for (const lt_term *term = expression->terms; term < expression->terms + expression->term_count; term++) {
        widest = lt_max(widest, lt_max(lt_dtype_bytes(term->dtype), lt_dtype_bytes(lt_operand_dtype(node, term))));
        within_term = is_one_operator(node, term) ? within_term : 2;
    }
    /* No term works in place, so a new value exists beside those of all buffers. */
    int64_t values = lt_min(expression->buffer_count + 1, expression->term_count) + within_term;
    return values * widest * lt_result_elements(node, region) - result_bytes(node, region);
}

const lt_replay lt_replay_map = {describe_map, map_temporaries};

/* ---- Reductions ---- */

static void describe_reduce(const lt_node *node, lt_describer *to) {
    static const char *const names[] = {
        [LT_REDUCE_SUM] = "sum",
        [LT_REDUCE_MEAN] = "mean",
        [LT_REDUCE_VARIANCE] = "variance",
        [LT_REDUCE_PRODUCT] = "product",
        [LT_REDUCE_MIN] = "min",
        [LT_REDUCE_MAX] = "max",
        [LT_REDUCE_ARGMIN] = "argmin",
        [LT_REDUCE_ARGMAX] = "argmax",
        [LT_REDUCE_ARGMIN_LAST] = "argmin_last",
        [LT_REDUCE_ARGMAX_LAST] = "argmax_last",
    };
    const lt_reduce_attrs *attrs = node->attrs;
    to->word(to, "reduction", names[attrs->reduction]);
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "reduces", attrs->axes >> axis & 1);
}

static int64_t reduce_temporaries(const lt_node *node, const lt_region *region) {
    lt_reduction reduction = ((const lt_reduce_attrs *)node->attrs)->reduction;
    bool copies = reduction == LT_REDUCE_PRODUCT || !lt_dtype_is_float(node->inputs[0]->dtype);
    return 5 * WIDE * lt_result_elements(node, region) + (copies ? 2 * WIDE * lt_needed_elements(node, region, 0) : 0);
}

const lt_replay lt_replay_reduce = {describe_reduce, reduce_temporaries};

/* ---- Generators ---- */

static void describe_random(const lt_node *node, lt_describer *to) {
    const lt_random_attrs *attrs = node->attrs;
    lt_describe_integer(to, "stream", (int64_t)attrs->stream);
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "strides", attrs->axes[axis].stride);
}

/* Beyond 32 bits of position, each element may need a key of its own. */
static int64_t random_temporaries(const lt_node *node, const lt_region *region) {
    return (lt_shape_elements(&node->shape) > UINT32_MAX ? 5 : 3) * WIDE * lt_result_elements(node, region);
}

const lt_replay lt_replay_random = {describe_random, random_temporaries};
const lt_replay lt_replay_iota = {NULL, NULL};

/* ---- Copies ---- */

static void describe_transpose(const lt_node *node, lt_describer *to) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "order", ((const lt_transpose_attrs *)node->attrs)->order[axis]);
}

static void describe_slice(const lt_node *node, lt_describer *to) {
    static const char *const borders[] = {[LT_BORDER_FILL] = "fill",
                                          [LT_BORDER_EDGE] = "edge",
                                          [LT_BORDER_REFLECT] = "reflect",
                                          [LT_BORDER_WRAP] = "wrap"};
    const lt_slice_attrs *attrs = node->attrs;
    to->word(to, "border", borders[attrs->border]);
    to->numbers(to, "fill", node->dtype, attrs->fill, 1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        lt_describe_integer(to, "starts", attrs->axes[axis].start);
        lt_describe_integer(to, "steps", attrs->axes[axis].step);
    }
}

static int64_t slice_temporaries(const lt_node *node, const lt_region *region) {
    const lt_slice_attrs *attrs = node->attrs;
    if (attrs->border != LT_BORDER_FILL)
        return lt_axiswise_temporaries(node, region);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (attrs->axes[axis].step < 0)
            return result_bytes(node, region);
    return 0;
}

static void describe_concat(const lt_node *node, lt_describer *to) {
    lt_describe_integer(to, "axis", ((const lt_concat_attrs *)node->attrs)->axis);
}

const lt_replay lt_replay_transpose = {describe_transpose, NULL};
const lt_replay lt_replay_slice = {describe_slice, slice_temporaries};
const lt_replay lt_replay_unslice = {describe_slice, lt_axiswise_temporaries};
const lt_replay lt_replay_reshape = {NULL, operand_bytes};
const lt_replay lt_replay_concat = {describe_concat, NULL};

/* ---- Indices ---- */

static void describe_index(const lt_node *node, lt_describer *to) {
    static const char *const combinations[] = {[LT_REPLACE] = "replace",
                                               [LT_COMBINE_ADD] = "sum",
                                               [LT_COMBINE_MUL] = "prod",
                                               [LT_COMBINE_MIN] = "amin",
                                               [LT_COMBINE_MAX] = "amax"};
    const lt_index_attrs *attrs = lt_index_attrs_of(node);
    lt_describe_integer(to, "axis", attrs->axis);
    lt_describe_integer(to, "largest", attrs->largest);
    to->word(to, "combination", combinations[attrs->combine]);
}

static int64_t index_temporaries(const lt_node *node, const lt_region *region) {
    return 3 * WIDE * lt_needed_elements(node, region, 1);
}

/* The result has a further slice, for the updates that land outside the region. */
static int64_t scatter_temporaries(const lt_node *node, const lt_region *region) {
    int axis = lt_index_attrs_of(node)->axis;
    return index_temporaries(node, region) + result_bytes(node, region) / (region->hi[axis] - region->lo[axis]);
}

/* Values and indices, twice for a sort that is not in place. */
static int64_t sort_temporaries(const lt_node *node, const lt_region *region) {
    return 2 * (operand_bytes(node, region) + WIDE * lt_needed_elements(node, region, 0));
}

const lt_replay lt_replay_gather = {describe_index, index_temporaries};
const lt_replay lt_replay_scatter = {describe_index, scatter_temporaries};
const lt_replay lt_replay_top_indices = {describe_index, sort_temporaries};
const lt_replay lt_replay_cumulative_sum = {describe_index, operand_bytes};
