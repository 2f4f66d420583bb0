#include "session/failure.h"

#include "ops/elementwise/check.h"

const char *lt_origin_of(const lt_session *session, const lt_given *given) {
    return given->origin ? given->origin : lt_session_model_path(session);
}

lt_status lt_name_failed_layer(const lt_session *session, int layer, lt_error *error) {
    if (layer != LT_NO_LAYER)
        lt_error_context(error, "node '%s' (%s)", lt_model_layer_name(session->model, layer),
                         lt_model_layer_type(session->model, layer));
    return lt_error_context(error, "%s", lt_session_model_path(session));
}

static void name_tensor(const lt_session *session, int slot, lt_error *error) {
    const lt_binding *binding = &session->bindings[slot];
    const char *file = binding->to == LT_TO_FILE ? binding->path
                       : binding->source         ? lt_file_path(binding->source)
                                                 : lt_session_model_path(session);
    lt_error_context(error, "%.400s: %s '%.200s'", file, slot < session->input_count ? "input" : "output",
                     binding->declared.name);
}

void lt_name_failed_node(const lt_session *session, const lt_node *failed, lt_error *error) {
    if (!failed)
        return;
    if (lt_checked_tensor(failed) != LT_NOT_A_CHECK)
        name_tensor(session, lt_checked_tensor(failed), error);
    else if (failed->layer != LT_NO_LAYER)
        lt_name_failed_layer(session, failed->layer, error);
}
