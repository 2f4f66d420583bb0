/* The adjoint of a separable filter is separable too. Along each axis, the taps of an input are the outputs that read
 * it, with the weights that they read it with. So the weights come from the forward filter's own find_taps. */
#include "ops/window/spread.h"

#include <string.h>

#include "ops/elementwise/map.h"

#define BATCH_OUTPUTS 32
#define BATCH_WEIGHTS 512

/* Rebuilds as much of the forward node as its filter reads. The spread node stands in for the forward node's input,
 * whose shape it has. `*spread` must outlive the result. */
static lt_node forward_node(const lt_node *const *spread) {
    const lt_spread_attrs *attrs = (*spread)->attrs;
    return (lt_node){.op = attrs->forward->op,
                     .attrs = &attrs->filter,
                     .inputs = (lt_node **)spread,
                     .input_count = 1,
                     .shape = (*spread)->inputs[0]->shape};
}

static lt_status spread_infer(lt_node *node, lt_error *error) {
    (void)error;
    const lt_spread_attrs *attrs = node->attrs;
    node->dtype = node->inputs[0]->dtype == LT_F64 ? LT_F64 : LT_F32;
    node->shape = node->inputs[0]->shape;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (attrs->axes[axis].readers)
            node->shape.dims[axis] = attrs->axes[axis].size;
    return LT_OK;
}

static void spread_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    const lt_spread_attrs *attrs = node->attrs;
    lt_node forward = forward_node(&node);
    *need = *region;
    for (int axis = 0; axis < region->rank; axis++) {
        if (!attrs->axes[axis].readers)
            continue;
        lt_taps readers = attrs->forward->find_readers(&forward, axis, region->lo[axis], region->hi[axis]);
        need->lo[axis] = readers.first;
        need->hi[axis] = readers.first + readers.count;
    }
}

/* The taps that are being collected for `count` inputs, starting at `first`. Each input has room for `most` weights. */
typedef struct gathering {
    int64_t first, count, most;
    lt_taps *taps;
    lt_weights weights;
} gathering;

/* Adds one output of the forward filter to the taps of each input that it reads. Outputs must come in order. Those that
 * read the same input are evenly spaced. */
static void add_reader(const gathering *g, const lt_separable_axis *axis, int64_t output, lt_taps taps,
                       const double *weights) {
    int64_t tap = taps.first < g->first ? lt_ceil_div(g->first - taps.first, axis->dilation) : 0;
    for (int64_t i = taps.first + tap * axis->dilation - g->first; tap < taps.count && i < g->count;
         tap++, i += axis->dilation) {
        lt_taps *readers = &g->taps[i];
        if (readers->count == 0)
            readers->first = output;
        double weight = weights ? weights[axis->weight_count > 1 ? tap : 0] : 1;
        lt_set_weight(g->weights, i * g->most + readers->count++, weight);
    }
}

/* Returns the distance between the outputs that read one input, which is dilation / gcd(stride, dilation). Only pools
 * are dilated, and their pace is their stride. */
static int64_t reader_spacing(const lt_separable_axis *axis) {
    return axis->dilation / lt_gcd(axis->dilation, (int64_t)axis->pace);
}

static void find_taps(const lt_separable *filter, const lt_node *node, int axis, int64_t first, int64_t count,
                      lt_taps *taps, lt_weights weights) {
    const lt_spread_attrs *attrs = node->attrs;
    const lt_adjoint_filter *self = (const lt_adjoint_filter *)filter;
    const lt_separable_axis *along = &self->original.axes[axis];
    bool weighs = self->original.combination == LT_TAPS_SUM;
    gathering g = {first, count, filter->axes[axis].weight_count, taps, weights};
    memset(taps, 0, (size_t)count * sizeof *taps);

    lt_taps readers = attrs->forward->find_readers(&self->forward, axis, first, first + count);
    int64_t end = readers.first + readers.count;
    for (int64_t output = readers.first, batch; output < end; output += batch) {
        lt_taps found[BATCH_OUTPUTS];
        double found_weights[BATCH_WEIGHTS];
        batch = lt_min(end - output, lt_min(BATCH_OUTPUTS, BATCH_WEIGHTS / along->weight_count));
        self->original.find_taps(&self->original, &self->forward, axis, output, batch, found,
                                 (lt_weights){found_weights, true});
        for (int64_t i = 0; i < batch; i++)
            add_reader(&g, along, output + i, found[i], weighs ? found_weights + i * along->weight_count : NULL);
    }
}

void lt_spread_filter(const lt_node *node, lt_adjoint_filter *self) {
    const lt_spread_attrs *attrs = node->attrs;
    self->spread = node;
    self->forward = forward_node(&self->spread);
    self->original = attrs->forward->filter_of(&self->forward);
    self->filter = (lt_separable){LT_TAPS_SUM, .find_taps = find_taps};
    for (int axis = 0; axis < self->forward.shape.rank; axis++) {
        if (!attrs->axes[axis].readers)
            continue;
        int64_t spacing = reader_spacing(&self->original.axes[axis]);
        int64_t taps = lt_ceil_div(attrs->axes[axis].readers, spacing);
        double pace = self->original.axes[axis].pace, outputs = (double)self->forward.shape.dims[axis];
        self->filter.axes[axis] = (lt_separable_axis){taps, spacing, taps, pace * outputs > 1 ? 1 / pace : outputs};
    }
}

static bool spread_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    const lt_spread_attrs *old = node->attrs;
    lt_spread_attrs *reordered = attrs;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        reordered->axes[axis] = axis < rank ? old->axes[axis_of[axis]] : (lt_spread_axis){0};
    lt_node forward = forward_node(&node);
    return forward.op->reorder(&forward, rank, axis_of, &reordered->filter);
}

const lt_op lt_op_spread = {
    .kind = LT_OP_SPREAD,
    .name = "spread",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_spread_attrs),
    .infer = spread_infer,
    .needs = spread_needs,
    .reorder = spread_reorder,
};

static int64_t most_readers(const lt_spreadable *forward, const lt_node *node, int axis) {
    int64_t most = 1;
    for (int64_t i = 0; i < node->inputs[0]->shape.dims[axis]; i++)
        most = lt_max(most, forward->find_readers(node, axis, i, i + 1).count);
    return most;
}

lt_node *lt_spread(lt_graph *graph, const lt_spreadable *forward, const lt_node *node, lt_node *gradient) {
    const lt_node *x = node->inputs[0];
    if (lt_shape_elements(&node->shape) == 0 || lt_shape_elements(&x->shape) == 0)
        return lt_filled(graph, x->dtype, &x->shape, 0);
    lt_spread_attrs attrs;
    memset(&attrs, 0, sizeof attrs); /* Passes compare attributes byte by byte. */
    attrs.forward = forward;
    memcpy(&attrs.filter, node->attrs, node->op->attrs_bytes);
    lt_separable filter = forward->filter_of(node);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (filter.axes[axis].weight_count > BATCH_WEIGHTS)
            return lt_graph_fail(graph, LT_ERROR_DATA, "a filter of more than %d taps has no gradient", BATCH_WEIGHTS);
        if (filter.axes[axis].taps)
            attrs.axes[axis] = (lt_spread_axis){x->shape.dims[axis], most_readers(forward, node, axis)};
    }
    gradient = lt_cast(graph, gradient, x->dtype == LT_F64 ? LT_F64 : LT_F32);
    return lt_cast(graph, lt_graph_add(graph, &lt_op_spread, &attrs, &gradient, 1), x->dtype);
}
