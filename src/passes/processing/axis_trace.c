/* A dataflow analysis. Convolutions, pools and most norms fix the roles of their operands' axes. Other layers, such as
 * a softmax, only hint at the channels, and a hint counts where the former leave the question open. The model reports
 * both kinds of evidence, which is marked on the lowered tensors and propagated along the primitives in both
 * directions. Primitives keep every axis in its place, apart from transposes and reshapes, so no other needs a rule of
 * its own. */
#include "passes/processing/axis_trace.h"

#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/double_matmul.h"
#include "ops/window/resample.h"

/* The axes that may hold channels, and those that are spatial. Bit i stands for axis i of `basis`, which is the tensor
 * itself or one with the same elements in the same order. So nothing is lost through a reshape and its inverse, as
 * around a group norm. */
typedef struct marks {
    const lt_node *basis; /* NULL where nothing is known */
    uint8_t channels, spatial;
} marks;

typedef struct lt_traced {
    marks marks;
    uint8_t hint; /* the bit of the axis that a layer suggests */
} traced;

static bool is_single(unsigned axes) {
    return __builtin_popcount(axes) == 1;
}

static traced *entry_of(const lt_axis_trace *trace, const lt_node *node) {
    return node && !node->constant && node->id < trace->count ? &trace->nodes[node->id] : NULL;
}

static marks marks_for(const lt_node *node, unsigned channels, unsigned spatial) {
    return (marks){channels | spatial ? node : NULL, (uint8_t)channels, (uint8_t)spatial};
}

/* ---- What the layers show ---- */

static void take_evidence(void *user, const lt_axis_evidence *evidence) {
    traced *entry = entry_of(user, evidence->tensor);
    if (!entry)
        return;
    unsigned channels = evidence->channels == LT_NO_CHANNELS ? 0 : 1U << evidence->channels;
    if (evidence->certain)
        entry->marks = marks_for(evidence->tensor, channels,
                                 lt_roles_around(&evidence->tensor->shape, evidence->channels).spatial);
    else
        entry->hint = (uint8_t)channels;
}

static bool is_product(const lt_node *node) {
    return node->op == &lt_op_matmul || node->op == &lt_op_double_matmul;
}

/* A product with weights, which mixes the last axis as a convolution mixes channels. */
static bool is_dense_layer(const lt_node *node) {
    return is_product(node) && node->inputs[1]->constant;
}

/* What a primitive suggests where nothing else is known. A resize leaves only the batch and the channels alone. */
static marks suggested_by(const lt_node *node) {
    int rank = node->shape.rank;
    if (is_dense_layer(node))
        return marks_for(node, 1U << (rank - 1), 0);
    unsigned resized = 0;
    for (int axis = 0; node->op == &lt_op_resample && axis < rank; axis++)
        resized |= (unsigned)(((const lt_resample_attrs *)node->attrs)->axes[axis].divisor != 0) << axis;
    if (!resized || resized & 1U)
        return (marks){0};
    unsigned kept = lt_axis_range(1, rank) & ~resized;
    return is_single(kept) ? marks_for(node, kept, resized) : (marks){0};
}

/* ---- Crossing one primitive ---- */

/* Translates marks from their basis to the node's own axes. Each axis takes the role of the basis's axis in which its
 * most significant part lies. */
static marks on_own_axes(marks known, const lt_node *node) {
    if (!known.basis || lt_shape_equal(&known.basis->shape, &node->shape))
        return marks_for(node, known.channels, known.spatial);
    if (lt_shape_elements(&node->shape) == 0)
        return (marks){0};
    unsigned channels = 0, spatial = 0;
    for (int axis = 0, from = 0; axis < node->shape.rank; axis++) {
        if (node->shape.dims[axis] == 1)
            continue;
        while (lt_elements_between(&known.basis->shape, 0, from + 1) <= lt_elements_between(&node->shape, 0, axis))
            from++;
        channels |= (known.channels >> from & 1U) << axis;
        spatial |= (known.spatial >> from & 1U) << axis;
    }
    return marks_for(node, channels, spatial);
}

