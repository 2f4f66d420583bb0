#include "passes/stream/chunk.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/elementwise/iota.h"
#include "ops/elementwise/random.h"
#include "ops/index/index.h"
#include "ops/recurrent/recurrent.h"
#include "ops/reduce/reduce.h"
#include "passes/stream/delay.h"
#include "passes/stream/lengths.h"
#include "passes/stream/motion.h"

/* One node of the whole recording's graph, while it is rewritten. */
typedef struct step {
    lt_chunker *chunker;
    lt_graph *graph;
    const lt_node *node;
    const lt_track *track;
    lt_frame_range read; /* The frames of its operands that chunk 0 reads. */
    lt_frames_given placement;
} step;

/* Makes sure that the chunk with this frame of a track is computed. */
static void start_by(lt_chunker *c, const lt_track *track, int64_t frame) {
    c->ports->first_chunk = lt_min(c->ports->first_chunk, lt_floor_div(frame - track->start, track->chunk_frames));
}

static lt_node *mask_of(const step *s, const lt_node *operand, lt_frame_range frames, int64_t before, int64_t after) {
    lt_cue cue = {LT_CUE_MASK, .track = operand->id, .frames = frames, .before = before, .after = after};
    return lt_add_cue(s->chunker, cue, s->chunker->tracks[operand->id].axis, operand->shape.rank);
}

/* ---- What a node reads outside its operand ---- */

static lt_node *lowest_value(lt_graph *graph, lt_dtype dtype) {
    return lt_scalar(graph, dtype, dtype == LT_U8 ? 0 : dtype == LT_I8 ? INT8_MIN : -INFINITY);
}

static bool is_zero(const unsigned char *bytes, int64_t count) {
    while (count > 0 && bytes[count - 1] == 0)
        count--;
    return count == 0;
}

/* Returns the scalar that the node takes for its padding, or NULL for zero. */
static lt_node *fill_of(const step *s, lt_dtype dtype) {
    const lt_node *node = s->node;
    if (node->op->kind == LT_OP_SLICE) {
        const unsigned char *fill = ((const lt_slice_attrs *)node->attrs)->fill;
        return is_zero(fill, lt_dtype_bytes(dtype)) ? NULL : lt_graph_literal(s->graph, dtype, &(lt_shape){0}, fill);
    }
    if (node->op->kind == LT_OP_POOL && ((const lt_pool_attrs *)node->attrs)->pooling == LT_POOL_MAX)
        return lowest_value(s->graph, dtype);
    const lt_node *zero = node->op->kind == LT_OP_INTEGER_PRODUCT ? lt_integer_spec_of(node).input_zero : NULL;
    return zero ? lt_cast(s->graph, s->chunker->chunks[zero->id], dtype) : NULL;
}

static bool pads_with_fill(const lt_track *track) {
    lt_motion motion = track->motion;
    bool slices = motion == LT_SLICED && track->border == LT_BORDER_FILL;
    return track->pads && (slices || motion == LT_CONVOLVED || motion == LT_POOLED);
}

/* The operand's chunk, with the node's padding in place of the frames outside the recording. */
static lt_node *filled_chunk(const step *s, const lt_node *operand) {
    const lt_track *track = &s->chunker->tracks[operand->id];
    lt_node *fill = fill_of(s, operand->dtype);
    if (fill)
        start_by(s->chunker, track, lt_first_read(&s->track->reach, 0));
    lt_node *inside = mask_of(s, operand, (lt_frame_range){track->start, track->chunk_frames}, 0, 0);
    return lt_select(s->graph, inside, s->chunker->chunks[operand->id],
                     fill ? fill : lt_scalar(s->graph, operand->dtype, 0));
}

/* Appends the fixed frames of a concat to a table, and counts them in the cue. */
static lt_node *with_fixed_frames(const step *s, const lt_node *operand, lt_node *table, lt_cue *cue) {
    lt_node *parts[LT_MAX_INPUTS] = {table};
    for (int i = 0, count = 1; i < s->node->input_count; i++)
        if (s->node->inputs[i] != operand)
            parts[count++] = s->chunker->chunks[s->node->inputs[i]->id];
    cue->before = -s->track->reach.first;
    cue->after = s->track->pad_after;
    return lt_concat(s->graph, parts, s->node->input_count, s->track->axis);
}

