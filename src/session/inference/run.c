/* lt_session_plan and lt_session_run: inference as a client of the session. */
#include "session/sliding/run.h"
#include "session/execute.h"
#include "session/inference/dry_run.h"
#include "session/inference/phase_loop.h"
#include "session/ports.h"
#include "session/promise.h"
#include "session/reports.h"

static lt_status plan(lt_session *session, lt_report *report, lt_error *error) {
    lt_memory_estimate estimate;
    LT_TRY(lt_open_inputs(session, false, error));
    LT_TRY((lt_has_windows(session) ? lt_plan_windows : lt_promise_inference)(session, report, &estimate, error));
    return lt_finish_session_report(session, &estimate, (lt_report_context){0}, report, error);
}

lt_status lt_session_plan(lt_session *session, lt_report **report, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (report)
        *report = NULL;
    if (!session || session->owned)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_plan needs a session that is not a trainer's or a stream's");
    lt_report *made;
    LT_TRY(lt_report_new(session->model, &made, error));
    return lt_end_planning(session, plan(session, made, error), made, report);
}

static lt_status run_phase(lt_run *run, lt_phase_loop *loop, lt_prepared *prepared, lt_error *error) {
    LT_TRY(lt_begin_phase(run, prepared, loop->spilled_bytes, loop->slots, error));
    LT_TRY(lt_phase_loop_allocate_carried(loop, &prepared->phase, error));
    LT_TRY(lt_phase_loop_read_fields(loop, &prepared->phase, error));
    if (lt_execute_phase(run, &(lt_execute_request){.slots = loop->slots}, error) != LT_OK) {
        *error = loop->read_failure.status != LT_OK ? loop->read_failure : *error;
        return error->status;
    }
    return lt_phase_loop_finish_phase(loop, &prepared->phase, error);
}

static lt_status run_phases(lt_run *run, lt_phase_loop *loop, lt_error *error) {
    for (bool last = false; !last;) {
        lt_prepared *prepared;
        LT_TRY(lt_phase_loop_next(loop, &prepared, error));
        last = prepared->phase.last;
        LT_TRY(lt_end_phase(run, run_phase(run, loop, prepared, error), error));
        lt_cache_bequeath(&run->session->cache, prepared);
        /* Later phases are planned for the real sizes, and may use all the memory that has been promised. */
        if (!run->estimate.unbounded)
            loop->options.preferred = run->estimate.peak;
    }
    return LT_OK;
}

static lt_status promise_and_run(lt_run *run, lt_error *error) {
    lt_session *session = run->session;
    LT_TRY(lt_open_inputs(session, true, error));
    if (lt_has_windows(session))
        return lt_run_windows(run, error);
    LT_TRY(lt_promise_inference(session, NULL, &run->estimate, error));
    LT_TRY(lt_start_work(run, error));
    lt_prepare_options options = lt_real_run_options(&run->estimate, run->profile);
    lt_phase_loop loop;
    lt_status status = lt_phase_loop_start(&loop, session, &options, run->estimate.carry_limit, error);
    if (status == LT_OK)
        status = run_phases(run, &loop, error);
    lt_phase_loop_end(&loop);
    return status;
}

lt_status lt_session_run(lt_session *session, const lt_run_options *options, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (session && session->owned)
        return lt_fail(error, LT_ERROR_USAGE,
                       "a trainer's session runs only through the trainer, and a stream's through the stream");
    lt_run run;
    LT_TRY(lt_begin_run(&run, session, options, true, error));
    return lt_end_run(&run, promise_and_run(&run, error), error);
}
