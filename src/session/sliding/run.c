#include "session/sliding/run.h"

#include "base/options.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/random.h"
#include "passes/processing/settings.h"
#include "report/finish.h"
#include "report/report.h"
#include "session/codecs.h"
#include "session/ports.h"
#include "session/promise.h"
#include "session/regions.h"
#include "session/sliding/band.h"
#include "session/sliding/ports.h"

#define MOST_WINDOW (1 << 30)
#define USUAL_OVERLAP 0.5

/* Where the bands would not fit whole, the plan of one window still gets one part in this many of the budget. */
#define PLAN_SHARE 5

/* With a spill directory, an output for an encoder stays in memory only up to this size. */
#define HELD_OUTPUT_BYTES (4 * LT_MIB)

lt_status lt_set_windows(lt_session *session, const lt_windows *windows, lt_error *error) {
    lt_windows asked;
    LT_TRY(lt_copy_options(&asked, sizeof asked, windows, error));
    if (!session || session->owned || session->input_count == 0 || session->options.device_callbacks)
        return lt_fail(error, LT_ERROR_USAGE, "windows need an input, and no trainer, stream or device_callbacks");
    bool valid = asked.shape.rank >= 0 && asked.shape.rank <= LT_MOST_WINDOW_AXES && lt_shape_valid(&asked.shape);
    for (int axis = 0; valid && axis < asked.shape.rank; axis++)
        valid = asked.shape.dims[axis] > 0 && asked.shape.dims[axis] <= MOST_WINDOW;
    if (!valid)
        return lt_fail(error, LT_ERROR_USAGE, "a window has up to %d sizes, each from 1 to 2^30", LT_MOST_WINDOW_AXES);
    asked.overlap = asked.overlap == 0 ? USUAL_OVERLAP : asked.overlap == LT_EXACTLY_ZERO ? 0 : asked.overlap;
    if (!(asked.overlap >= 0 && asked.overlap < 1))
        return lt_fail(error, LT_ERROR_USAGE, "the windows' overlap is at least 0, and less than 1");
    LT_TRY(lt_port_axes(&session->processing, 0, &(lt_tensor_axes){0}, error)); /* That surveys every port's axes. */
    session->windows = asked;
    return LT_OK;
}

/* ---- Planning ---- */

static int64_t measure_bands(const void *sliding) {
    return lt_measure_bands(sliding);
}

static int64_t fit_bands(lt_sliding_run *sliding, int64_t limit) {
    lt_choose_blocks(&sliding->grid, limit, measure_bands, sliding);
    return lt_measure_bands(sliding);
}

/* Adds up what the encoders take. Blocks do not end in row-major order, so an encoder gets its output afterwards. */
static lt_status admit_encoders(lt_sliding_run *sliding, int64_t *bytes, lt_error *error) {
    const lt_session *session = sliding->session;
    for (const lt_phase_result *result = sliding->results; result < sliding->results + sliding->result_count;
         result++) {
        const lt_binding *binding = &session->bindings[result->slot];
        lt_window_output *output = &sliding->outputs[result->slot - session->input_count];
        int64_t workspace, whole = lt_shape_elements(&result->shape) * lt_dtype_bytes(output->dtype);
        if (!lt_is_encoded(binding))
            continue;
        LT_TRY(lt_measure_encoding(binding, result->dtype, &result->shape, &workspace, error));
        if (binding->encoder.transcode) /* Its file takes the blocks in any order. */
            whole = 0;
        if (session->carried_spill && whole > HELD_OUTPUT_BYTES) {
            output->target = (lt_storage){.file = session->carried_spill, .offset = sliding->spilled_bytes};
            sliding->spilled_bytes += lt_heap_rounded(whole);
        } else {
            output->whole.bytes = whole;
        }
        *bytes += lt_heap_rounded(workspace) + lt_heap_rounded(output->whole.bytes);
    }
    return LT_OK;
}

static lt_key_builder key_of(lt_sliding_run *sliding) {
    const lt_session *session = sliding->session;
    lt_key_builder key = lt_start_key(session, &sliding->zone);
    lt_key_append(&key, "windows", sizeof "windows");
    lt_key_append(&key, &sliding->grid, sizeof sliding->grid);
    lt_key_append_regions(&key, session);
    lt_key_append_codecs(&key, session);
    return key;
}

