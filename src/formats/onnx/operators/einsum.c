/* Einsum: the operands are contracted from left to right, each pair by one matrix product. */
#include <string.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

/* Labels are numbers, in the order of an implicit output: the axes of the ellipsis, then A to Z, then a to z. */
enum { FIRST_CAPITAL = LT_MAX_RANK, FIRST_SMALL = FIRST_CAPITAL + 26, LABELS = FIRST_SMALL + 26 };

typedef uint64_t label_set;
#define ELLIPSIS ((label_set)((1U << FIRST_CAPITAL) - 1))

/* A tensor with a label on each axis. */
typedef struct term {
    lt_node *node;
    int rank;
    int labels[LT_MAX_RANK];
} term;

typedef struct equation {
    term *operands;
    term output;
    int64_t sizes[LABELS];
    label_set seen, repeated;
} equation;

static label_set only(int label) {
    return (label_set)1 << label;
}

static label_set labels_of(const term *self) {
    label_set set = 0;
    for (int axis = 0; axis < self->rank; axis++)
        set |= only(self->labels[axis]);
    return set;
}

static int axis_labelled(const term *self, int label) {
    int axis = 0;
    while (self->labels[axis] != label)
        axis++;
    return axis;
}

static bool append(term *self, int label) {
    if (self->rank == LT_MAX_RANK)
        return false;
    self->labels[self->rank++] = label;
    return true;
}

/* Appends the labels of `set` in the order that `order` has them. */
static bool append_from(term *self, const term *order, label_set set) {
    for (int axis = 0; axis < order->rank; axis++)
        if (set & only(order->labels[axis]) && !append(self, order->labels[axis]))
            return false;
    return true;
}

static int letter_label(char c) {
    return c >= 'A' && c <= 'Z' ? FIRST_CAPITAL + c - 'A' : c >= 'a' && c <= 'z' ? FIRST_SMALL + c - 'a' : -1;
}

/* Reads `length` characters. An ellipsis stands for `hidden` axes, aligned at their last as in broadcasting. */
static bool parse_term(const char *text, size_t length, int hidden, term *self) {
    bool elided = false;
    for (size_t i = 0; i < length; i++) {
        if (!elided && strncmp(text + i, "...", 3) == 0) {
            for (int label = FIRST_CAPITAL - hidden; label < FIRST_CAPITAL; label++)
                if (!append(self, label))
                    return false;
            elided = true;
            i += 2;
        } else if (text[i] != ' ' && (letter_label(text[i]) < 0 || !append(self, letter_label(text[i])))) {
            return false;
        }
    }
    return true;
}

static bool parse_operand(const char *text, size_t length, lt_node *node, term *self) {
    term letters = {0};
    *self = (term){.node = node};
    return node && parse_term(text, length, 0, &letters) && letters.rank <= node->shape.rank &&
           parse_term(text, length, node->shape.rank - letters.rank, self) && self->rank == node->shape.rank;
}

/* False if a label has two sizes, of which neither is 1. */
static bool record_labels(equation *self, const term *operand) {
    for (int axis = 0; axis < operand->rank; axis++) {
        int label = operand->labels[axis];
        int64_t size = operand->node->shape.dims[axis];
        if (!(self->seen & only(label)) || self->sizes[label] == 1)
            self->sizes[label] = size;
        else if (size != 1 && size != self->sizes[label])
            return false;
        self->repeated |= self->seen & only(label);
        self->seen |= only(label);
    }
    return true;
}

static bool parse_output(const char *text, equation *self) {
    term *output = &self->output;
    if (!*text) {
        for (int label = 0; label < LABELS; label++)
            if (self->seen & (ELLIPSIS | ~self->repeated) & only(label) && !append(output, label))
                return false;
        return true;
    }
    int hidden = 0;
    for (int label = 0; label < FIRST_CAPITAL; label++)
        hidden += (self->seen & only(label)) != 0;
    if (strncmp(text, "->", 2) != 0 || !parse_term(text + 2, strlen(text + 2), hidden, output))
        return false;
    for (int axis = 0; axis < output->rank; axis++)
        if (axis_labelled(output, output->labels[axis]) != axis)
            return false;
    return !(labels_of(output) & ~self->seen);
}

