#include "session/codecs.h"

#include "base/new_file.h"
#include "base/options.h"
#include "ops/compose.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/check.h"
#include "passes/processing/nodes.h"
#include "session/bind.h"
#include "session/lent_files.h"

/* The estimated time for the caller to decode one byte. It lies between those of JPEG and PNG decoders. */
#define DECODE_BYTE_SECONDS 4e-9F

/* ---- Settings ---- */

lt_status lt_session_reserve(lt_session *session, int64_t bytes, lt_error *error) {
    if (!session || bytes < -session->options.reserved_bytes ||
        bytes > LT_MAX_RESERVED_BYTES - session->options.reserved_bytes)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_reserve needs a session and a size");
    session->options.reserved_bytes += bytes;
    return LT_OK;
}

lt_status lt_set_input_source(lt_session *session, int index, const lt_file *file, bool sequential, lt_error *error) {
    lt_binding *input;
    LT_TRY(lt_find_binding(session, false, index, file, &input, error));
    input->source = file;
    input->sequential = sequential;
    return LT_OK;
}

lt_status lt_set_output_encoder(lt_session *session, int index, const lt_encoder *encoder, lt_error *error) {
    lt_encoder copy;
    lt_binding *output;
    LT_TRY(lt_copy_options(&copy, sizeof copy, encoder, error));
    LT_TRY(lt_find_binding(session, true, index, !encoder || (copy.measure && !copy.encode != !copy.transcode), &output,
                           error));
    if (session->owned)
        return lt_fail(error, LT_ERROR_USAGE, "a trainer's outputs have no encoders");
    output->encoder = copy;
    output->encoder_number++;
    return LT_OK;
}

/* ---- Graphs ---- */

/* Returns NULL for a slot that is neither an input nor an output. */
static lt_binding *binding_of(const lt_session *session, int slot) {
    return slot != LT_NO_SLOT && slot < lt_binding_count(session) ? &session->bindings[slot] : NULL;
}

static lt_dtype encoded_type(double byte_scale, lt_dtype dtype) {
    return byte_scale == 0 || dtype == LT_U16 ? dtype : LT_U8;
}

/* Floats and bools are intensities, so they are scaled, rounded and clipped. Integers may be labels, so one that does
 * not fit in a byte fails the run, and so does NaN. */
lt_node *lt_scaled_to_bytes(lt_graph *graph, const lt_output *output, double scale) {
    lt_node *x = output->node;
    if (encoded_type(scale, x->dtype) == x->dtype)
        return x;
    graph->layer = x->layer;
    graph->precision = LT_F32;
    if (lt_dtype_is_float(x->dtype) || x->dtype == LT_BOOL) {
        x = lt_by_number(graph, LT_FN_MUL, lt_cast(graph, x, LT_F32), scale);
        x = lt_unary(graph, LT_FN_ROUND, lt_limited(graph, x, 0, UINT8_MAX));
    }
    return lt_checked_cast(graph, x, LT_U8, output->port.slot);
}

void lt_convert_for_encoders(const lt_session *session, lt_graph *graph) {
    for (lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++) {
        lt_binding *binding = binding_of(session, output->port.slot);
        if (!binding || !lt_is_encoded(binding))
            continue;
        binding->labels =
            lt_processing_at(&session->processing, output->port.slot)->argmax || lt_holds_labels(output->node);
        output->node = lt_scaled_to_bytes(graph, output, binding->encoder.byte_scale);
    }
}

/* An encoded output gets a copy as its last node, and only that copy has to run in row-major order. The planner may end
 * a stage before the copy, compute the tensor in any order, and hold it whole in its final and smallest type. */
