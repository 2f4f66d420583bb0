#include "session/overlap.h"

#include "base/mapping.h"

static bool ranges_meet(uint64_t first, size_t first_bytes, uint64_t second, size_t second_bytes) {
    return first < second + second_bytes && second < first + first_bytes;
}

/* `mapping` is the file mapping that the output lies in, or NULL if writing the output changes no file. */
static bool writes_over(const lt_binding *output, const lt_mapping *mapping, const void *memory, size_t other_bytes) {
    size_t bytes = lt_tensor_bytes(&output->actual);
    if (!memory || other_bytes == 0)
        return false;
    if (ranges_meet((uintptr_t)output->placed, bytes, (uintptr_t)memory, other_bytes))
        return true;
    lt_mapping twin;
    return mapping && lt_find_mapping(memory, &twin) && twin.device == mapping->device &&
           twin.inode == mapping->inode &&
           ranges_meet((uint64_t)mapping->offset, bytes, (uint64_t)twin.offset, other_bytes);
}

static bool shares_bytes(const lt_binding *output, const lt_mapping *mapping, const lt_binding *other) {
    const void *memory = other->placed ? other->placed : other->to == LT_TO_MEMORY ? other->storage.memory : NULL;
    return other->actual.name && writes_over(output, mapping, memory, lt_tensor_bytes(&other->actual));
}

static lt_status check_model_memory(const lt_model *model, const lt_binding *output, const lt_mapping *mapping,
                                    lt_error *error) {
    const lt_file *file;
    for (int i = 0; (file = lt_model_file(model, i)); i++)
        if (writes_over(output, mapping, lt_file_memory(file), (size_t)lt_file_size(file)))
            return lt_fail(error, LT_ERROR_USAGE, "output '%.200s' overlaps the model's memory '%.600s'",
                           output->declared.name, lt_file_path(file));
    return LT_OK;
}

static const lt_file *read_file_behind(const lt_session *session, const lt_mapping *mapping) {
    const lt_file *file;
    for (int i = 0; i < session->input_count; i++)
        if ((file = session->bindings[i].file) && lt_mapping_is_of(mapping, file))
            return file;
    for (int i = 0; (file = lt_model_file(session->model, i)); i++)
        if (lt_mapping_is_of(mapping, file))
            return file;
    for (const lt_lent_file *lent = session->lent_files; lent; lent = lent->next)
        if (lt_mapping_is_of(mapping, lent->file))
            return lent->file;
    return NULL;
}

lt_status lt_check_overlap(const lt_session *session, lt_binding *output, lt_error *error) {
    lt_mapping found;
    bool mapped = !session->options.device_memory && !output->known_private && lt_find_mapping(output->placed, &found);
    const lt_mapping *mapping = mapped && found.shared ? &found : NULL;
    output->known_private = output->to == LT_TO_MEMORY && !mapping;
    for (int slot = 0; slot < lt_binding_count(session); slot++) {
        const lt_binding *other = &session->bindings[slot];
        if (other != output && shares_bytes(output, mapping, other))
            return lt_fail(error, LT_ERROR_USAGE, "output '%s' overlaps %s '%s'", output->declared.name,
                           slot < session->input_count ? "input" : "output", other->declared.name);
    }
    LT_TRY(check_model_memory(session->model, output, mapping, error));
    const lt_file *file = mapping ? read_file_behind(session, mapping) : NULL;
    if (!file)
        return LT_OK;
    return lt_fail(error, LT_ERROR_USAGE,
                   "%.600s: output '%.200s' is mapped onto this file, which the run reads; write it somewhere else",
                   lt_file_path(file), output->declared.name);
}