static unsigned transposed(unsigned axes, const lt_node *transpose, bool forward) {
    const int *order = ((const lt_transpose_attrs *)transpose->attrs)->order;
    unsigned moved = 0;
    for (int axis = 0; axis < transpose->shape.rank; axis++)
        moved |= forward ? (axes >> order[axis] & 1) << axis : (axes >> axis & 1) << order[axis];
    return moved;
}

/* Whether the axes of an operand are those of the result. Indices and weights have axes of their own. */
static bool passes_on(const lt_node *node, int input) {
    if (is_product(node))
        return input == 0 && is_dense_layer(node);
    bool is_data = input == 0 || node->op == &lt_op_map || node->op == &lt_op_concat;
    return is_data && !node->op->packs &&
           (node->op == &lt_op_reshape || node->inputs[input]->shape.rank == node->shape.rank);
}

/* What the marks of one side of a primitive say of the other. */
static marks across(const lt_axis_trace *trace, const lt_node *node, int input, bool forward) {
    const lt_node *from = forward ? node->inputs[input] : node, *to = forward ? node : node->inputs[input];
    const traced *entry = entry_of(trace, from);
    if (!entry || !entry->marks.basis || !passes_on(node, input))
        return (marks){0};
    if (node->op == &lt_op_reshape || (node->op == &lt_op_map && lt_shape_equal(&from->shape, &to->shape)))
        return entry->marks;
    marks own = on_own_axes(entry->marks, from);
    if (node->op == &lt_op_transpose)
        return marks_for(to, transposed(own.channels, node, forward), transposed(own.spatial, node, forward));
    unsigned mixed = is_dense_layer(node) ? 1U << (node->shape.rank - 1) : 0;
    return marks_for(to, own.channels | mixed, own.spatial & ~mixed);
}

/* If a matrix product sums over an operand's channels for each of its pixels, this gives that operand's spatial axes as
 * they lie in the result; otherwise 0. Of the operand's last two axes, `depth` is summed over, and `kept` becomes axis
 * `to` of the result. */
static unsigned pixels_of(const lt_axis_trace *trace, const lt_node *operand, int depth, int kept, int to) {
    const traced *entry = entry_of(trace, operand);
    marks own = entry ? on_own_axes(entry->marks, operand) : (marks){0};
    if (!(own.channels >> depth & 1U) || !(own.spatial >> kept & 1U))
        return 0;
    return (own.spatial & lt_axis_range(0, operand->shape.rank - 2)) | 1U << to;
}

/* A product of queries and pixels, as in a mask head, has a channel for each query. A product of pixels with pixels has
 * no channels. */
static marks across_product(const lt_axis_trace *trace, const lt_node *node) {
    int columns = node->shape.rank - 1, rows = columns - 1;
    lt_matmul_spec spec = node->op == &lt_op_matmul
                              ? lt_matmul_spec_of(node)
                              : (lt_matmul_spec){node->inputs[0], node->inputs[1], .right_transposed = true};
    unsigned left = pixels_of(trace, spec.left, columns, rows, rows);
    unsigned right = spec.right_transposed ? pixels_of(trace, spec.right, columns, rows, columns)
                                           : pixels_of(trace, spec.right, rows, columns, columns);
    return !left == !right ? (marks){0} : marks_for(node, 1U << (left ? columns : rows), left | right);
}

/* ---- Spreading ---- */

/* Ranks the marks that an operand passes to a node with several operands. One that is not broadcast says most, and
 * after that one that has kept most of its roles. */
static int worth(marks known, const lt_node *operand, const lt_node *node) {
    marks own = on_own_axes(known, node);
    if (!known.basis)
        return -1;
    int whole = lt_shape_equal(&operand->shape, &node->shape);
    return (2 * whole + is_single(own.channels)) * LT_MAX_RANK + __builtin_popcount(own.spatial);
}

static marks from_operands(const lt_axis_trace *trace, const lt_node *node) {
    if (is_product(node) && !is_dense_layer(node))
        return across_product(trace, node);
    marks best = {0};
    for (int i = 0, most = -1; i < node->input_count; i++) {
        marks known = across(trace, node, i, true);
        int value = worth(known, node->inputs[i], node);
        best = value > most ? known : best;
        most = (int)lt_max(value, most);
    }
    return best;
}

/* A hint chooses among several axes that may hold the channels. With `alone`, it also counts where nothing else is
 * known. */