/* Reads frames of which those near the recording's ends are copies of others. */
static lt_node *read_by_cue(const step *s, const lt_node *operand, lt_frame_source source, lt_cue cue) {
    const lt_track *tracks = s->chunker->tracks, *track = &tracks[operand->id];
    int64_t back = cue.clamps ? s->track->overhang : 0;
    if (cue.padding != LT_NO_TRACK)
        back += 2 * tracks[cue.padding].overhang;
    cue.table.first = s->read.first - back;
    cue.table.count = track->start + track->chunk_frames - cue.table.first;
    source.earliest = cue.table.first;
    lt_node *table = lt_read_frames(s->chunker, &source, cue.table);
    if (s->track->motion == LT_JOINED)
        table = with_fixed_frames(s, operand, table, &cue);
    return lt_gather(s->graph, table, lt_add_cue(s->chunker, cue, track->axis, operand->shape.rank), track->axis);
}

/* ---- Operands ---- */

/* A widely dilated filter reads few of the frames that it spans. It gets only those, side by side. */
static lt_node *read_taps(step *s, const lt_frame_source *source) {
    const lt_track *track = s->track;
    int64_t each = (track->chunk_frames - 1) * track->reach.down + 1;
    if (each >= track->dilation || track->taps > LT_MAX_INPUTS || track->motion != LT_CONVOLVED)
        return lt_read_frames(s->chunker, source, s->read);
    lt_node *taps[LT_MAX_INPUTS];
    for (int i = 0; i < track->taps; i++)
        taps[i] = lt_read_frames(s->chunker, source, (lt_frame_range){s->read.first + i * track->dilation, each});
    s->placement.dilation = each;
    return lt_concat(s->graph, taps, (int)track->taps, track->axis);
}

static lt_node *read_operand(step *s, const lt_node *operand) {
    const lt_track *track = &s->chunker->tracks[operand->id];
    if (!lt_track_grows(track) || lt_ignores_time_of(track, s->track->outer))
        return s->chunker->chunks[operand->id];
    lt_frame_source source = {track,
                              pads_with_fill(s->track) ? filled_chunk(s, operand) : s->chunker->chunks[operand->id],
                              s->read.first, .fixed_order = s->track->motion == LT_CONVOLVED};
    lt_cue cue = {LT_CUE_SOURCES, .track = operand->id, .frames = s->read,
                  .clamps = s->track->motion == LT_RESAMPLED && s->track->pads,
                  .padding = lt_padding_to_supply(s->track, track)};
    if (cue.clamps || cue.padding != LT_NO_TRACK || s->track->motion == LT_JOINED)
        return read_by_cue(s, operand, source, cue);
    return read_taps(s, &source);
}

/* A convolution's packing node repeats its dilation. */
static lt_node *repacked(const step *s, const lt_node *pack, lt_node *weights) {
    if (s->track->motion != LT_CONVOLVED)
        return lt_graph_clone(s->graph, pack, &weights);
    lt_pack_integers_attrs attrs = {.filters = *(const lt_pack_filters_attrs *)pack->attrs, .form = LT_FILTERS};
    attrs.filters.dilation[s->track->axis - 1] = s->placement.dilation;
    return lt_graph_add(s->graph, pack->op, &attrs, &weights, 1);
}

static void read_operands(step *s, lt_node **inputs) {
    for (int i = 0; i < s->node->input_count; i++) {
        inputs[i] = read_operand(s, lt_unpacked_input(s->node, i));
        if (s->node->inputs[i]->op->packs)
            inputs[i] = repacked(s, s->node->inputs[i], inputs[i]);
    }
}

/* ---- Nodes ---- */

static lt_shape chunk_shape(const step *s) {
    lt_shape shape = s->node->shape;
    shape.dims[s->track->axis] = s->track->chunk_frames * s->track->outer;
    return shape;
}

