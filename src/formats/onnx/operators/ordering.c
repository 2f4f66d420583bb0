/* Operators that reverse or sort. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

#define MAX_UNIQUE_COLUMNS 256

/* Whether the lengths are constants that all equal `size`. */
static bool are_whole(lt_operation *op, lt_node *lengths, int64_t size) {
    int64_t count = lengths->shape.dims[0];
    const int64_t *values = !lengths->varies && count <= LT_MAX_ASKED_ELEMENTS ? lt_ask_ints(op, lengths) : NULL;
    while (values && count > 0 && values[count - 1] == size)
        count--;
    return values && count == 0;
}

/* Converters write a plain flip this way. That becomes a slice, which streams. */
static void lower_reverse_sequence(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0], *lengths = op->inputs[1];
    int time = lt_attr_flag(op, "time_axis", false), batch = lt_attr_flag(op, "batch_axis", true);
    if (!lt_require_rank(op, x, "the input", 2, LT_MAX_RANK) ||
        !LT_REQUIRE(op, time != batch, "time_axis and batch_axis must differ") ||
        !lt_require_vector(op, lengths, "sequence_lens", x->shape.dims[batch], "sequences"))
        return;
    int64_t size = x->shape.dims[time];
    if (are_whole(op, lengths, size)) {
        op->outputs[0] = lt_slice_along(graph, x, time, (lt_slice_axis){size, size - 1, -1});
        return;
    }
    lengths = lt_range_check(graph, lt_cast(graph, lengths, LT_I64), 0, size, "the length");
    lt_node *last = lt_affine(graph, lt_laid_along(graph, lengths, batch, x->shape.rank), 1, -1);
    lt_node *steps = lt_indices_along(graph, &x->shape, time), *mirrored = lt_binary(graph, LT_FN_SUB, last, steps);
    lt_node *read = lt_select(graph, lt_binary(graph, LT_FN_LESS_EQUAL, steps, last), mirrored, steps);
    op->outputs[0] = lt_gather(graph, x, read, time);
}

/* ---- Unique. Its items are the rows of a matrix, and a list of their indices is a column. ---- */

/* The stable order that sorts a column. For a permutation, that is its inverse. */
static lt_node *sorting(lt_graph *graph, lt_node *column) {
    return column ? lt_top_indices(graph, column, 0, column->shape.dims[0], false) : NULL;
}

/* A lexicographic order is a stable sort by each column, from the last to the first. */
static lt_node *sorting_rows(lt_graph *graph, lt_node *rows) {
    lt_node *order = lt_indices_along(graph, &rows->shape, 0);
    for (int64_t column = rows->shape.dims[1] - 1; column >= 0; column--)
        order = lt_gather(graph, order, sorting(graph, lt_gather(graph, lt_pick(graph, rows, 1, column), order, 0)), 0);
    return order;
}

/* Whether each of some sorted rows differs from the one before it. */
static lt_node *starts_of_runs(lt_graph *graph, lt_node *sorted, const lt_shape *shape) {
    lt_node *before = lt_slice_along(graph, sorted, 0, (lt_slice_axis){shape->dims[0], -1, 1});
    lt_node *differs = lt_unary(graph, LT_FN_NOT, lt_binary(graph, LT_FN_EQUAL, sorted, before));
    lt_node *is_first = lt_by_number(graph, LT_FN_EQUAL, lt_indices_along(graph, shape, 0), 0);
    return lt_binary(graph, LT_FN_OR, lt_reduce(graph, LT_REDUCE_MAX, differs, 1U << 1), is_first);
}

/* Sets the indices, the inverse indices and the counts. Returns the first as a vector, or NULL if the lowering stops.
 */
static lt_node *find_unique_rows(lt_operation *op, lt_node *rows) {
    lt_graph *graph = op->graph;
    lt_node *order = sorting_rows(graph, rows),
            *starts = starts_of_runs(graph, lt_gather(graph, rows, order, 0), &rows->shape);
    lt_node *runs = lt_insert_axis(graph, lt_ask_true_positions(op, starts), 1);
    lt_keep_inputs(op);
    if (!runs)
        return NULL;
    lt_node *firsts = lt_gather(graph, order, runs, 0);
    lt_node *numbers = lt_affine(graph, lt_cumulative_sum(graph, lt_cast(graph, starts, LT_I64), 0), 1, -1);
    lt_node *inverse = lt_gather(graph, numbers, sorting(graph, order), 0);
    lt_slice_attrs next = lt_slice_whole(&runs->shape);
    next.axes[0].start = 1;
    memcpy(next.fill, &rows->shape.dims[0], sizeof next.fill);
    lt_node *counts = lt_binary(graph, LT_FN_SUB, lt_slice(graph, runs, &next), runs);
    if (!lt_attr_flag(op, "sorted", true)) {
        lt_node *appearance = sorting(graph, firsts);
        firsts = lt_gather(graph, firsts, appearance, 0);
        counts = lt_gather(graph, counts, appearance, 0);
        inverse = lt_gather(graph, sorting(graph, appearance), inverse, 0);
    }
    lt_node *results[] = {firsts, inverse, counts};
    for (int i = 0; i < LT_COUNT(results) && i + 1 < op->output_count; i++)
        op->outputs[i + 1] = lt_laid_along(graph, results[i], 0, 1);
    return firsts;
}

static void lower_unique(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_attr_present(op, "axis") ? op->inputs[0] : lt_laid_along(graph, op->inputs[0], 0, 1);
    int rank = x ? x->shape.rank : 0, axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), rank);
    lt_node *rows = axis < 0 ? NULL : lt_merge_axes(graph, lt_move_axis(graph, x, axis, 0), 1, rank);
    if (!rows || !LT_REQUIRE(op, rows->shape.dims[1] <= MAX_UNIQUE_COLUMNS,
                             "it compares slices of %" PRId64 " elements, and the limit is %d", rows->shape.dims[1],
                             MAX_UNIQUE_COLUMNS))
        return;
    lt_node *firsts = find_unique_rows(op, rows);
    if (firsts)
        op->outputs[0] = lt_gather(graph, x, lt_laid_along(graph, firsts, axis, rank), axis);
}

static const lt_operator entries[] = {
    LT_OPERATOR("ReverseSequence", 10, 2, 2, lower_reverse_sequence, 0, NULL),
    LT_OPERATOR("Unique", 11, 1, 1, lower_unique, 0, "With an axis, slices of up to 256 elements."),
};

const lt_family lt_family_ordering = {entries, LT_COUNT(entries)};