/* The plan is made beside the thinnest bands, and the bands then get all that it has left. On a device they lie on the
 * host, and do not compete with it. */
static lt_status plan_window(lt_sliding_run *sliding, lt_preparation *preparation, const lt_phase *phase,
                             lt_prepared **prepared, lt_memory_estimate *estimate, lt_error *error) {
    lt_session *session = sliding->session;
    int64_t encoders = 0, budget = lt_host_budget(session), widest = fit_bands(sliding, INT64_MAX);
    int64_t thinnest = fit_bands(sliding, 0);
    LT_TRY(admit_encoders(sliding, &encoders, error));
    preparation->carried_bytes = thinnest + encoders;
    preparation->options.repeats = preparation->options.may_vary = true;
    if (!lt_session_device(session) && budget != LT_BUDGET_SMALLEST) {
        int64_t spare = budget - lt_session_fixed_bytes(session) - encoders;
        preparation->options.preferred -= lt_clamp(spare - spare / PLAN_SHARE, thinnest, widest) - thinnest;
    }
    lt_key_builder key = key_of(sliding);
    LT_TRY(lt_key_status(&key, error));
    LT_TRY(lt_estimate_only_phase(preparation, &key.key, phase, preparation->carried_bytes, prepared, estimate, error));
    int64_t *peak = lt_session_device(session) ? &estimate->host_peak : &estimate->peak;
    *peak += fit_bands(sliding, budget == LT_BUDGET_SMALLEST ? 0 : budget - *peak + thinnest) - thinnest;
    return LT_OK;
}

static lt_status promise(lt_sliding_run *sliding, lt_report *report, lt_prepared **prepared,
                         lt_memory_estimate *estimate, lt_error *error) {
    lt_session *session = sliding->session;
    lt_prepare_options options = lt_make_room_for_dry_run(session, report);
    lt_preparation preparation = lt_start_preparation(session, &options, true, 0);
    lt_phases *phases = NULL;
    lt_phase phase;
    lt_status status = lt_lower_window(sliding, &phases, &phase, error);
    if (status == LT_OK && report)
        lt_report_take_sizes(report, lt_phases_layer_sizes(phases), lt_phases_layerwise_peak(phases));
    if (status == LT_OK)
        status = plan_window(sliding, &preparation, &phase, prepared, estimate, error);
    lt_phases_end(phases);
    LT_TRY(status);
    double runs = (double)lt_runs_in_all(sliding);
    estimate->seconds *= runs;
    estimate->traffic = (lt_traffic){runs * estimate->traffic.moved_bytes, runs * estimate->traffic.link_bytes,
                                     runs * estimate->traffic.launches};
    estimate->spill_bytes += sliding->spilled_bytes;
    LT_TRY(lt_make_promise(session, NULL, report != NULL, estimate, error));
    session->summary.window_runs = lt_runs_in_all(sliding);
    return LT_OK;
}

lt_status lt_plan_windows(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    lt_sliding_run sliding = {.session = session, .zone = {.heap = &session->work}};
    lt_prepared *prepared;
    lt_status status = promise(&sliding, report, &prepared, estimate, error);
    if (status == LT_OK) {
        int64_t bands = lt_measure_bands(&sliding);
        lt_report_widen_bands(report, lt_session_device(session) ? 0 : bands - fit_bands(&sliding, 0));
    }
    estimate->floor.seconds = 0;
    lt_zone_release(&sliding.zone);
    return status;
}

lt_status lt_trace_windows(lt_session *session, lt_region *fields, lt_error *error) {
    lt_sliding_run sliding = {.session = session, .zone = {.heap = &session->work}};
    lt_phases *phases = NULL;
    lt_phase phase;
    lt_status status = lt_lower_window(&sliding, &phases, &phase, error);
    lt_indices covered[LT_MOST_WINDOW_AXES] = {{0}};
    for (int i = 0; status == LT_OK && i < sliding.grid.rank; i++) {
        const lt_grid_axis *axis = &sliding.grid.axes[i];
        if (axis->lo < axis->hi)
            covered[i] = lt_covered_by(axis, lt_windows_touching(axis, (lt_indices){axis->lo, axis->hi}));
    }
    for (int i = 0; status == LT_OK && i < session->input_count; i++) {
        const lt_window_input *input = &sliding.inputs[i];
        fields[i] = input->slides ? lt_input_box(&sliding, input, covered) : lt_region_whole(&input->stored);
        if (input->batch_axis >= 0)
            fields[i].lo[input->batch_axis] = sliding.turns.lo, fields[i].hi[input->batch_axis] = sliding.turns.hi;
    }
    if (status == LT_OK)
        lt_describe_results(session, &phase);
    lt_phases_end(phases);
    lt_zone_release(&sliding.zone);
    return status;
}

