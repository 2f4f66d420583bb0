#include "session/ports.h"

#include "base/directory.h"
#include "base/new_file.h"
#include "base/path.h"
#include "formats/npy.h"
#include "session/codecs.h"
#include "session/guard.h"
#include "session/lent_files.h"
#include "session/overlap.h"
#include "session/string_files.h"

static lt_storage bound_callback(const lt_session *session, lt_storage storage) {
    storage.device = session->options.device_callbacks ? lt_session_device(session) : NULL;
    return storage;
}

/* ---- Inputs ---- */

static lt_status open_input_file(lt_session *session, lt_binding *input, lt_given *given, lt_error *error) {
    LT_TRY(input->reader.read
               ? lt_file_open_reader(&session->open_files, input->path, input->reader, &input->file, error)
           : session->keeps_input_open ? lt_keep_input_open(session, input, error)
                                       : lt_file_open(&session->open_files, input->path, &input->file, error));
    const lt_file *file = session->keeps_input_open ? input->kept_open : input->file;
    lt_npy npy;
    LT_TRY(lt_npy_read_header(file, &npy, error));
    input->storage = (lt_storage){.file = file, .offset = npy.offset, .swap_bytes = npy.swap_bytes};
    *given =
        (lt_given){.origin = input->path, .dtype = npy.dtype, .shape = npy.shape, .column_major = npy.column_major};
    return LT_OK;
}

lt_status lt_open_input(lt_session *session, lt_binding *input, bool to_run, lt_given *given, lt_error *error) {
    if (input->to == LT_TO_FILE)
        return open_input_file(session, input, given, error);
    if (to_run && (input->to == LT_UNBOUND || input->to == LT_TO_SHAPE))
        return lt_fail(error, LT_ERROR_USAGE, "no data is given for input '%s'", input->declared.name);
    const lt_tensor_info *tensor = input->to == LT_UNBOUND ? &input->declared : &input->actual;
    if (tensor->shape.rank < 0 || !lt_shape_valid(&tensor->shape))
        return lt_fail(error, LT_ERROR_USAGE, "input '%s' has dynamic axes, and no shape is given for it",
                       tensor->name);
    *given = (lt_given){.dtype = tensor->dtype, .shape = tensor->shape, .in_memory = input->to == LT_TO_MEMORY};
    if (given->in_memory)
        input->storage = lt_bound_memory(session, input->storage.memory);
    if (input->to == LT_TO_CALLBACK)
        input->storage = bound_callback(session, input->storage);
    given->on_device = given->in_memory && input->storage.device;
    given->origin = input->source ? lt_file_path(input->source) : NULL;
    return LT_OK;
}

lt_status lt_open_inputs(lt_session *session, bool to_run, lt_error *error) {
    for (int i = 0; i < session->input_count; i++)
        LT_TRY(lt_open_input(session, &session->bindings[i], to_run, &session->given[i], error));
    return LT_OK;
}

/* ---- Outputs ---- */

/* Returns the one of the first `count` bindings whose open file `path` leads to, or NULL. */
static const lt_binding *binding_at(const lt_session *session, int count, const char *path) {
    for (const lt_binding *binding = session->bindings; binding < session->bindings + count; binding++)
        if (binding->file && lt_file_is_at(binding->file, path))
            return binding;
    return NULL;
}

static lt_status refuse_to_replace(const lt_binding *output, const char *what, const char *name, lt_error *error) {
    return lt_fail(error, LT_ERROR_USAGE, "%s: output '%s' would replace %s '%s'; write it somewhere else",
                   output->path, output->declared.name, what, name);
}

static lt_status check_output_path(const lt_session *session, const lt_binding *output, lt_error *error) {
    const lt_binding *input = binding_at(session, session->input_count, output->path);
    if (input)
        return refuse_to_replace(output, "input", input->declared.name, error);
    const char *role;
    const lt_file *file = lt_protected_file_at(session, output->path, &role);
    return file ? refuse_to_replace(output, role, lt_file_path(file), error) : LT_OK;
}

static lt_status create_output(lt_session *session, lt_binding *output, lt_error *error) {
    LT_TRY(lt_make_parents(output->path, error));
    LT_TRY(check_output_path(session, output, error));
    LT_TRY(lt_file_create(&session->open_files, output->path, &output->file, error));
    session->new_files[session->new_file_count++] = output->file;
    for (const lt_binding *other = session->bindings + session->input_count; other < output; other++)
        if (other->file && lt_files_collide(other->file, output->file))
            return refuse_to_replace(output, "the file of", other->declared.name, error);
    return LT_OK;
}

