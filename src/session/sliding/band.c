#include "session/sliding/band.h"

#include <math.h>
#include <string.h>

#include "base/elements.h"
#include "ops/copy/arrange.h"
#include "session/sliding/ports.h"

/* Finished sums are written out in pieces of about this size, or of one slice. */
#define PIECE_BYTES (256 * LT_KIB)

#define LANES 8 /* A loop of a fixed length is one that compilers vectorise by themselves. */

/* A view of a ring that holds `held` indices along each axis. It starts at `box`, and is valid there. */
static lt_view ring_view(char *memory, const lt_shape *held, int64_t element_bytes, const lt_region *box, int axis) {
    lt_region whole = lt_region_whole(held);
    lt_view view = lt_view_dense(memory, &whole, element_bytes);
    memcpy(view.origin, box->lo, sizeof view.origin);
    view.ring_axis = axis;
    view.ring_depth = held->dims[axis];
    view.origin[axis] -= box->lo[axis] % view.ring_depth;
    return view;
}

/* ---- Sizes ---- */

/* The windows that touch a block reach less than a window beyond each of its ends. */
static lt_shape input_band_shape(const lt_window_grid *grid, const lt_window_input *input, bool one_window) {
    lt_shape shape = input->stored;
    if (input->batch_axis >= 0)
        shape.dims[input->batch_axis] = 1;
    for (int i = 0; i < grid->rank; i++) {
        int64_t window = grid->axes[i].window, *size = &shape.dims[input->axes[i]];
        *size = lt_min(*size, one_window || i == grid->band_axis ? window : lt_held_along(grid, i) + 2 * (window - 1));
    }
    return shape;
}

static lt_shape output_band_shape(const lt_window_output *output) {
    const lt_window_grid *grid = output->grid;
    lt_shape shape = {grid->rank + 2, {output->samples}};
    for (int i = 0; i < grid->rank; i++) {
        bool shrinks = output->window[i] < grid->axes[i].window; /* A block may then begin within a position. */
        shape.dims[i + 1] = lt_max(lt_scaled(output, i, lt_held_along(grid, i)) + shrinks, 1);
    }
    shape.dims[grid->rank + 1] = lt_band_channels(output);
    return shape;
}

/* The bytes of one finished slice of the band. */
static int64_t finished_slice_bytes(const lt_window_output *output) {
    lt_shape shape = output_band_shape(output);
    shape.dims[output->grid->band_axis + 1] = 1;
    shape.dims[shape.rank - 1] = output->argmax ? 1 : output->channels;
    return lt_shape_elements(&shape) * lt_dtype_bytes(output->dtype);
}

static int64_t set_size(lt_window_buffer *buffer, int64_t bytes) {
    return lt_heap_rounded(buffer->bytes = bytes);
}

int64_t lt_measure_bands(const lt_sliding_run *sliding) {
    int64_t bytes = 0;
    for (lt_window_input *input = sliding->inputs; input < sliding->inputs + sliding->session->input_count; input++) {
        if (!input->slides)
            continue;
        lt_shape band = input_band_shape(&sliding->grid, input, false),
                 one = input_band_shape(&sliding->grid, input, true);
        bytes += set_size(&input->band, lt_shape_elements(&band) * input->element_bytes);
        bytes += set_size(&input->window, lt_shape_elements(&one) * input->element_bytes);
    }
    for (int i = 0; i < sliding->session->output_count; i++) {
        lt_window_output *output = &sliding->outputs[i];
        if (!output->wanted)
            continue;
        lt_shape band = output_band_shape(output);
        bytes += set_size(&output->band, lt_shape_elements(&band) * (int64_t)sizeof(float));
        bytes += set_size(&output->finished, lt_max(finished_slice_bytes(output), PIECE_BYTES));
    }
    return bytes;
}

/* ---- Inputs ---- */

static lt_view input_view(const lt_sliding_run *sliding, const lt_window_input *input, const lt_indices *row) {
    lt_shape held = input_band_shape(&sliding->grid, input, false);
    lt_region box = lt_input_box(sliding, input, row);
    return ring_view(input->band.memory, &held, input->element_bytes, &box, input->axes[sliding->grid.band_axis]);
}

lt_status lt_read_row(lt_sliding_run *sliding, const lt_indices *row, lt_error *error) {
    const lt_session *session = sliding->session;
    for (int i = 0; i < session->input_count; i++) {
        lt_window_input *input = &sliding->inputs[i];
        if (!input->slides)
            continue;
        int axis = input->axes[sliding->grid.band_axis];
        lt_view view = input_view(sliding, input, row);
        lt_region fresh = lt_input_box(sliding, input, row);
        fresh.lo[axis] = lt_max(fresh.lo[axis], input->read_to);
        input->read_to = fresh.hi[axis];
        lt_transfer transfer = {
            &session->bindings[i].storage, &input->stored, input->element_bytes, &fresh, &view, session->threads};
        LT_TRY(lt_storage_read(&transfer, error));
    }
    return LT_OK;
}