static lt_node *placed(const step *s, lt_node *const *inputs) {
    lt_part_attrs room;
    lt_node model = *s->node;
    model.attrs = lt_placed_attrs(s->node, s->track, &s->placement, &room);
    return s->graph->error.status == LT_OK ? lt_graph_clone(s->graph, &model, inputs) : NULL;
}

static lt_node *pushed(const step *s) {
    lt_shape shape = chunk_shape(s), stored = shape;
    stored.dims[0] = shape.dims[s->track->axis];
    for (int axis = 0; axis < s->track->axis; axis++)
        stored.dims[axis + 1] = shape.dims[axis];
    lt_port port = {.slot = lt_node_source(s->node)->port.slot, .in_memory = true};
    return lt_move_axis(s->graph, lt_graph_input(s->graph, s->node->dtype, &stored, port), 0, s->track->axis);
}

static lt_node *generated(const step *s, lt_node *const *inputs) {
    if (s->node->op->kind == LT_OP_SLICE)
        return placed(s, inputs);
    lt_cue cue = {LT_CUE_POSITION, .track = s->node->id, .frames = {s->track->start, 1}};
    lt_node *position = lt_add_cue(s->chunker, cue, 0, 0);
    if (s->node->op->kind == LT_OP_IOTA)
        return lt_binary(s->graph, LT_FN_ADD, lt_iota(s->graph, s->track->chunk_frames), position);
    lt_shape shape = chunk_shape(s);
    uint64_t stream = ((const lt_random_attrs *)s->node->attrs)->stream;
    return lt_random(s->graph, lt_binary(s->graph, LT_FN_ADD, inputs[0], position), stream, &shape);
}

/* The frames that were read may hold more elements than the chunk, if the two do not begin together. */
static lt_node *reshaped(const step *s, lt_node *x) {
    lt_shape shape = chunk_shape(s);
    if (!x || lt_shape_elements(&x->shape) == lt_shape_elements(&shape))
        return lt_reshape(s->graph, x, &shape);
    const lt_reach *reach = &s->track->reach;
    int64_t rows = lt_elements_between(&shape, 0, s->track->axis) * s->track->outer;
    int64_t unit = lt_elements_between(&shape, s->track->axis + 1, shape.rank) / reach->down;
    lt_slice_axis kept = {lt_shape_elements(&shape) / rows,
                          (s->track->start * reach->down - s->read.first * reach->up) * unit, 1};
    x = lt_reshape(s->graph, x, &(lt_shape){2, {rows, lt_shape_elements(&x->shape) / rows}});
    return lt_reshape(s->graph, lt_slice_along(s->graph, x, 1, kept), &shape);
}

/* In a chunk, a mean counts the padding too. This divides it by the share of its taps that really count. */
static lt_node *pooled(const step *s, lt_node *const *inputs) {
    lt_node *y = placed(s, inputs);
    const lt_pool_attrs *attrs = s->node->attrs;
    if (!y || attrs->pooling < LT_POOL_MEAN || s->track->outer > 1)
        return y;
    int axis = s->track->axis;
    const lt_window *window = &attrs->axes[axis];
    int64_t padding = attrs->pooling == LT_POOL_MEAN_PADDED;
    lt_node *counts =
        mask_of(s, s->node->inputs[0], s->read, padding * window->pad_before, padding * window->pad_after);
    lt_pool_attrs along = {.pooling = LT_POOL_MEAN};
    along.axes[axis] = ((const lt_pool_attrs *)y->attrs)->axes[axis];
    lt_node *share = lt_pool(s->graph, lt_cast(s->graph, counts, y->dtype), &along);
    return lt_binary(s->graph, LT_FN_DIV, y, lt_by_number(s->graph, LT_FN_MAX, share, 0.5 / (double)window->taps));
}

