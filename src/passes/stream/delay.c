#include "passes/stream/delay.h"

#include "ops/copy/arrange.h"

/* A line whose parts are whole chunks never copies a frame twice, but each part that is read is an input of the graph.
 * A read of more parts than this gets a line with one long part, which every chunk writes anew. */
#define MOST_PARTS_READ 15

static void *grown(lt_chunker *c, lt_zone *zone, void *items, int count, int *capacity, size_t size) {
    void *larger = lt_zone_grow(zone, items, count, capacity, size);
    if (!larger && c->graph->error.status == LT_OK)
        lt_out_of_memory(&c->graph->error);
    return larger ? larger : items;
}

#define GROW(c, zone, items, count, capacity) ((items) = grown(c, zone, items, count, &(capacity), sizeof(items)[0]))

static bool failed(const lt_chunker *c) {
    return c->graph->error.status != LT_OK;
}

lt_node *lt_add_cue(lt_chunker *chunker, lt_cue cue, int axis, int rank) {
    lt_chunk_ports *ports = chunker->ports;
    GROW(chunker, chunker->request.zone, ports->cues, ports->cue_count, chunker->cue_capacity);
    if (failed(chunker))
        return NULL;
    cue.slot = ports->slot_count++;
    ports->cues[ports->cue_count++] = cue;
    lt_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? cue.frames.count : 1;
    return lt_graph_input(chunker->graph, lt_cue_dtype(&cue), &shape, (lt_port){.slot = cue.slot, .in_memory = true});
}

/* ---- Lines ---- */

static int add_line(lt_chunker *c, lt_dtype dtype, const lt_shape *part, lt_line_nodes nodes) {
    lt_chunk_ports *ports = c->ports;
    GROW(c, c->request.zone, ports->lines, ports->line_count, c->line_capacity);
    GROW(c, &c->scratch, c->lines, ports->line_count, c->line_node_capacity);
    if (failed(c))
        return -1;
    c->lines[ports->line_count] = nodes;
    ports->lines[ports->line_count] = (lt_delay_line){lt_shape_elements(part) * lt_dtype_bytes(dtype), 0};
    return ports->line_count++;
}

static lt_port add_port(lt_chunker *c, int line, int64_t age) {
    lt_chunk_ports *ports = c->ports;
    GROW(c, c->request.zone, ports->parts, ports->part_count, c->part_capacity);
    GROW(c, &c->scratch, c->part_leaves, ports->part_count, c->leaf_capacity);
    if (failed(c))
        return (lt_port){0};
    ports->parts[ports->part_count++] = (lt_line_port){ports->slot_count, line, age};
    ports->lines[line].depth = lt_max(ports->lines[line].depth, age);
    return (lt_port){.slot = ports->slot_count++, .in_memory = true, .on_device = c->request.state_on_device};
}

static lt_node *old_part(lt_chunker *c, int line, int64_t age, lt_dtype dtype, const lt_shape *shape) {
    for (int i = c->ports->part_count - 1; i >= 0; i--)
        if (c->ports->parts[i].line == line && c->ports->parts[i].age == age)
            return c->part_leaves[i];
    lt_node *leaf = lt_graph_input(c->graph, dtype, shape, add_port(c, line, age));
    if (leaf)
        c->part_leaves[c->ports->part_count - 1] = leaf;
    return leaf;
}

lt_node *lt_open_loop(lt_chunker *chunker, lt_dtype dtype, const lt_shape *shape, int *line) {
    *line = add_line(chunker, dtype, shape, (lt_line_nodes){0});
    return old_part(chunker, *line, 1, dtype, shape);
}

void lt_close_loop(lt_chunker *chunker, int line, lt_node *value) {
    lt_graph_output(chunker->graph, value, add_port(chunker, line, 0));
}

/* ---- Frames ---- */

