#include "session/bind.h"

#include <stdio.h>
#include <string.h>

#include "base/path.h"

#define MAX_STEM 200 /* This leaves room for a number and an extension within a file name's 255 bytes. */

lt_status lt_find_binding(lt_session *session, bool output, int index, bool complete, lt_binding **binding,
                          lt_error *error) {
    const char *side = output ? "output" : "input";
    *binding = NULL;
    if (!(output ? lt_session_output(session, index) : lt_session_input(session, index)))
        lt_fail(error, LT_ERROR_USAGE, "the model has no %s %d", side, index);
    else if (!complete)
        lt_fail(error, LT_ERROR_USAGE, "%s %d is bound to NULL", side, index);
    else
        *binding = &session->bindings[output ? session->input_count + index : index];
    return *binding ? LT_OK : LT_ERROR_USAGE;
}

static void rebind(lt_binding *binding, lt_bound to, lt_storage storage) {
    binding->to = to;
    binding->storage = storage;
    binding->actual = (lt_tensor_info){0};
    binding->source = NULL;
    binding->reader = (lt_file_reader){0};
    binding->fingerprint = 0;
    binding->known_private = false;
    lt_file_close(binding->kept_open);
}

lt_status lt_bind_path(lt_session *session, lt_binding *binding, const char *path, lt_error *error) {
    size_t size = strlen(path) + 1;
    if (size == 1 || size > LT_MAX_PATH)
        return lt_fail(error, LT_ERROR_USAGE, "the path for '%s' is %s", binding->declared.name,
                       size == 1 ? "empty" : "too long");
    /* A zone never frees, so the capacity doubles. That bounds what repeated binding can waste. */
    if (size > binding->path_capacity) {
        size_t capacity = (size_t)lt_max((int64_t)size, 2 * (int64_t)binding->path_capacity);
        char *larger = LT_NEW(&session->paths, char, (int64_t)capacity);
        if (!larger)
            return lt_out_of_memory(error);
        binding->path = larger;
        binding->path_capacity = capacity;
    }
    memmove(binding->path, path, size);
    rebind(binding, LT_TO_FILE, (lt_storage){0});
    return LT_OK;
}

/* ---- Inputs ---- */

lt_status lt_bind_data(lt_binding *input, const char *kind, lt_bound to, lt_storage storage, lt_dtype dtype,
                       const lt_shape *shape, lt_error *error) {
    const char *name = input->declared.name;
    if (!lt_dtype_name(dtype))
        return lt_fail(error, LT_ERROR_USAGE, "%s '%s': %d is not a type", kind, name, (int)dtype);
    if (shape->rank < 0 || shape->rank > LT_MAX_RANK || !lt_shape_valid(shape))
        return lt_fail(error, LT_ERROR_USAGE,
                       "%s '%s': a shape has up to %d axes, no negative size, and at most 2^44 elements", kind, name,
                       LT_MAX_RANK);
    if (to == LT_TO_MEMORY && !storage.memory && lt_shape_elements(shape) > 0)
        return lt_fail(error, LT_ERROR_USAGE, "%s '%s' is bound to NULL", kind, name);
    if ((uintptr_t)storage.memory % lt_dtype_size(dtype) != 0)
        return lt_fail(error, LT_ERROR_USAGE, "%s '%s': its memory is not aligned for %s", kind, name,
                       lt_dtype_name(dtype));
    if (to == LT_TO_MEMORY && !storage.memory)
        storage.memory = input; /* An empty tensor is never read, but a storage in memory needs some address. */
    rebind(input, to, storage);
    input->actual = (lt_tensor_info){.name = name, .dtype = dtype, .shape = *shape};
    return LT_OK;
}

lt_status lt_bind_input_memory(lt_session *session, int index, lt_dtype dtype, const lt_shape *shape, const void *data,
                               lt_error *error) {
    lt_binding *input;
    LT_TRY(lt_find_binding(session, false, index, shape, &input, error));
    return lt_bind_data(input, "input", LT_TO_MEMORY, (lt_storage){.memory = (void *)data}, dtype, shape, error);
}

lt_status lt_bind_input_callback(lt_session *session, int index, lt_dtype dtype, const lt_shape *shape,
                                 lt_region_callback read, void *user, lt_error *error) {
    lt_binding *input;
    LT_TRY(lt_find_binding(session, false, index, shape && read, &input, error));
    return lt_bind_data(input, "input", LT_TO_CALLBACK, (lt_storage){.callback = read, .user = user}, dtype, shape,
                        error);
}

lt_status lt_bind_input_shape(lt_session *session, int index, const lt_shape *shape, lt_error *error) {
    lt_binding *input;
    LT_TRY(lt_find_binding(session, false, index, shape, &input, error));
    return lt_bind_data(input, "input", LT_TO_SHAPE, (lt_storage){0}, input->declared.dtype, shape, error);
}