/* The running sum has 64 bits, as it has inside the primitive. */
static lt_node *summed(const step *s, lt_node *x) {
    if (!x)
        return NULL;
    int axis = s->track->axis, line;
    lt_dtype dtype = x->dtype == LT_F32 ? LT_F64 : x->dtype;
    lt_shape one = x->shape;
    one.dims[axis] = 1;
    x = lt_cast(s->graph, lt_masked(s->graph, mask_of(s, s->node, s->read, 0, 0), x, 0), dtype);
    lt_node *sums = lt_binary(s->graph, LT_FN_ADD, lt_cumulative_sum(s->graph, x, axis),
                              lt_open_loop(s->chunker, dtype, &one, &line));
    lt_close_loop(s->chunker, line, lt_pick(s->graph, sums, axis, s->track->chunk_frames - 1));
    return lt_cast(s->graph, sums, s->node->dtype);
}

/* Steps before the recording leave the state alone, so it is the initial one up to the chunk with the first frame. */
static lt_node *recurred(const step *s, lt_node **inputs) {
    lt_recurrent_attrs attrs = *(const lt_recurrent_attrs *)s->node->attrs;
    const lt_node *initial = s->node->inputs[LT_RECURRENT_INITIAL];
    int count = s->node->input_count, line;
    lt_node *inside = mask_of(s, s->node, s->read, 0, 0);
    lt_shape mask_shape = {3, {initial->shape.dims[LT_BATCH_AXIS], s->read.count, 1}};
    if (attrs.mask)
        inside = lt_binary(s->graph, LT_FN_AND, inside, inputs[attrs.mask]);
    else
        attrs.mask = count++;
    inputs[attrs.mask] = lt_broadcast(s->graph, inside, &mask_shape);
    lt_node *begun = mask_of(s, s->node, (lt_frame_range){s->read.first - 1, 1}, 0, 0);
    lt_node *previous = lt_open_loop(s->chunker, initial->dtype, &initial->shape, &line);
    inputs[LT_RECURRENT_INITIAL] = lt_select(s->graph, begun, previous, inputs[LT_RECURRENT_INITIAL]);
    lt_node *states = lt_graph_add(s->graph, s->node->op, &attrs, inputs, count);
    lt_close_loop(s->chunker, line, lt_final_state(s->graph, states));
    return states;
}

/* The operand whose values can make a node fail, or -1. */
static int checked_input(const lt_node *node) {
    lt_op_kind kind = node->op->kind;
    return kind == LT_OP_GATHER ? 1 : kind == LT_OP_TYPE_CHECK || kind == LT_OP_RANGE_CHECK ? 0 : -1;
}

/* Frames that no output reads may hold anything, such as NaN from silence. They are zeroed before they are checked. */
static void zero_unknown_frames(const step *s, lt_node **inputs) {
    int input = checked_input(s->node);
    const lt_track *track = input < 0 ? NULL : &s->chunker->tracks[s->node->inputs[input]->id];
    if (!track || !lt_track_grows(track) || track->uniform || !inputs[input])
        return;
    lt_cue cue = {LT_CUE_KNOWN, .track = s->node->id, .frames = s->read, .before = -s->track->first_used};
    lt_node *known =
        lt_broadcast(s->graph, lt_add_cue(s->chunker, cue, 1, 2), &(lt_shape){2, {track->outer, s->read.count}});
    known = lt_laid_along(s->graph, known, track->axis, inputs[input]->shape.rank);
    inputs[input] = lt_masked(s->graph, known, inputs[input], 0);
}

static lt_node *chunk_of(step *s) {
    if (s->track->motion == LT_JOINED)
        return read_operand(s, s->chunker->request.whole->nodes[s->track->operands[0]]);
    lt_node *inputs[LT_MAX_INPUTS] = {0};
    read_operands(s, inputs);
    zero_unknown_frames(s, inputs);
    switch (s->track->motion) {
    case LT_PUSHED:
        return pushed(s);
    case LT_GENERATED:
        return generated(s, inputs);
    case LT_RESHAPED:
        return reshaped(s, inputs[0]);
    case LT_POOLED:
        return pooled(s, inputs);
    case LT_SCANNED:
        return s->node->op->kind == LT_OP_RECURRENT ? recurred(s, inputs) : summed(s, inputs[0]);
    default:
        return placed(s, inputs);
    }
}

