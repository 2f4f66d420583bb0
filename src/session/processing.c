/* The calls that add processing to a session's inputs and outputs. */
#include "base/options.h"
#include "passes/processing/settings.h"
#include "session/session.h"

static lt_status check_call(const lt_session *session, int index, bool output, lt_error *error) {
    if (!session)
        return lt_fail(error, LT_ERROR_USAGE, "there is no session");
    if (session->owned)
        return lt_fail(error, LT_ERROR_USAGE, "processing cannot be set for a trainer, or while a stream is open");
    if (index != LT_EVERY_TENSOR && !(output ? lt_session_output : lt_session_input)(session, index))
        return lt_fail(error, LT_ERROR_USAGE, "the model has no %s %d", output ? "output" : "input", index);
    return LT_OK;
}

static void forget_plans(lt_session *session) {
    lt_cache_release(&session->cache);
    lt_describe_bindings(session);
}

lt_status lt_process_input(lt_session *session, int index, const lt_input_processing *processing, lt_error *error) {
    lt_input_processing asked;
    LT_TRY(check_call(session, index, false, error));
    LT_TRY(lt_copy_options(&asked, sizeof asked, processing, error));
    LT_TRY(lt_add_input_processing(&session->processing, index, asked, error));
    forget_plans(session);
    return LT_OK;
}

lt_status lt_process_output(lt_session *session, int index, const lt_output_processing *processing, lt_error *error) {
    lt_output_processing asked;
    LT_TRY(check_call(session, index, true, error));
    LT_TRY(lt_copy_options(&asked, sizeof asked, processing, error));
    LT_TRY(lt_add_output_processing(&session->processing, index, asked, error));
    forget_plans(session);
    return LT_OK;
}

lt_status lt_set_channel_axis(lt_session *session, const char *name, int axis, lt_error *error) {
    LT_TRY(check_call(session, LT_EVERY_TENSOR, false, error));
    LT_TRY(lt_choose_channel_axis(&session->processing, name, axis, error));
    forget_plans(session);
    return LT_OK;
}

lt_status lt_session_axes(lt_session *session, bool output, int index, lt_tensor_axes *axes, lt_error *error) {
    LT_TRY(check_call(session, index, output, error));
    if (!axes || index == LT_EVERY_TENSOR)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_axes needs one tensor and a place for its axes");
    return lt_port_axes(&session->processing, output ? session->input_count + index : index, axes, error);
}
