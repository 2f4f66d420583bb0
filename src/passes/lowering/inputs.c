#include "passes/lowering/inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "passes/processing/cropping.h"
#include "passes/processing/framing.h"
#include "passes/processing/nodes.h"

static bool fits(const lt_shape *shape, const lt_shape *declared) {
    if (declared->rank < 0)
        return true;
    for (int axis = 0; axis < shape->rank && axis < declared->rank; axis++)
        if (declared->dims[axis] >= 0 && declared->dims[axis] != shape->dims[axis])
            return false;
    return shape->rank == declared->rank;
}

/* Adds the leading axes that the array lacks, or drops the batch axis that the model lacks. */
static lt_shape with_declared_rank(const lt_shape *given, const lt_shape *declared) {
    int missing = declared->rank - given->rank;
    if (declared->rank < 0 || missing < -1 || (missing == -1 && given->dims[0] != 1))
        return *given;
    lt_shape shape = {.rank = declared->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis < missing ? 1 : given->dims[axis - missing];
    return shape;
}

/* Adds the axes that a given array lacks. A bare image or volume lacks its channel axis too, which may be the last.
 * Training counts samples along the first axis, so there only that axis may be missing. */
static lt_shape completed_shape(const lt_processor *processor, int index, const lt_shape *given,
                                const lt_shape *declared) {
    const lt_lowering *lowering = processor->lowering;
    if (lowering->training && declared->rank > given->rank + 1)
        return *given;
    lt_axis_roles roles = lt_caller_roles(processor->processing, index, declared->rank);
    lt_shape shape = *given;
    if (!lowering->training && lt_is_image(roles) && roles.channels == declared->rank - 1 &&
        given->rank == lt_spatial_count(roles) && declared->dims[roles.channels] <= 1)
        shape.dims[shape.rank++] = 1;
    return with_declared_rank(&shape, declared);
}

static bool fits_with_axis_moved(const lt_shape *shape, int from, int to, const lt_shape *declared) {
    lt_shape moved = *shape;
    int step = from < to ? 1 : -1;
    for (int axis = from; axis != to; axis += step)
        moved.dims[axis] = shape->dims[axis + step];
    moved.dims[to] = shape->dims[from];
    return fits(&moved, declared);
}

static const char *advice(const lt_shape *shape, const lt_shape *declared) {
    int last = shape->rank - 1;
    if (last < 2 || shape->rank != declared->rank)
        return "";
    for (int channels = 1; channels >= 0; channels--) { /* an image's channels come first if it has no batch */
        if (fits_with_axis_moved(shape, last, channels, declared))
            return ": the array is channels-last, and the model wants channels first; transpose it or set the layout";
        if (fits_with_axis_moved(shape, channels, last, declared))
            return ": the array is channels-first, and the model wants channels last; transpose it or set the layout";
    }
    return "";
}

/* As lt_shape_text, with the names of dynamic axes: "[batch]x3x[height]x[width]". */
static lt_shape_string declared_text(const lt_declared *declared) {
    lt_shape_string result = {"scalar"};
    size_t used = 0;
    for (int axis = 0; axis < declared->shape.rank; axis++) {
        const char *name = declared->axis_names[axis];
        char size[21];
        if (declared->shape.dims[axis] >= 0)
            (void)snprintf(size, sizeof size, "%" PRId64, declared->shape.dims[axis]);
        else
            (void)snprintf(size, sizeof size, "[%.17s]", name ? name : "any");
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s", axis ? "x" : "", size);
    }
    return result;
}

static lt_node *stored_input(lt_lowering *lowering, const lt_given *given, int slot) {
    lt_node *leaf = lt_given_leaf(&lowering->graph, given, slot);
    if (lowering->training)
        lowering->forward->inputs[slot] = leaf;
    /* NumPy takes any byte but 0 for true, and Pillow writes 255. Most kernels count on 0 or 1, which the OR gives. */
    lt_node *values = given->dtype == LT_BOOL ? lt_binary(&lowering->graph, LT_FN_OR, leaf, leaf) : leaf;
    return lt_in_given_order(&lowering->graph, given, values);
}

/* The shape that an input has to fit. Training takes any number of samples that the graph allows, and the declared
 * number then only serves to explain a failure. */
static lt_shape accepted_shape(lt_lowering *lowering, const lt_declared *declared, const lt_shape *given) {
    lt_shape accepted = declared->shape;
    if (!lowering->training || accepted.rank < 1 || accepted.dims[0] < 0 || accepted.dims[0] == given->dims[0])
        return accepted;
    char text[200];
    (void)snprintf(text, sizeof text,
                   "the model was exported for batches of %" PRId64 " and cannot take one of %" PRId64
                   " (write it with lowtide.torch.export, or keep to whole batches of its size)",
                   accepted.dims[0], given->dims[0]);
    lowering->conflict = lt_zone_string(&lowering->zone, text, strlen(text));
    accepted.dims[0] = given->dims[0];
    return accepted;
}

/* Padding fills a spatial axis up to its declared size, so an input may be shorter than that. */
static void allow_for_padding(const lt_processing *processing, int index, const lt_shape *given, lt_shape *accepted) {
    const lt_port_processing *asked = lt_processing_at(processing, index);
    if ((!asked->pad_to && asked->window.rank == 0) || given->rank != accepted->rank)
        return;
    lt_axis_roles roles = lt_caller_roles(processing, index, given->rank);
    for (int axis = 0; axis < given->rank; axis++)
        if (lt_is_spatial(roles, axis))
            accepted->dims[axis] = lt_min(accepted->dims[axis], given->dims[axis]);
}

/* `shape` is the given one, with the leading axes that it lacked or without its batch axis. */
static void allow_any_length(const lt_given *given, const lt_shape *shape, lt_shape *accepted) {
    for (int axis = 0; axis < accepted->rank; axis++) {
        int given_axis = axis - shape->rank + given->shape.rank;
        if (given_axis >= 0 && given->streamed >> given_axis & 1)
            accepted->dims[axis] = -1;
    }
}

/* `axes` is a mask for a shape of `rank` axes, which ends as the given one does. */
static bool streams_along(const lt_given *given, unsigned axes, int rank) {
    return (axes << (LT_MAX_RANK - rank) & (unsigned)given->streamed << (LT_MAX_RANK - given->shape.rank)) != 0;
}

static lt_node *lower_input(lt_processor *processor, const lt_given *given, int index) {
    lt_lowering *lowering = processor->lowering;
    const lt_processing *processing = processor->processing;
    lt_graph *graph = &lowering->graph;
    const lt_declared *declared = lt_processed_declaration(processing, index);
    const char *origin = given->origin ? given->origin : lowering->model->name;
    if (!lt_shape_valid(&given->shape))
        return lt_graph_fail(graph, LT_ERROR_DATA, "%s: input '%s' has a negative size or too many elements", origin,
                             declared->name);
    lt_shape shape = completed_shape(processor, index, &given->shape, &declared->shape);
    int rank = declared->shape.rank < 0 ? shape.rank : declared->shape.rank;
    if (!lt_require_roles(processor, index, lt_model_roles(processing, index, rank))) {
        lt_error_context(&graph->error, "%s", lowering->model->name);
        return NULL;
    }
    lt_shape accepted = accepted_shape(lowering, declared, &shape);
    lt_shape framed = shape.rank == rank ? lt_framed_shape(processing, index, &shape) : shape;
    bool changed = !lt_shape_equal(&framed, &shape);
    allow_for_padding(processing, index, &framed, &accepted);
    allow_any_length(given, &shape, &accepted);
    if (streams_along(given, lt_framed_axes(processing, index, rank), rank))
        return lt_graph_fail(graph, LT_ERROR_DATA,
                             "%s: input '%.200s' cannot be resized or cropped along the axis of a stream", origin,
                             declared->name);
    if (!fits(&framed, &accepted))
        return lt_graph_fail(graph, LT_ERROR_DATA, "%s: input '%.200s' has shape %s%s, but the model takes %s%s",
                             origin, declared->name, lt_shape_text(changed ? &framed : &given->shape).text,
                             changed ? " once it is resized or cropped" : "", declared_text(declared).text,
                             lt_processing_at(processing, index)->layout ? " in the layout that is set"
                                                                         : advice(&shape, &accepted));
    return lt_processed_input(processor, lt_reshape(graph, stored_input(lowering, given, index), &shape), index,
                              origin);
}

/* The name and the size of an axis. Axes are numbered across the inputs, LT_MAX_RANK to each. The name is NULL unless
 * the axis is dynamic and has one. */
static const char *axis_name(const lt_lowering *lowering, int axis, int64_t *size) {
    int input = axis / LT_MAX_RANK;
    *size = lowering->inputs[input]->shape.dims[axis % LT_MAX_RANK];
    return lowering->model->inputs[input].axis_names[axis % LT_MAX_RANK];
}

/* Axes with the same name should have the same size. But exporters take the names from people, who reuse them freely,
 * so a conflict only serves to explain a failure. */
static void note_conflict(lt_lowering *lowering) {
    const lt_model *model = lowering->model;
    const int axes = (int)lt_min(model->input_count, 64) * LT_MAX_RANK;
    for (int second = 0; second < axes; second++) {
        int64_t first_size, second_size;
        const char *name = axis_name(lowering, second, &second_size);
        for (int first = 0; name && first < second; first++) {
            if (axis_name(lowering, first, &first_size) != name || first_size == second_size)
                continue;
            char text[300];
            (void)snprintf(text, sizeof text,
                           "axis '%.60s' is %" PRId64 " in input '%.60s' but %" PRId64 " in input '%.60s'", name,
                           first_size, model->inputs[first / LT_MAX_RANK].name, second_size,
                           model->inputs[second / LT_MAX_RANK].name);
            lowering->conflict = lt_zone_string(&lowering->zone, text, strlen(text));
            return;
        }
    }
}

lt_status lt_fit_inputs(lt_processor *processor, const lt_given *inputs, lt_error *error) {
    lt_lowering *lowering = processor->lowering;
    for (int i = 0; i < lowering->model->input_count && lt_lowering_ok(lowering); i++)
        lowering->inputs[i] = lower_input(processor, &inputs[i], i);
    if (lt_lowering_ok(lowering)) {
        note_conflict(lowering);
        lt_measure_growth(processor);
    }
    return lt_graph_status(&lowering->graph, error);
}

lt_status lt_start_shape_lowering(const lt_model *model, const lt_given *inputs, bool eval, lt_heap *heap,
                                  lt_lowering **lowering, lt_error *error) {
    *lowering = NULL;
    lt_lowering *started = lt_lowering_new(model, heap);
    if (!started)
        return lt_out_of_memory(error);
    started->eval = eval;
    started->shapes_only = true;
    lt_processor processor = {.lowering = started, .processing = &(lt_processing){.model = model}};
    lt_status status = lt_fit_inputs(&processor, inputs, error);
    if (status == LT_OK)
        *lowering = started;
    else
        lt_lowering_free(started);
    return status;
}