lt_status lt_create_outputs(lt_session *session, lt_error *error) {
    lt_binding *outputs = session->bindings + session->input_count;
    for (lt_binding *output = outputs; output < outputs + session->output_count; output++)
        if (output->to == LT_TO_FILE)
            LT_TRY(create_output(session, output, error));
    return LT_OK;
}

static lt_status place_in_file(lt_binding *output, lt_storage *storage, lt_error *error) {
    if (output->actual.form && output->actual.form->kind == LT_VALUE_STRINGS)
        return lt_place_strings_in_file(output, storage, error);
    char header[LT_NPY_MAX_HEADER];
    int length = lt_npy_format_header(output->actual.dtype, &output->actual.shape, header);
    if (length == 0)
        return lt_fail(error, LT_ERROR_DATA, "%s: NumPy has no %s", output->path, lt_dtype_name(output->actual.dtype));
    output->actual.path = output->path;
    *storage = (lt_storage){.file = output->file, .offset = length};
    LT_TRY(lt_file_reserve(output->file, length + (int64_t)lt_tensor_bytes(&output->actual), error));
    return lt_file_write(output->file, 0, header, length, error);
}

static lt_status place_in_memory(const lt_session *session, lt_binding *output, lt_storage *storage, lt_error *error) {
    const lt_tensor_info *tensor = &output->actual;
    size_t bytes = lt_tensor_bytes(tensor);
    *storage = (lt_storage){.memory = output}; /* An empty output is never written, but needs some address. */
    if (bytes == 0)
        return LT_OK;
    if (output->to == LT_TO_MEMORY && bytes > output->capacity)
        return lt_fail(error, LT_ERROR_USAGE, "output '%s' is %s %s and needs %zu bytes, but its memory has %zu",
                       tensor->name, lt_shape_text(&tensor->shape).text, lt_dtype_name(tensor->dtype), bytes,
                       output->capacity);
    *storage =
        lt_bound_memory(session, output->to == LT_TO_MEMORY ? output->storage.memory
                                                            : output->allocate(output->storage.user, tensor, bytes));
    if (!storage->memory)
        return lt_fail(error, LT_ERROR_SYSTEM, "the allocator gave no memory for output '%s'", tensor->name);
    if ((uintptr_t)storage->memory % lt_dtype_size(tensor->dtype) != 0)
        return lt_fail(error, LT_ERROR_USAGE, "output '%s': its memory is not aligned for %s", tensor->name,
                       lt_dtype_name(tensor->dtype));
    output->placed = storage->memory;
    return lt_check_overlap(session, output, error);
}

static int discard(void *user, const lt_region *region, void *data) {
    (void)user, (void)region, (void)data;
    return 0;
}

lt_storage lt_discarding_storage(void) {
    return (lt_storage){.callback = discard};
}

static void describe_result(lt_binding *output, const lt_phase_result *result) {
    output->actual = (lt_tensor_info){.name = output->declared.name, .dtype = result->dtype};
    lt_shape_copy_clean(&output->actual.shape, &result->shape); /* Python compares shapes as bytes. */
    output->actual.form = output->declared.form;
}

lt_status lt_place_output(lt_session *session, const lt_phase_result *result, lt_storage *storage, lt_error *error) {
    lt_binding *output = &session->bindings[result->slot];
    describe_result(output, result);
    if (lt_is_encoded(output))
        return lt_start_encoding(session, output, storage, error);
    if (output->to == LT_TO_FILE)
        return place_in_file(output, storage, error);
    if (lt_output_in_memory(output))
        return place_in_memory(session, output, storage, error);
    *storage = output->to == LT_TO_CALLBACK ? bound_callback(session, output->storage) : lt_discarding_storage();
    return LT_OK;
}

void lt_describe_results(lt_session *session, const lt_phase *phase) {
    for (int slot = session->input_count; slot < lt_binding_count(session); slot++)
        session->bindings[slot].actual = (lt_tensor_info){0};
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++)
        describe_result(&session->bindings[result->slot], result);
}

lt_status lt_commit_outputs(lt_session *session, lt_error *error) {
    for (int i = 0; i < session->output_count; i++)
        LT_TRY(lt_finish_encoding(&session->bindings[session->input_count + i], error));
    return lt_files_commit(session->new_files, session->new_file_count, error);
}

static void close_binding(lt_session *session, lt_binding *binding) {
    lt_file_close(binding->file);
    binding->file = NULL;
    binding->placed = NULL;
    lt_end_encoding(session, binding);
}

void lt_close_files(lt_session *session) {
    for (int i = 0; session->targets && i < session->output_count; i++)
        close_binding(session, &session->targets[i]);
    for (int slot = 0; slot < lt_binding_count(session); slot++)
        close_binding(session, &session->bindings[slot]);
    session->new_file_count = 0;
    lt_zone_release(&session->open_files);
}