/* Writes a box of a view to a storage whose first element stands for the index `origin`. */
static lt_status write_box(const lt_storage *storage, const lt_region *origin, int element_bytes, lt_region box,
                           lt_view view, lt_error *error) {
    lt_shape shape = lt_region_extent(origin);
    for (int axis = 0; axis < box.rank; axis++) {
        box.lo[axis] -= origin->lo[axis];
        box.hi[axis] -= origin->lo[axis];
        view.origin[axis] -= origin->lo[axis];
    }
    return lt_storage_write(&(lt_transfer){storage, &shape, element_bytes, &box, &view, NULL}, error);
}

/* ---- Sums ---- */

static lt_region block_box(const lt_window_output *output) {
    lt_shape held = output_band_shape(output);
    lt_region box = lt_region_whole(&held);
    for (int i = 0; i < output->grid->rank; i++)
        box.lo[i + 1] = output->block[i].lo, box.hi[i + 1] = output->block[i].hi;
    box.lo[output->grid->band_axis + 1] = output->finished_to;
    return box;
}

static lt_view sums_view(const lt_window_output *output) {
    lt_shape held = output_band_shape(output);
    lt_region box = block_box(output);
    return ring_view(output->band.memory, &held, sizeof(float), &box, output->grid->band_axis + 1);
}

static void add_floats(float *restrict sums, const float *restrict terms, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[i + lane] += terms[i + lane];
    for (; i < count; i++)
        sums[i] += terms[i];
}

/* Takes a part of a window's weighted result. The plan writes each element once. */
static int add_to_sums(void *user, const lt_region *region, void *data) {
    const lt_window_output *output = user;
    lt_region placed = *region, inside = block_box(output);
    for (int i = 0; i < output->grid->rank; i++)
        placed.lo[i + 1] += output->start[i], placed.hi[i + 1] += output->start[i];
    lt_view terms = lt_view_dense(data, &placed, sizeof(float)), sums = sums_view(output);
    lt_region_intersect(&inside, &placed);
    if (lt_region_empty(&inside))
        return 0;
    int last = inside.rank - 1;
    int64_t index[LT_MAX_RANK], channels = inside.hi[last] - inside.lo[last];
    bool joins_positions = channels == lt_band_channels(output);
    memcpy(index, inside.lo, sizeof index);
    do {
        int64_t positions = joins_positions ? inside.hi[last - 1] - index[last - 1] : 1;
        positions = lt_view_unbroken(&sums, last - 1, index[last - 1], positions);
        add_floats(lt_view_at(&sums, index), lt_view_at(&terms, index), positions * channels);
        index[last - 1] += positions - 1;
    } while (lt_region_next(&inside, last, index));
    return 0;
}

void lt_begin_block(lt_sliding_run *sliding, const lt_indices *block) {
    for (int i = 0; i < sliding->session->input_count; i++)
        sliding->inputs[i].read_to = 0;
    for (int index = 0; index < sliding->session->output_count; index++) {
        lt_window_output *output = &sliding->outputs[index];
        for (int i = 0; output->wanted && i < sliding->grid.rank; i++) {
            int64_t pad = lt_scaled(output, i, sliding->grid.axes[i].pad), axis = output->first_axis + i;
            int64_t lo = lt_max(lt_scaled(output, i, block[i].lo), pad + output->box.lo[axis]);
            output->block[i] = (lt_indices){
                lo, lt_clamp(pad + output->box.hi[axis], lo, lt_max(lt_scaled(output, i, block[i].hi), lo))};
        }
        output->batch = sliding->takes_turns ? (lt_indices){sliding->turn, sliding->turn + 1}
                                             : (lt_indices){0, output->shape.dims[0]};
        output->finished_to = output->block[sliding->grid.band_axis].lo;
    }
}

void lt_bind_window(lt_sliding_run *sliding, const lt_indices *row, const lt_indices *window) {
    const lt_session *session = sliding->session;
    for (int i = 0; i < session->input_count; i++) {
        const lt_window_input *input = &sliding->inputs[i];
        sliding->slots[i] = input->slides ? (lt_storage){.memory = input->window.memory} : session->bindings[i].storage;
        if (!input->slides)
            continue;
        lt_region box = lt_input_box(sliding, input, window);
        write_box(&sliding->slots[i], &box, input->element_bytes, box, input_view(sliding, input, row), NULL);
    }
    for (int index = 0; index < session->output_count; index++) {
        lt_window_output *output = &sliding->outputs[index];
        sliding->slots[session->input_count + index] = (lt_storage){.callback = add_to_sums, .user = output};
        for (int i = 0; output->wanted && i < sliding->grid.rank; i++)
            output->start[i] = lt_scaled(output, i, window[i].lo);
    }
}