/* ---- Buffers ---- */

/* Allocates a buffer, or frees it. Returns false without memory. */
static bool hold(lt_heap *heap, lt_window_buffer *buffer, bool held) {
    if (held && buffer->bytes > 0)
        return (buffer->memory = lt_heap_alloc(heap, buffer->bytes)) != NULL;
    lt_heap_free(heap, buffer->memory, buffer->bytes);
    buffer->memory = NULL;
    return true;
}

static bool hold_buffers(lt_sliding_run *sliding, bool held) {
    lt_session *session = sliding->session;
    lt_heap *heap = &session->heap;
    for (lt_window_input *input = sliding->inputs; input < sliding->inputs + session->input_count; input++)
        if (!hold(heap, &input->band, held) || !hold(heap, &input->window, held))
            return false;
    for (lt_window_output *output = sliding->outputs; output < sliding->outputs + session->output_count; output++)
        if (!hold(heap, &output->band, held) || !hold(heap, &output->finished, held) ||
            !hold(heap, &output->whole, held))
            return false;
    return true;
}

static void choose_targets(lt_sliding_run *sliding) {
    for (int i = 0; i < sliding->session->output_count; i++) {
        lt_window_output *output = &sliding->outputs[i];
        output->destination = sliding->slots[sliding->session->input_count + i];
        if (output->whole.memory)
            output->target.memory = output->whole.memory;
        else if (!output->target.file)
            output->target = output->destination;
    }
}

/* Passes an output that has been held whole to its encoder, in boxes that follow one another in row-major order. */
static lt_status encode(const lt_window_output *output, lt_error *error) {
    lt_shape shape = lt_region_extent(&output->box);
    int bytes = lt_dtype_bytes(output->dtype), axis = 0;
    while (lt_elements_between(&shape, axis + 1, shape.rank) * bytes > output->finished.bytes)
        axis++;
    int64_t slices = output->finished.bytes / (lt_elements_between(&shape, axis + 1, shape.rank) * bytes);
    lt_region whole = lt_region_whole(&shape), box = whole;
    do {
        for (int outer = 0; outer <= axis; outer++)
            box.hi[outer] = lt_min(box.lo[outer] + (outer == axis ? slices : 1), shape.dims[outer]);
        lt_view view = lt_view_dense(output->finished.memory, &box, bytes);
        LT_TRY(lt_storage_read(&(lt_transfer){&output->target, &shape, bytes, &box, &view, NULL}, error));
        LT_TRY(lt_storage_write(&(lt_transfer){&output->destination, &shape, bytes, &box, &view, NULL}, error));
        box.lo[axis] = box.hi[axis] - 1;
    } while (lt_region_next(&whole, axis + 1, box.lo));
    return LT_OK;
}

/* ---- Running ---- */

static lt_status run_window(lt_sliding_run *sliding, lt_run *run, const lt_indices *row, const int64_t *numbers,
                            lt_error *error) {
    lt_session *session = sliding->session;
    lt_indices window[LT_MOST_WINDOW_AXES];
    uint64_t seed = lt_random_key((int64_t)session->options.seed, (uint64_t)session->finished_runs, 0);
    seed = lt_random_key((int64_t)seed, (uint64_t)sliding->turn, 0);
    for (int i = 0; i < sliding->grid.rank; i++) {
        window[i] = lt_covered_by(&sliding->grid.axes[i], (lt_indices){numbers[i], numbers[i] + 1});
        seed = lt_random_key((int64_t)seed, (uint64_t)numbers[i], 0); /* A window that is run again draws the same. */
    }
    lt_bind_window(sliding, row, window);
    sliding->slots[lt_binding_count(session)].memory = &seed;
    LT_TRY(lt_execute_phase(run, &(lt_execute_request){.slots = sliding->slots}, error));
    run->warm = true;
    run->seconds_done += session->cache.in_use->plan->seconds;
    return LT_OK;
}

