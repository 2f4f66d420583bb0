#include "session/blame.h"

#include "ops/elementwise/check.h"
#include "train/trainer.h"

static void blame_tensor(const lt_session *session, int tensor, lt_error *error) {
    bool is_input = tensor < session->input_count;
    const lt_binding *binding =
        session->purpose ? lt_trainer_of(session->purpose)->feeds[tensor].binding : &session->bindings[tensor];
    const char *file = binding->to == LT_TO_FILE ? binding->path
                       : binding->source         ? lt_file_path(binding->source)
                                                 : lt_session_model_path(session);
    const char *role = is_input ? "input" : session->purpose ? "the target for" : "output";
    lt_error_context(error, "%.400s: %s '%.200s'", file, role, session->bindings[tensor].declared.name);
}

void lt_blame(const lt_session *session, const lt_node *failed, lt_error *error) {
    if (!failed)
        return;
    if (lt_checked_tensor(failed) != LT_NOT_A_CHECK)
        blame_tensor(session, lt_checked_tensor(failed), error);
    else if (failed->layer != LT_NO_LAYER)
        lt_error_context(error, "%s: node '%s' (%s)", lt_session_model_path(session),
                         lt_model_layer_name(session->model, failed->layer),
                         lt_model_layer_type(session->model, failed->layer));
}