/* ---- Finishing ---- */

/* As for the reduce primitive, the first of equal scores wins, and NaN is the greatest. */
static int64_t best_class(const float *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count && !isnan(scores[best]); i++)
        best = !(scores[i] <= scores[best]) ? i : best;
    return best;
}

/* Returns false for a NaN that would have to become a byte. */
static bool finish_position(const lt_window_output *output, const float *sums, char *to, int64_t channel_stride) {
    if (output->argmax)
        lt_narrow(output->dtype, &(lt_number){.integer = best_class(sums, output->channels)}, to, 1);
    for (int64_t i = 0; !output->argmax && i < output->channels; i++, to += channel_stride) {
        float mean = sums[i] / sums[output->channels];
        if (output->dtype == LT_F32)
            memcpy(to, &mean, sizeof mean);
        else if (output->dtype == LT_F16)
            lt_store_real(LT_F16, mean, to);
        else if (isnan(mean))
            return false;
        else
            lt_store_real(LT_U8, nearbyintf(mean * (float)output->byte_scale), to);
    }
    return true;
}

/* The box of the caller's tensor that a box of the band stands for. */
static lt_region in_result(const lt_window_output *output, const lt_region *piece) {
    lt_region box = lt_region_whole(&output->shape);
    box.lo[0] = output->batch.lo, box.hi[0] = output->batch.hi;
    for (int i = 0; i < output->grid->rank; i++) {
        int64_t pad = lt_scaled(output, i, output->grid->axes[i].pad);
        box.lo[output->first_axis + i] = piece->lo[i + 1] - pad;
        box.hi[output->first_axis + i] = piece->hi[i + 1] - pad;
    }
    return box;
}

/* Turns a box of sums into results, and zeroes it for the rows that will take its place. */
static lt_status finish_piece(const lt_window_output *output, const lt_region *piece, lt_error *error) {
    lt_region box = in_result(output, piece);
    lt_shape extent = lt_region_extent(piece);
    int element_bytes = lt_dtype_bytes(output->dtype), last = piece->rank - 1;
    lt_view sums = sums_view(output), results = lt_view_dense(output->finished.memory, &box, element_bytes);
    int64_t positions = lt_elements_between(&extent, 1, last);
    int64_t position_stride = results.stride[output->first_axis + output->grid->rank - 1];
    int64_t channel_stride = output->channel_axis == LT_NO_CHANNELS ? 0 : results.stride[output->channel_axis];
    int64_t sample_stride = positions * element_bytes * (output->argmax ? 1 : output->channels), index[LT_MAX_RANK];
    memcpy(index, piece->lo, sizeof index);
    for (int64_t done = 0; done < positions * output->samples; done++, lt_region_next(piece, last, index)) {
        float *scores = lt_view_at(&sums, index);
        char *to = results.data + index[0] * sample_stride + (done - index[0] * positions) * position_stride;
        if (!finish_position(output, scores, to, channel_stride))
            return lt_fail(error, LT_ERROR_DATA, "NaN cannot be written as a byte");
        memset(scores, 0, (size_t)extent.dims[last] * sizeof *scores);
    }
    lt_region_intersect(&box, &output->box);
    return lt_region_empty(&box) ? LT_OK : write_box(&output->target, &output->box, element_bytes, box, results, error);
}

static lt_status finish_output(lt_window_output *output, int64_t position, lt_error *error) {
    int axis = output->grid->band_axis;
    int64_t end = lt_min(lt_scaled(output, axis, position), output->block[axis].hi);
    int64_t slices = output->finished.bytes / finished_slice_bytes(output);
    while (output->finished_to < end) {
        lt_region piece = block_box(output);
        piece.hi[axis + 1] = lt_min(output->finished_to + slices, end);
        if (!lt_region_empty(&piece))
            LT_TRY(finish_piece(output, &piece, error));
        output->finished_to = piece.hi[axis + 1];
    }
    return LT_OK;
}

lt_status lt_finish_band(lt_sliding_run *sliding, int64_t position, lt_error *error) {
    const lt_session *session = sliding->session;
    for (int i = 0; i < session->output_count; i++)
        if (sliding->outputs[i].wanted && finish_output(&sliding->outputs[i], position, error) != LT_OK)
            return lt_error_context(error, "output '%.200s'",
                                    session->bindings[session->input_count + i].declared.name);
    return LT_OK;
}
