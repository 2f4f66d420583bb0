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

/* The frames are counted from the start of the present chunk. The part of age 0 is that chunk itself. */
static lt_node *assemble(lt_chunker *c, const lt_track *track, int line, lt_line_nodes nodes, lt_frame_range frames) {
    lt_node *pieces[MOST_PARTS_READ + 2];
    lt_shape part = nodes.source->shape;
    part.dims[track->axis] = nodes.length;
    int count = 0;
    for (int64_t at = frames.first, end = at + frames.count; at < end;) {
        int64_t age = at >= 0 ? 0 : lt_ceil_div(-at, nodes.length), first = -age * nodes.length;
        int64_t next = age == 0 ? end : lt_min(first + nodes.length, end);
        lt_node *whole = age == 0 ? nodes.source : old_part(c, line, age, nodes.source->dtype, &part);
        pieces[count++] = lt_slice_along(c->graph, whole, track->axis, (lt_slice_axis){next - at, at - first, 1});
        at = next;
    }
    return lt_concat(c->graph, pieces, count, track->axis);
}

static int find_line(lt_chunker *c, const lt_track *track, lt_line_nodes nodes) {
    for (int line = 0; line < c->ports->line_count; line++)
        if (c->lines[line].source == nodes.source && c->lines[line].length == nodes.length)
            return line;
    lt_shape part = nodes.source->shape;
    part.dims[track->axis] = nodes.length;
    int line = add_line(c, nodes.source->dtype, &part, nodes);
    lt_frame_range latest = {track->chunk_frames - nodes.length, nodes.length};
    lt_close_loop(c, line, assemble(c, track, line, nodes, latest));
    return line;
}

lt_node *lt_read_frames(lt_chunker *chunker, const lt_track *track, lt_node *source, int64_t earliest,
                        lt_frame_range frames) {
    int64_t chunk = track->chunk_frames, back = track->start - earliest;
    frames.first -= track->start;
    if (failed(chunker) || (frames.first == 0 && frames.count == chunk))
        return source;
    if (track->outer > 1)
        return lt_graph_fail(chunker->graph, LT_ERROR_DATA,
                             "it needs earlier frames of an axis that holds a batch too");
    bool whole_chunks = back > chunk && frames.count <= MOST_PARTS_READ * chunk;
    lt_line_nodes nodes = {source, whole_chunks ? chunk : back};
    return assemble(chunker, track, frames.first < 0 ? find_line(chunker, track, nodes) : -1, nodes, frames);
}