static lt_node *rewrite_node(lt_chunker *c, const lt_node *node) {
    const lt_track *track = &c->tracks[node->id];
    int64_t first = lt_first_read(&track->reach, track->start);
    step s = {.chunker = c,
              .graph = c->graph,
              .node = node,
              .track = track,
              .read = {first, lt_last_read(&track->reach, track->start + track->chunk_frames - 1) + 1 - first},
              .placement = {track->start, track->chunk_frames, first, track->dilation}};
    lt_node *chunk = chunk_of(&s);
    if (!chunk)
        return NULL;
    start_by(c, track, 0);
    lt_shape shape = chunk_shape(&s);
    return lt_shape_equal(&chunk->shape, &shape)
               ? chunk
               : lt_graph_fail(c->graph, LT_ERROR_DATA, "it is made for the length of the whole recording");
}

static lt_node *copy_node(lt_chunker *c, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        lt_node *operand = c->chunks[lt_unpacked_input(node, i)->id];
        inputs[i] = node->inputs[i]->op->packs ? lt_graph_clone(c->graph, node->inputs[i], &operand) : operand;
    }
    return c->graph->error.status == LT_OK ? lt_graph_clone(c->graph, node, inputs) : NULL;
}

/* Each of the first frames comes from the chunk that has it, and from a loop ever after. */
static lt_node *held(lt_chunker *c, const lt_node *node) {
    const lt_node *operand = node->inputs[0];
    int axis = c->tracks[operand->id].axis, line;
    lt_shape shape = operand->shape;
    shape.dims[axis] = c->tracks[node->id].held_frames;
    lt_node *parts[] = {c->chunks[operand->id], lt_open_loop(c, operand->dtype, &shape, &line)};
    lt_node *rows =
        lt_add_cue(c, (lt_cue){LT_CUE_HELD, .track = operand->id, .frames = {0, shape.dims[axis]}}, axis, shape.rank);
    lt_node *frames = lt_gather(c->graph, lt_concat(c->graph, parts, 2, axis), rows, axis);
    lt_close_loop(c, line, frames);
    return c->graph->error.status == LT_OK ? lt_graph_clone(c->graph, node, &frames) : NULL;
}

static void rewrite_graph(lt_chunker *c) {
    const lt_graph *whole = c->request.whole;
    for (int id = 0; id < whole->node_count && c->graph->error.status == LT_OK; id++) {
        const lt_node *node = whole->nodes[id];
        lt_graph_attribute(c->graph, node);
        if (c->tracks[id].motion == LT_HELD)
            c->chunks[id] = held(c, node);
        else if (c->tracks[id].motion != LT_UNUSED && !node->op->packs)
            c->chunks[id] = lt_track_grows(&c->tracks[id]) ? rewrite_node(c, node) : copy_node(c, node);
    }
    for (int i = 0; i < whole->output_count && c->graph->error.status == LT_OK; i++) {
        const lt_output *output = &whole->outputs[i];
        lt_graph_attribute(c->graph, output->node);
        lt_node *frames = lt_move_axis(c->graph, c->chunks[output->node->id], c->tracks[output->node->id].axis, 0);
        lt_graph_output(c->graph, frames, (lt_port){.slot = output->port.slot, .in_memory = true});
    }
}

lt_status lt_make_chunk_graph(const lt_chunk_request *request, lt_graph *graph, lt_chunk_ports *ports,
                              lt_error *error) {
    *ports = (lt_chunk_ports){.slot_count = request->first_free_slot};
    lt_chunker chunker = {.request = *request,
                          .tracks = request->timeline->tracks,
                          .graph = graph,
                          .ports = ports,
                          .scratch = {.heap = graph->zone.heap}};
    chunker.chunks = LT_NEW(&chunker.scratch, lt_node *, request->whole->node_count);
    if (!chunker.chunks)
        return lt_out_of_memory(error);
    rewrite_graph(&chunker);
    lt_zone_release(&chunker.scratch);
    return lt_graph_status(graph, error);
}