lt_status lt_bind_input_file(lt_session *session, int index, const char *path, lt_error *error) {
    lt_binding *input;
    LT_TRY(lt_find_binding(session, false, index, path, &input, error));
    return lt_bind_path(session, input, path, error);
}

lt_status lt_bind_input_reader(lt_session *session, int index, const char *name, int64_t size, lt_bytes_callback read,
                               void *user, lt_error *error) {
    lt_binding *input;
    LT_TRY(lt_find_binding(session, false, index, name && read, &input, error));
    if (size < 0 || session->keeps_input_open)
        return lt_fail(error, LT_ERROR_USAGE, "a reader needs a size, and is not for a trainer that takes batches");
    LT_TRY(lt_bind_path(session, input, name, error));
    input->reader = (lt_file_reader){read, user, size};
    return LT_OK;
}

/* ---- Outputs ---- */

lt_status lt_bind_output_memory(lt_session *session, int index, void *data, size_t capacity, lt_error *error) {
    lt_binding *output;
    LT_TRY(lt_find_binding(session, true, index, data || capacity == 0, &output, error));
    rebind(output, LT_TO_MEMORY, (lt_storage){.memory = data});
    output->capacity = capacity;
    return LT_OK;
}

lt_status lt_bind_output_allocator(lt_session *session, int index, lt_allocate_callback allocate, void *user,
                                   lt_error *error) {
    lt_binding *output;
    LT_TRY(lt_find_binding(session, true, index, allocate, &output, error));
    rebind(output, LT_TO_ALLOCATOR, (lt_storage){.user = user});
    output->allocate = allocate;
    return LT_OK;
}

lt_status lt_bind_output_callback(lt_session *session, int index, lt_region_callback write, void *user,
                                  lt_error *error) {
    lt_binding *output;
    LT_TRY(lt_find_binding(session, true, index, write, &output, error));
    rebind(output, LT_TO_CALLBACK, (lt_storage){.callback = write, .user = user});
    return LT_OK;
}

lt_status lt_unbind_output(lt_session *session, int index, lt_error *error) {
    lt_binding *output;
    LT_TRY(lt_find_binding(session, true, index, true, &output, error));
    rebind(output, LT_UNBOUND, (lt_storage){0});
    return LT_OK;
}

lt_status lt_bind_output_file(lt_session *session, int index, const char *path, lt_error *error) {
    lt_binding *output;
    LT_TRY(lt_find_binding(session, true, index, path, &output, error));
    return lt_bind_path(session, output, path, error);
}

/* Turns a tensor's name into a safe file name without an extension. Returns true if the name needed no change. */
static bool stem_of(const char *name, char stem[MAX_STEM + 1]) {
    size_t length = 0;
    for (; name[length] && length < MAX_STEM; length++)
        stem[length] = name[length];
    while (length > 0 && ((unsigned char)name[length] & 0xc0) == 0x80) /* Never cut inside a UTF-8 character. */
        length--;
    if (length == 0)
        stem[length++] = '_';
    stem[length] = '\0';
    lt_sanitise_file_name(stem);
    return strcmp(stem, name) == 0;
}

static bool path_taken(const lt_session *session, const char *path) {
    const lt_binding *outputs = session->bindings + session->input_count;
    for (int i = 0; i < session->output_count; i++)
        if (outputs[i].to == LT_TO_FILE && lt_paths_equal(outputs[i].path, path))
            return true;
    return false;
}

/* With `exactly`, binds the output only if it can have its own name. */
static lt_status bind_in_directory(lt_session *session, int index, const char *directory, bool exactly,
                                   lt_error *error) {
    lt_binding *output = &session->bindings[session->input_count + index];
    char stem[MAX_STEM + 1], path[LT_MAX_PATH + 1];
    const char *slash = *lt_path_name(directory) ? "/" : "";
    bool own_name = stem_of(output->declared.name, stem);
    const char *extension = output->encoder.extension ? output->encoder.extension : ".npy";
    snprintf(path, sizeof path, "%s%s%s%s", directory, slash, stem, extension);
    if (exactly && (!own_name || path_taken(session, path)))
        return LT_OK;
    for (int number = index + 1; path_taken(session, path); number++)
        snprintf(path, sizeof path, "%s%s%s-%d%s", directory, slash, stem, number, extension);
    return lt_bind_path(session, output, path, error);
}

lt_status lt_bind_output_directory(lt_session *session, const char *directory, lt_error *error) {
    if (!session || !directory || !*directory)
        return lt_fail(error, LT_ERROR_USAGE, "the output directory has no name");
    lt_binding *outputs = session->bindings + session->input_count;
    for (int i = 0; i < session->output_count; i++)
        rebind(&outputs[i], LT_UNBOUND, (lt_storage){0});
    /* Outputs whose names need no change are bound first, so that a changed name never takes their file. */
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < session->output_count; i++)
            if (outputs[i].to == LT_UNBOUND)
                LT_TRY(bind_in_directory(session, i, directory, round == 0, error));
    return LT_OK;
}