/* The operand whose order of axes a node's result is likely to get, or NULL if the node sets the order itself. */
static const lt_node *order_giver(const lt_node *node) {
    const lt_node *latest = NULL;
    for (int i = 0; (node->op->reorder || node->op == &lt_op_transpose) && i < node->input_count; i++)
        if (!latest || lt_shape_elements(&node->inputs[i]->shape) >= lt_shape_elements(&latest->shape))
            latest = node->inputs[i];
    return latest;
}

/* The layout pass leaves a graph's inputs and outputs as they are. So a line keeps its frames in the order in which
 * they were made, which is channels-last after a convolution, and not in the model's. */
static void find_order(const lt_frame_source *source, int *order) {
    int rank = source->chunk->shape.rank, place[LT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        place[axis] = axis;
    for (const lt_node *node = source->chunk; node && !source->fixed_order; node = order_giver(node))
        for (int axis = 0; node->op == &lt_op_transpose && axis < rank; axis++)
            place[axis] = lt_transpose_order(node)[place[axis]];
    for (int axis = 0; axis < rank; axis++)
        order[place[axis]] = axis;
}

static lt_shape stored_shape(const lt_line_nodes *nodes, int time_axis) {
    lt_shape shape = nodes->source->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] =
            nodes->order[axis] == time_axis ? nodes->length : nodes->source->shape.dims[nodes->order[axis]];
    return shape;
}

static lt_node *earlier_frames(lt_chunker *c, int line, int64_t age, int time_axis) {
    if (failed(c))
        return NULL;
    lt_line_nodes nodes = c->lines[line];
    lt_shape shape = stored_shape(&nodes, time_axis);
    int back[LT_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        back[nodes.order[axis]] = axis;
    return lt_transpose(c->graph, old_part(c, line, age, nodes.source->dtype, &shape), back);
}

/* The frames are counted from the start of the present chunk. The part of age 0 is that chunk itself. */
static lt_node *assemble(lt_chunker *c, int axis, int line, const lt_line_nodes *nodes, lt_frame_range frames) {
    lt_node *pieces[MOST_PARTS_READ + 2];
    int count = 0;
    for (int64_t at = frames.first, end = at + frames.count; at < end;) {
        int64_t age = at >= 0 ? 0 : lt_ceil_div(-at, nodes->length), first = -age * nodes->length;
        int64_t next = age == 0 ? end : lt_min(first + nodes->length, end);
        lt_node *whole = age == 0 ? nodes->source : earlier_frames(c, line, age, axis);
        pieces[count++] = lt_slice_along(c->graph, whole, axis, (lt_slice_axis){next - at, at - first, 1});
        at = next;
    }
    return lt_concat(c->graph, pieces, count, axis);
}

static int find_line(lt_chunker *c, const lt_frame_source *source, lt_line_nodes nodes) {
    for (int line = 0; line < c->ports->line_count; line++)
        if (c->lines[line].source == nodes.source && c->lines[line].length == nodes.length)
            return line;
    find_order(source, nodes.order);
    lt_shape part = stored_shape(&nodes, source->track->axis);
    int line = add_line(c, nodes.source->dtype, &part, nodes);
    lt_frame_range latest = {source->track->chunk_frames - nodes.length, nodes.length};
    lt_close_loop(c, line, lt_transpose(c->graph, assemble(c, source->track->axis, line, &nodes, latest), nodes.order));
    return line;
}

lt_node *lt_read_frames(lt_chunker *chunker, const lt_frame_source *source, lt_frame_range frames) {
    const lt_track *track = source->track;
    int64_t chunk = track->chunk_frames, back = track->start - source->earliest;
    frames.first -= track->start;
    if (failed(chunker) || (frames.first == 0 && frames.count == chunk))
        return source->chunk;
    if (track->outer > 1)
        return lt_graph_fail(chunker->graph, LT_ERROR_DATA,
                             "it needs earlier frames of an axis that holds a batch too");
    bool whole_chunks = back > chunk && frames.count <= MOST_PARTS_READ * chunk;
    lt_line_nodes nodes = {source->chunk, whole_chunks ? chunk : back, {0}};
    return assemble(chunker, track->axis, frames.first < 0 ? find_line(chunker, source, nodes) : -1, &nodes, frames);
}