static marks with_hint(marks known, const lt_node *node, unsigned hint, bool alone) {
    marks own = on_own_axes(known, node);
    bool applies = known.basis ? (own.channels & hint) != 0 && own.channels != hint : alone;
    return applies ? marks_for(node, hint, own.spatial) : known;
}

static void spread_forward(lt_axis_trace *trace, bool hints_alone) {
    for (int id = 0; id < trace->count; id++) {
        const lt_node *node = trace->lowering->graph.nodes[id];
        traced *entry = entry_of(trace, node);
        if (!entry || entry->marks.basis)
            continue;
        entry->marks = with_hint(from_operands(trace, node), node, entry->hint, hints_alone);
        if (!entry->marks.basis && hints_alone)
            entry->marks = suggested_by(node);
    }
}

static void spread_backward(lt_axis_trace *trace) {
    for (int id = trace->count - 1; id >= 0; id--) {
        const lt_node *node = trace->lowering->graph.nodes[id];
        for (int i = 0; i < node->input_count; i++) {
            traced *entry = entry_of(trace, node->inputs[i]);
            if (entry && !entry->marks.basis)
                entry->marks = across(trace, node, i, false);
        }
    }
}

/* The backward pass reaches the inputs. From there, the second forward pass reaches the branches that have no telling
 * layer of their own. */
static void spread(lt_axis_trace *trace, bool hints_alone) {
    spread_forward(trace, hints_alone);
    spread_backward(trace);
    spread_forward(trace, hints_alone);
}

void lt_trace_spread(lt_axis_trace *trace) {
    spread(trace, false);
}

bool lt_trace_axes(lt_axis_trace *trace, lt_lowering *lowering, lt_zone *zone) {
    int count = lowering->graph.node_count;
    *trace = (lt_axis_trace){lowering, LT_NEW(zone, traced, count), count};
    if (!trace->nodes)
        return false;
    if (lowering->model->ops->show_axes)
        lowering->model->ops->show_axes(lowering, take_evidence, trace);
    spread(trace, false);
    spread(trace, true);
    return true;
}

void lt_trace_add(lt_axis_trace *trace, const lt_node *node, lt_axis_roles roles) {
    traced *entry = entry_of(trace, node);
    if (entry && !entry->marks.basis && roles.certainty == LT_AXES_KNOWN)
        entry->marks = marks_for(node, roles.channels == LT_NO_CHANNELS ? 0 : 1U << roles.channels, roles.spatial);
}

/* ---- Reading the result ---- */

/* The roles of a tensor of which only the spatial axes are known. A reshape loses the role of an axis of size 1, so a
 * single axis that is left over, apart from the batch, holds the channels. */
static lt_axis_roles roles_beside(unsigned spatial, int rank) {
    unsigned left_over = lt_axis_range(1, rank) & ~spatial;
    if (left_over == 0 || rank < 3)
        return (lt_axis_roles){LT_NO_CHANNELS, spatial, LT_AXES_KNOWN};
    return is_single(left_over) ? (lt_axis_roles){__builtin_ctz(left_over), spatial, LT_AXES_KNOWN} : LT_UNKNOWN_ROLES;
}

/* Whether an image is one row of features, as for a dense layer. The graph then tells none of its axes from another. */
static bool is_flattened(marks own, const lt_shape *shape) {
    for (int axis = 1; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && !(own.channels >> axis & 1U))
            return false;
    return shape->rank > 3 && own.spatial == 0 && __builtin_popcount(own.channels) > 1;
}

bool lt_traced_roles(const lt_axis_trace *trace, const lt_node *node, lt_axis_roles *roles) {
    const traced *entry = entry_of(trace, node);
    marks own = entry ? on_own_axes(entry->marks, node) : (marks){0};
    if (!own.basis || is_flattened(own, &node->shape))
        return false;
    if (own.channels == 0) {
        *roles = roles_beside(own.spatial, node->shape.rank);
    } else if (is_single(own.channels)) {
        *roles = lt_roles_around(&node->shape, __builtin_ctz(own.channels));
        roles->spatial = own.spatial ? own.spatial : roles->spatial;
    } else {
        *roles = node->shape.rank < 3 ? lt_roles_around(&node->shape, -1) : LT_UNKNOWN_ROLES;
    }
    return true;
}
