#include "formats/onnx/batch_numbers.h"

#include <math.h>
#include <string.h>

#define FLOAT32_INTEGERS 0x1p24

typedef struct number {
    double value;
    double tolerance; /* relative: what rounding to its type may have done */
} number;

/* False unless the tensor is a constant that is made of one number alone. */
static bool read_number(lt_lowering *lowering, const lt_node *tensor, number *found) {
    while (tensor && tensor->input_count == 1)
        tensor = tensor->inputs[0];
    if (!tensor || tensor->op != &lt_op_source || tensor->varies || lt_shape_elements(&tensor->shape) != 1)
        return false;
    const lt_source *source = tensor->attrs;
    lt_stored stored = {.dtype = source->dtype, .shape = source->shape, .storage = source->storage};
    found->tolerance = lt_dtype_is_half(stored.dtype) ? 0x1p-7 : 0x1p-22;
    return lt_lowering_ok(lowering) &&
           lt_stored_read(&stored, 0, 1, LT_F64, &found->value, &lowering->whole.error) == LT_OK;
}

static bool is_close(double value, double other, double tolerance) {
    return fabs(value - other) <= tolerance * fabs(other);
}

/* ---- Functions of the size ---- */

/* As a count of elements is. Every whole number is a multiple of 1, and an epsilon's reciprocal is one of most sizes.
 */
static bool is_multiple(double value, double size, double tolerance) {
    return size > 1 && value < FLOAT32_INTEGERS && is_close(value, size * round(value / size), tolerance) &&
           !is_close(value, pow(10, round(log10(value))), tolerance);
}

static bool is_made_of(double value, double size, double tolerance) {
    const double forms[] = {size,       size - 1,       size + 1,  size / (size + 1), (size - 1) / size,
                            sqrt(size), sqrt(size - 1), log(size), log(size + 1)};
    for (int i = 0; i < LT_COUNT(forms); i++)
        if (is_close(value, forms[i], tolerance))
            return true;
    return is_multiple(value, size, tolerance);
}

bool lt_may_hold_size(lt_lowering *lowering, const lt_node *constant, int64_t size) {
    number found;
    if (!read_number(lowering, constant, &found))
        return true;
    double value = fabs(found.value);
    return isnormal(value) &&
           (is_made_of(value, (double)size, found.tolerance) || is_made_of(1 / value, (double)size, found.tolerance));
}

/* ---- GELU ---- */

/* A node of a formula, which is listed from its result back along one operand. */
typedef struct link {
    const char *type;
    double operand; /* its constant one, or 0 if it has none */
} link;

static const link with_erf[] = {{"Mul", 0.5}, {"Mul", 0}, {"Add", 1}, {"Erf", 0}, {"Div", 1.4142135624}, {0}};
static const link with_tanh[] = {{"Mul", 0.5},          {"Mul", 0}, {"Add", 1},        {"Tanh", 0},
                                 {"Mul", 0.7978845608}, {"Add", 0}, {"Mul", 0.044715}, {0}};

typedef struct search {
    lt_lowering *lowering;
    const lt_onnx_node **makers; /* for each value of the main graph: the node whose first output it is, or NULL */
} search;

static bool has_operand(const search *self, const lt_onnx_node *node, double value) {
    lt_frame *frame = self->lowering->main;
    number found;
    for (int i = 0; i < node->input_count; i++)
        if (read_number(self->lowering, frame->values[node->reads[i] - frame->graph->first_value].tensor, &found))
            return is_close(found.value, value, found.tolerance);
    return false;
}

/* If all the links match, this marks the nodes that have a constant operand. */
static bool match(const search *self, const lt_onnx_node *node, const link *links, bool *in_gelu) {
    const lt_onnx_graph *graph = self->lowering->main->graph;
    if (!node || strcmp(node->type, links->type) != 0)
        return false;
    if (links->operand != 0 && !has_operand(self, node, links->operand))
        return false;
    bool matches = !links[1].type;
    for (int i = 0; i < node->input_count && !matches; i++)
        matches = match(self, self->makers[node->reads[i] - graph->first_value], links + 1, in_gelu);
    in_gelu[node - graph->nodes] |= matches && links->operand != 0;
    return matches;
}

void lt_find_gelus(lt_lowering *lowering, bool *in_gelu) {
    const lt_onnx_graph *graph = lowering->main->graph;
    search self = {lowering, lt_lowering_array(lowering, &lowering->zone, graph->value_count, sizeof(lt_onnx_node *))};
    for (int n = 0; n < graph->order_count && lt_lowering_ok(lowering); n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        self.makers[node->first_output - graph->first_value] = node;
        if (!match(&self, node, with_erf, in_gelu))
            match(&self, node, with_tanh, in_gelu);
    }
}