/* `windows` has the numbers of those in one row. */
static lt_status run_row(lt_sliding_run *sliding, lt_run *run, const lt_region *windows, lt_error *error) {
    lt_indices row[LT_MOST_WINDOW_AXES];
    lt_region next = *windows;
    for (int i = 0; i < windows->rank; i++)
        row[i] = lt_covered_by(&sliding->grid.axes[i], (lt_indices){windows->lo[i], windows->hi[i]});
    LT_TRY(lt_read_row(sliding, row, error));
    do
        LT_TRY(run_window(sliding, run, row, next.lo, error));
    while (lt_region_next(windows, windows->rank, next.lo));
    return LT_OK;
}

static lt_status run_block(lt_sliding_run *sliding, lt_run *run, const int64_t *numbers, lt_error *error) {
    const lt_window_grid *grid = &sliding->grid;
    lt_indices block[LT_MOST_WINDOW_AXES];
    lt_region windows = {.rank = grid->rank};
    for (int i = 0; i < grid->rank; i++) {
        block[i] = lt_block_span(&grid->axes[i], numbers[i]);
        if (block[i].lo >= block[i].hi)
            return LT_OK;
        lt_indices touching = lt_windows_touching(&grid->axes[i], block[i]);
        windows.lo[i] = touching.lo, windows.hi[i] = touching.hi;
    }
    lt_begin_block(sliding, block);
    const lt_grid_axis *along = &grid->axes[grid->band_axis];
    for (int64_t *row = &windows.lo[grid->band_axis], end = windows.hi[grid->band_axis]; *row < end; ++*row) {
        windows.hi[grid->band_axis] = *row + 1;
        LT_TRY(run_row(sliding, run, &windows, error));
        LT_TRY(lt_finish_band(sliding, *row + 1 < end ? lt_grid_start(along, *row + 1) : along->size, error));
    }
    return LT_OK;
}

static lt_status run_blocks(lt_sliding_run *sliding, lt_run *run, lt_prepared *prepared, lt_error *error) {
    lt_session *session = sliding->session;
    LT_TRY(lt_begin_phase(run, prepared, sliding->spilled_bytes, sliding->slots, error));
    if (!hold_buffers(sliding, true))
        return lt_out_of_memory(error);
    choose_targets(sliding);
    lt_region blocks = {.rank = sliding->grid.rank};
    for (int i = 0; i < blocks.rank; i++)
        blocks.hi[i] = sliding->grid.axes[i].blocks;
    for (sliding->turn = sliding->turns.lo; sliding->turn < sliding->turns.hi; sliding->turn++) {
        int64_t numbers[LT_MAX_RANK] = {0};
        do
            LT_TRY(run_block(sliding, run, numbers, error));
        while (lt_region_next(&blocks, blocks.rank, numbers));
    }
    for (int i = 0; i < session->output_count; i++)
        if (sliding->outputs[i].wanted && lt_is_encoded_in_order(&session->bindings[session->input_count + i]) &&
            !lt_region_empty(&sliding->outputs[i].box))
            LT_TRY(encode(&sliding->outputs[i], error));
    session->finished_runs++;
    return LT_OK;
}

static lt_status run_promised(lt_sliding_run *sliding, lt_run *run, lt_prepared *prepared, lt_error *error) {
    lt_cache *cache = &sliding->session->cache;
    lt_cache_hold(cache, prepared);
    lt_status status = lt_start_work(run, error);
    if (status == LT_OK)
        status = run_blocks(sliding, run, prepared, error);
    hold_buffers(sliding, false);
    bool warm = run->warm;
    status = lt_end_phase(run, status, error);
    cache->warm = warm ? cache->warm : NULL;
    lt_cache_bequeath(cache, prepared);
    return status;
}

lt_status lt_run_windows(lt_run *run, lt_error *error) {
    lt_sliding_run sliding = {.session = run->session, .zone = {.heap = &run->session->work}};
    lt_prepared *prepared = NULL;
    lt_status status = promise(&sliding, NULL, &prepared, &run->estimate, error);
    if (status == LT_OK)
        status = run_promised(&sliding, run, prepared, error);
    lt_zone_release(&sliding.zone);
    return status;
}
