#include "backends/script/write.h"

#include "backends/script/backend.h"

#include "formats/json_writer.h"
#include "graph/stored.h"
#include "plan/walk.h"

#define PIECE_BYTES 4096

/* A buffer's number encodes its kind and an index. For a whole tensor in the arena (STORE) or in the replayer's own
 * memory (OUTSIDE), the index is a node's id. For a task's ring (OWN) or its partial sums (CARRY), it is the task's
 * position in its stage. */
typedef enum buffer_kind { STORE, OUTSIDE, OWN, CARRY, BUFFER_KINDS } buffer_kind;

typedef struct writer {
    lt_describer describer; /* first, so that its callbacks can cast it back to the writer */
    const lt_plan *plan;
    lt_scripting *scripting;
    lt_writer out; /* The writer's status also records failures other than the callback's. */
    lt_json_writer json;
} writer;

/* ---- Lines: each is a JSON list that starts with its kind ---- */

static void open_list(writer *w) {
    lt_json_begin(&w->json, NULL, '[');
}

static void close_list(writer *w) {
    lt_json_end(&w->json, ']');
}

static void put_word(writer *w, const char *word) {
    lt_json_put_string(&w->json, NULL, word);
}

static void put_integer(writer *w, int64_t value) {
    lt_json_put_integer(&w->json, NULL, value);
}

static void put_integers(writer *w, const int64_t *values, int count) {
    lt_json_put_integers(&w->json, NULL, values, count);
}

static void open_line(writer *w, const char *kind) {
    open_list(w);
    put_word(w, kind);
}

static void close_line(writer *w) {
    close_list(w);
    lt_json_end_line(&w->json);
}

/* ---- Nodes ---- */

/* Numbers are written as their bytes in hexadecimal, which is exact. */
static void describe_numbers(lt_describer *self, const char *name, lt_dtype dtype, const void *values, int64_t count) {
    writer *w = (writer *)self;
    open_list(w);
    put_word(w, name);
    put_word(w, lt_dtype_text(dtype));
    lt_json_put_hex(&w->json, NULL, values, count * lt_dtype_bytes(dtype));
    close_list(w);
}

static void describe_word(lt_describer *self, const char *name, const char *word) {
    writer *w = (writer *)self;
    open_list(w);
    put_word(w, name);
    put_word(w, "word");
    put_word(w, word);
    close_list(w);
}

static void describe_constant(writer *w, const lt_source *source) {
    int64_t piece[PIECE_BYTES / sizeof(int64_t)];
    int64_t count = lt_shape_elements(&source->shape), most = PIECE_BYTES / lt_dtype_bytes(source->dtype);
    lt_stored stored = {.dtype = source->dtype, .shape = source->shape, .storage = source->storage};
    for (int64_t first = 0; first < count && w->out.status == LT_OK; first += most) {
        w->out.status = lt_stored_read(&stored, first, lt_min(most, count - first), source->dtype, piece, w->out.error);
        if (w->out.status == LT_OK)
            describe_numbers(&w->describer, "values", source->dtype, piece, lt_min(most, count - first));
    }
}

static void describe_scan(lt_describer *to, lt_scan scan) {
    lt_describe_integer(to, "line_axes", scan.axis);
    lt_describe_integer(to, "line_axes", scan.state_axis);
    lt_describe_integer(to, "state_bytes", scan.state_bytes);
}

static void describe_node(writer *w, const lt_node *node) {
    const lt_source *source = lt_node_source(node);
    const lt_replay *replay = lt_replay_of(node);
    if (source && source->port.slot == LT_NO_SLOT) {
        describe_constant(w, source);
    } else if (source) {
        w->scripting->describe_slot(w->scripting->context, source->port.slot, &w->describer);
    } else if (replay->describe) {
        replay->describe(node, &w->describer);
    }
    if (node->op->scan)
        describe_scan(&w->describer, node->op->scan(node));
}

static void write_node(writer *w, const lt_node *node) {
    open_line(w, "node");
    put_word(w, node->op->name);
    put_word(w, lt_dtype_text(node->dtype));
    put_integers(w, node->shape.dims, node->shape.rank);
    open_list(w);
    for (int i = 0; i < node->input_count; i++)
        put_integer(w, node->inputs[i]->id);
    close_list(w);
    open_list(w);
    describe_node(w, node);
    close_list(w);
    close_line(w);
}

static void write_output(writer *w, const lt_output *output) {
    open_line(w, "output");
    put_integer(w, output->node->id);
    open_list(w);
    w->scripting->describe_slot(w->scripting->context, output->port.slot, &w->describer);
    close_list(w);
    close_line(w);
}

/* ---- Buffers ---- */

static int64_t buffer_number(buffer_kind kind, int index) {
    return (int64_t)index * BUFFER_KINDS + kind;
}

static int64_t buffer_of(const lt_stage *stage, int t) {
    const lt_task *task = &stage->tasks[t];
    if (!lt_task_is_stored(task))
        return buffer_number(OWN, t);
    return buffer_number(task->home == LT_HOME_BORROWED ? OUTSIDE : STORE, task->node->id);
}

/* Declares a buffer, which replaces any earlier one with the same number. It holds a window of `node`'s tensor: along
 * each axis, index i lies at (i - origin) mod held. */
static void write_buffer(writer *w, int64_t number, const lt_node *node, const int64_t *origin, const lt_shape *held) {
    static const char *const kinds[BUFFER_KINDS] = {"inside", "outside", "inside", "carry"};
    static const int64_t zeros[LT_MAX_RANK];
    open_line(w, "buffer");
    put_integer(w, number);
    put_word(w, kinds[number % BUFFER_KINDS]);
    put_integer(w, node->id);
    put_integers(w, origin ? origin : zeros, held->rank);
    put_integers(w, held->dims, held->rank);
    close_line(w);
}