static bool parse(lt_operation *op, equation *self) {
    const char *whole = lt_attr_string(op, "equation", ""), *text = whole;
    for (int i = 0; i < op->input_count; i++) {
        size_t length = strcspn(text, ",-");
        bool last = i == op->input_count - 1;
        if (!LT_REQUIRE(op, (text[length] != ',') == last, "the equation \"%.200s\" is not for %d operands", whole,
                        op->input_count) ||
            !LT_REQUIRE(op,
                        parse_operand(text, length, lt_operand(op, i), &self->operands[i]) &&
                            record_labels(self, &self->operands[i]) && op->inputs[i]->dtype == op->inputs[0]->dtype,
                        "operand %d does not fit the equation \"%.200s\"", i, whole))
            return false;
        text += length + !last;
    }
    return LT_REQUIRE(op, parse_output(text, self), "the equation \"%.200s\" has no valid output", whole);
}

static lt_shape shape_of(const equation *self, const term *labels) {
    lt_shape shape = {.rank = labels->rank};
    for (int axis = 0; axis < labels->rank; axis++)
        shape.dims[axis] = self->sizes[labels->labels[axis]];
    return shape;
}

/* Takes the diagonal where a label is repeated, and sums over the labels that are not `needed`. */
static term simplified(lt_graph *graph, const equation *self, const term *operand, label_set needed) {
    lt_shape shape = shape_of(self, operand);
    term result = {.node = lt_broadcast(graph, lt_widened(graph, operand->node), &shape)};
    unsigned copies = 0, summed = 0;
    for (int axis = 0; axis < operand->rank; axis++) {
        int label = operand->labels[axis], first = axis_labelled(operand, label);
        if (first < axis) {
            result.node = lt_gather(graph, result.node, lt_indices_along(graph, &shape, first), axis);
            copies |= 1U << axis;
        } else if (needed & only(label)) {
            append(&result, label);
        } else {
            summed |= 1U << axis;
        }
    }
    if (summed)
        result.node = lt_reduce(graph, LT_REDUCE_SUM, result.node, summed);
    result.node = lt_drop_axes(graph, result.node, copies | summed);
    return result;
}

static lt_node *ordered_as(lt_graph *graph, const term *operand, const term *wanted) {
    int order[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < wanted->rank; axis++)
        order[axis] = axis_labelled(operand, wanted->labels[axis]);
    return lt_transpose(graph, operand->node, order);
}

/* Arranges an operand as [batch..., own labels, summed labels]. The labels that both operands have come in the left
 * one's order. */
static lt_node *as_matrices(lt_graph *graph, const term *operand, const term *left, label_set batch, label_set inner) {
    term order = {0};
    append_from(&order, left, batch);
    int first_own = order.rank;
    append_from(&order, operand, ~(batch | inner));
    int first_inner = order.rank;
    append_from(&order, left, inner);
    lt_node *x = lt_merge_axes(graph, ordered_as(graph, operand, &order), first_inner, order.rank);
    return lt_merge_axes(graph, x, first_own, first_inner);
}

static term contracted(lt_operation *op, const equation *self, const term *left, const term *right, label_set needed) {
    lt_graph *graph = op->graph;
    label_set shared = labels_of(left) & labels_of(right), batch = shared & needed, inner = shared & ~needed;
    term result = {0};
    bool fits = append_from(&result, left, batch) && append_from(&result, left, ~shared) &&
                append_from(&result, right, ~shared);
    if (!LT_REQUIRE(op, fits, "a partial product would have more than %d axes", LT_MAX_RANK))
        return result;
    lt_node *rows = as_matrices(graph, left, left, batch, inner);
    lt_node *product = lt_matrix_product(graph, rows, as_matrices(graph, right, left, batch, inner), true);
    lt_shape shape = shape_of(self, &result);
    result.node = lt_reshape(graph, product, &shape);
    return result;
}

/* The labels that the output and the operands from `first` on have. */
static label_set needed_from(const lt_operation *op, const equation *self, int first) {
    label_set set = labels_of(&self->output);
    for (int i = first; i < op->input_count; i++)
        set |= labels_of(&self->operands[i]);
    return set;
}

static void lower_einsum(lt_operation *op) {
    equation self = {.operands = lt_operation_array(op, op->input_count, sizeof(term))};
    if (!self.operands || !parse(op, &self))
        return;
    term result = simplified(op->graph, &self, &self.operands[0], needed_from(op, &self, 1));
    for (int i = 1; result.node && i < op->input_count; i++) {
        label_set later = needed_from(op, &self, i + 1);
        term next = simplified(op->graph, &self, &self.operands[i], later | labels_of(&result));
        result = contracted(op, &self, &result, &next, later);
    }
    if (result.node)
        lt_give(op, ordered_as(op->graph, &result, &self.output));
}

static const lt_operator entries[] = {
    LT_OPERATOR("Einsum", 12, 1, 64, lower_einsum, 0, "Contracts up to 64 operands, from left to right."),
};

const lt_family lt_family_einsum = {entries, LT_COUNT(entries)};
