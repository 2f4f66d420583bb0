/* lt_session_trace: the shapes that a run would give, and the boxes that it would read. */
#include <string.h>

#include "passes/lowering/phases.h"
#include "session/ports.h"
#include "session/promise.h"
#include "session/regions.h"
#include "session/sliding/run.h"

static lt_status trace_regions(lt_session *session, lt_region *fields, int *barrier, lt_error *error) {
    lt_zone zone = {.heap = &session->work};
    lt_graph cropped;
    lt_graph_init(&cropped, &session->work);
    lt_phases *phases;
    lt_phase phase;
    LT_TRY(
        lt_phases_start(&session->processing, session->given, session->options.eval, &session->work, &phases, error));
    lt_status status = lt_phases_next(phases, &phase, error);
    if (status == LT_OK)
        status = lt_crop_phase(session, &phase, &cropped, &zone, barrier, error);
    if (status == LT_OK) {
        lt_describe_results(session, &phase);
        memcpy(fields, phase.fields, (size_t)phase.field_count * sizeof *fields);
    }
    lt_graph_release(&cropped);
    lt_zone_release(&zone);
    lt_phases_end(phases);
    return status;
}

static void reverse_axes(lt_region *box) {
    lt_region stored = *box;
    for (int axis = 0; axis < box->rank; axis++) {
        box->lo[axis] = stored.lo[box->rank - 1 - axis];
        box->hi[axis] = stored.hi[box->rank - 1 - axis];
    }
}

lt_status lt_session_trace(lt_session *session, lt_region *fields, const char **barrier, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (!session || session->owned || !fields)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_trace needs room for the fields, and a session of its own");
    int layer = LT_NO_LAYER;
    lt_make_room_for_dry_run(session, NULL);
    lt_status status = lt_open_inputs(session, false, error);
    if (status == LT_OK)
        status = lt_has_windows(session) ? lt_trace_windows(session, fields, error)
                                         : trace_regions(session, fields, &layer, error);
    for (int i = 0; status == LT_OK && i < session->input_count; i++)
        if (session->given[i].column_major)
            reverse_axes(&fields[i]);
    lt_close_files(session);
    if (barrier)
        *barrier = layer == LT_NO_LAYER ? NULL : lt_model_layer_name(session->model, layer);
    return status;
}