static void write_whole_buffers(writer *w, const lt_stage *stage) {
    for (int t = 0; t < stage->task_count; t++) {
        const lt_task *task = &stage->tasks[t];
        if (lt_task_is_whole(task) && task->action != LT_USE && task->home != LT_HOME_BORROWED)
            write_buffer(w, buffer_of(stage, t), task->node, NULL, &task->held);
        if (task->carry_bytes > 0 && lt_tiles_divide_sum(task->node, task->tile_axes))
            write_buffer(w, buffer_number(CARRY, t), task->node, NULL, &task->node->shape);
    }
}

/* ---- Steps ---- */

static void put_region(writer *w, const lt_region *region) {
    put_integers(w, region->lo, region->rank);
    put_integers(w, region->hi, region->rank);
}

static void write_copy(writer *w, int64_t from, int64_t to, const lt_region *region) {
    open_line(w, "copy");
    put_integer(w, from);
    put_integer(w, to);
    put_region(w, region);
    close_line(w);
}

static void write_computation(writer *w, const lt_walk *walk, int t, const lt_region *region) {
    const lt_stage *stage = walk->stage;
    const lt_task *task = &stage->tasks[t];
    const lt_node *node = task->node;
    bool in_part = lt_step_carries(task, &walk->cursors[t], region), first = true;
    for (int axis = 0; axis < region->rank; axis++)
        first &= !lt_node_sums(node, axis) || region->lo[axis] == 0;
    lt_cost cost = {0};
    lt_region_cost(node, &w->plan->machine, region, task->algorithm, &cost);

    open_line(w, "compute");
    put_word(w, node->op->adds_in_place && !first ? "add" : "compute");
    put_integer(w, buffer_of(stage, t));
    put_region(w, region);
    lt_region output = lt_output_region(node, region);
    put_region(w, &output);
    put_integer(w, in_part && task->carry_bytes > 0 ? buffer_number(CARRY, t) : -1);
    put_integer(w, cost.scratch_bytes);
    for (int i = 0; i < node->input_count; i++) {
        lt_region need;
        node->op->needs(node, region, i, &need);
        open_list(w);
        put_integer(w, buffer_of(stage, task->inputs[i]));
        put_region(w, &need);
        close_list(w);
    }
    close_line(w);
}

static lt_status write_step(lt_walk *walk, int t, const lt_region *region) {
    writer *w = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    const lt_cursor *cursor = &walk->cursors[t];
    int64_t buffer = buffer_of(walk->stage, t), outside = buffer_number(OUTSIDE, task->node->id);
    if (!lt_task_is_whole(task) && cursor->head == cursor->base) /* the task's first step in this tile */
        write_buffer(w, buffer, task->node, lt_output_region(task->node, &cursor->tile).lo, &task->held);
    if (task->carry_bytes > 0 && cursor->head == cursor->base && !lt_tiles_divide_sum(task->node, task->tile_axes)) {
        lt_region carried = lt_carried_region(task, cursor);
        lt_shape held = lt_region_extent(&carried);
        write_buffer(w, buffer_number(CARRY, t), task->node, carried.lo, &held);
    }
    if (task->action == LT_LOAD) {
        write_copy(w, outside, buffer, region);
        return w->out.status;
    }
    write_computation(w, walk, t, region);
    lt_region result;
    if (task->slot != LT_NO_SLOT && buffer != outside && lt_step_result(walk, task, region, &result))
        write_copy(w, buffer, outside, &result);
    return w->out.status;
}

static lt_status write_stage(writer *w, const lt_stage *stage, lt_heap *heap) {
    lt_zone zone = {.heap = heap};
    lt_walk walk = {
        .stage = stage, .cursors = LT_NEW(&zone, lt_cursor, stage->task_count), .visit = write_step, .context = w};
    write_whole_buffers(w, stage);
    lt_status status = walk.cursors ? lt_walk_stage(&walk) : lt_out_of_memory(w->out.error);
    lt_zone_release(&zone);
    for (int h = 0; h < stage->handover_count; h++) {
        const lt_node *node = stage->handovers[h].task->node;
        lt_region whole = lt_region_whole(&node->shape);
        write_copy(w, buffer_number(STORE, node->id), buffer_number(OUTSIDE, node->id), &whole);
    }
    return status;
}

static void write_graph(writer *w, const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        write_node(w, node);
        if (lt_node_source(node))
            write_buffer(w, buffer_number(OUTSIDE, id), node, NULL, &node->shape);
    }
    for (const lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++) {
        write_output(w, output);
        write_buffer(w, buffer_number(OUTSIDE, output->node->id), output->node, NULL, &output->node->shape);
    }
}

lt_status lt_script_plan(const lt_plan *plan, lt_scripting *scripting, lt_heap *heap, lt_error *error) {
    writer w = {.describer = {describe_numbers, describe_word}, .plan = plan, .scripting = scripting};
    w.out = lt_callback_writer(scripting->write, scripting->user, "the callback that writes a script failed",
                               LT_STACK_BUFFER(PIECE_BYTES), error);
    w.json.out = &w.out;
    open_line(&w, "promise");
    put_integer(&w, scripting->planned_bytes);
    close_line(&w);
    write_graph(&w, &plan->graph);
    for (int s = 0; s < plan->stage_count; s++) {
        if (s == plan->forward_stages) {
            open_line(&w, "pause");
            close_line(&w);
        }
        LT_TRY(write_stage(&w, &plan->stages[s], heap));
    }
    return lt_writer_flush(&w.out);
}