void lt_mark_sequential_ports(const lt_session *session, lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++) {
        lt_source *source = (lt_source *)lt_node_source(graph->nodes[id]);
        const lt_binding *binding = source ? binding_of(session, source->port.slot) : NULL;
        if (!binding || !lt_is_sequential(binding))
            continue;
        source->port.sequential = true;
        source->port.decode_byte_seconds = DECODE_BYTE_SECONDS;
    }
    for (lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++) {
        const lt_binding *binding = binding_of(session, output->port.slot);
        if (!binding || !lt_is_encoded_in_order(binding))
            continue;
        lt_slice_attrs whole = lt_slice_whole(&output->node->shape);
        lt_graph_attribute(graph, output->node);
        output->node = lt_graph_add(graph, &lt_op_slice, &whole, &output->node, 1);
        output->port.sequential = true;
    }
}

/* ---- Encoding ---- */

lt_status lt_measure_encoding(const lt_binding *output, lt_dtype dtype, const lt_shape *shape, int64_t *bytes,
                              lt_error *error) {
    const lt_encoder *encoder = &output->encoder;
    lt_tensor_info tensor = {
        output->declared.name, encoded_type(encoder->byte_scale, dtype), *shape, output->path, NULL,
        output->declared.form};
    *bytes = lt_is_encoded(output) ? encoder->measure(encoder->user, &tensor) : 0;
    if (*bytes >= 0 && *bytes <= LT_MAX_RESERVED_BYTES)
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "%s: the encoder refuses output '%s', which is %s %s", output->path,
                   tensor.name, lt_shape_text(shape).text, lt_dtype_name(tensor.dtype));
}

/* Fails for a region that is out of order. A faulty plan would otherwise give a valid file with scrambled elements. */
static int encode_region(void *user, const lt_region *region, void *data) {
    lt_binding *output = user;
    int64_t first = 0;
    for (int axis = 0; axis < region->rank; axis++)
        first = first * output->actual.shape.dims[axis] + region->lo[axis];
    if (first != output->encoded_count)
        return 1;
    lt_shape extent = lt_region_extent(region);
    output->encoded_count += lt_shape_elements(&extent);
    size_t bytes = (size_t)lt_shape_elements(&extent) * lt_dtype_size(output->actual.dtype);
    return output->encoder.encode(output->encoder.user, &output->encoding, data, bytes);
}

static lt_status hold_elements(lt_session *session, lt_binding *output, lt_storage *storage, lt_error *error) {
    LT_TRY(lt_file_temporary(&session->open_files, lt_folder_of(output->path).text, &output->elements, error));
    output->encoding.elements = output->elements;
    *storage = (lt_storage){.file = output->elements};
    return lt_file_reserve(output->elements, (int64_t)lt_tensor_bytes(&output->actual), error);
}

lt_status lt_start_encoding(lt_session *session, lt_binding *output, lt_storage *storage, lt_error *error) {
    int64_t bytes;
    LT_TRY(lt_measure_encoding(output, output->actual.dtype, &output->actual.shape, &bytes, error));
    void *workspace = bytes > 0 ? lt_heap_alloc(&session->heap, bytes) : NULL;
    if (bytes > 0 && !workspace)
        return lt_out_of_memory(error);
    output->actual.dtype = encoded_type(output->encoder.byte_scale, output->actual.dtype);
    output->actual.path = output->path;
    output->encoded_count = 0;
    output->encoding = (lt_encoding){&output->actual, output->file, workspace, bytes, NULL, output->labels};
    *storage = (lt_storage){.callback = encode_region, .user = output};
    return output->encoder.transcode ? hold_elements(session, output, storage, error) : LT_OK;
}

lt_status lt_finish_encoding(lt_binding *output, lt_error *error) {
    if (!output->elements || output->encoder.transcode(output->encoder.user, &output->encoding) == 0)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM, "%s: the encoder failed", output->path);
}

void lt_end_encoding(lt_session *session, lt_binding *output) {
    lt_heap_free(&session->heap, output->encoding.workspace, output->encoding.workspace_bytes);
    lt_file_close(output->elements);
    output->elements = NULL;
    output->encoding = (lt_encoding){0};
}
