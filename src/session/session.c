#include "session/session.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/native_thread.h"

/* The allowance for paths and open files, and what each input and output adds to it. */
#define FILE_ALLOWANCE (32 * LT_KIB)
#define FILE_ALLOWANCE_EACH (2 * LT_KIB)

/* The allowance for profiles, and what each layer adds to it. It covers two profiles with a few tasks for a layer. */
#define PROFILE_ALLOWANCE (64 * LT_KIB)
#define PROFILE_ALLOWANCE_EACH (2 * LT_KIB)

lt_binding *lt_read_binding(const lt_session *session, int index) {
    if (index < session->input_count)
        return &session->bindings[index];
    return session->targets && index < lt_binding_count(session) ? &session->targets[index - session->input_count]
                                                                 : NULL;
}

const char *lt_read_binding_role(const lt_session *session, int index) {
    return index < session->input_count ? "input" : "the target for";
}

void lt_session_warn(const lt_session *session, const char *format, ...) {
    if (!session->options.warn)
        return;
    char message[sizeof((lt_error *)0)->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    session->options.warn(session->options.user, message);
}

void lt_describe_bindings(lt_session *session) {
    for (int slot = 0; slot < lt_binding_count(session); slot++) {
        const lt_declared *from = lt_processed_declaration(&session->processing, slot);
        session->bindings[slot].declared =
            (lt_tensor_info){from->name, from->dtype, from->shape, NULL, from->axis_names, from->form};
    }
}

void lt_allow_for_profiles(lt_session *session, bool run_is_profiled) {
    int64_t allowance = PROFILE_ALLOWANCE + PROFILE_ALLOWANCE_EACH * session->model->layer_count;
    session->profile_allowance = run_is_profiled || session->options.profiled ? allowance : 0;
}

int64_t lt_session_fixed_bytes(const lt_session *session) {
    /* Only very long paths outgrow the allowance. An open file holds its path twice, and its zone may waste a page. */
    int count = lt_binding_count(session);
    int64_t needed = session->paths.bytes + session->lent.bytes + lt_heap_rounded(1);
    for (const lt_binding *binding = session->bindings; binding < session->bindings + count; binding++)
        needed += binding->to == LT_TO_FILE ? 4 * (int64_t)strlen(binding->path) + 512 : 0;
    int64_t allowance = lt_max(FILE_ALLOWANCE, 4 * lt_heap_rounded(1)) + count * FILE_ALLOWANCE_EACH;
    const lt_device *device = lt_session_device(session);
    return session->options.reserved_bytes + (device ? device->host_bytes : 0) +
           (session->machine.hardware.threads - 1) * lt_thread_resident_bytes() + lt_max(allowance, needed) +
           session->profile_allowance + session->client_bytes;
}

void lt_reset_summary(lt_session *session) {
    const lt_device *device = lt_session_device(session);
    session->summary = (lt_summary){.instruction_set = lt_isa_name(session->machine.hardware.isa),
                                    .threads = session->machine.hardware.threads,
                                    .device = session->options.device,
                                    .gpu = device ? device->model : NULL,
                                    .host_budget_bytes = session->options.host_budget_bytes,
                                    .shared_host_bytes = device ? device->shared_bytes : 0};
}

int64_t lt_session_rest(lt_session *session) {
    if (!session)
        return 0;
    if (!session->cache.in_use)
        lt_cache_drop_arena(&session->cache);
    return lt_session_fixed_bytes(session) - session->options.reserved_bytes + session->heap.live;
}

lt_status lt_session_set_cuda_stream(lt_session *session, void *stream, lt_error *error) {
    if (!session || !session->options.cuda_stream || !stream)
        return lt_fail(error, LT_ERROR_USAGE, "only a session that was opened with a CUDA stream can be given another");
    lt_session_device(session)->set_stream(lt_session_device(session), stream);
    return LT_OK;
}

double lt_session_multiply_add_limit(lt_session *session) {
    if (!session || !session->machine.backend->multiply_add_limit)
        return 0;
    return session->machine.backend->multiply_add_limit(&session->machine.hardware, session->threads);
}

const lt_file *lt_session_model_file(const lt_session *session, int index) {
    return session && index >= 0 ? lt_model_file(session->model, index) : NULL;
}

const char *lt_session_model_path(const lt_session *session) {
    return session->model->name;
}

int lt_session_input_count(const lt_session *session) {
    return session ? session->input_count : 0;
}

int lt_session_output_count(const lt_session *session) {
    return session ? session->output_count : 0;
}

const lt_tensor_info *lt_session_input(const lt_session *session, int index) {
    return index >= 0 && index < lt_session_input_count(session) ? &session->bindings[index].declared : NULL;
}

const lt_tensor_info *lt_session_output(const lt_session *session, int index) {
    bool exists = index >= 0 && index < lt_session_output_count(session);
    return exists ? &session->bindings[session->input_count + index].declared : NULL;
}

const lt_tensor_info *lt_session_result(const lt_session *session, int index) {
    if (!lt_session_output(session, index))
        return NULL;
    const lt_tensor_info *result = &session->bindings[session->input_count + index].actual;
    return result->name ? result : NULL;
}

const lt_summary *lt_session_summary(const lt_session *session) {
    return session ? &session->summary : NULL;
}
