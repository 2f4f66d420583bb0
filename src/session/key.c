#include "session/key.h"

#include <string.h>

void lt_key_append(lt_key_builder *builder, const void *bytes, size_t length) {
    lt_key *key = &builder->key;
    if (builder->failed)
        return;
    if (!key->bytes || key->length + length > builder->capacity) {
        builder->capacity = 2 * (key->length + length);
        char *larger = LT_NEW(builder->zone, char, (int64_t)builder->capacity);
        builder->failed = !larger;
        if (!larger)
            return;
        key->bytes = key->bytes ? memcpy(larger, key->bytes, key->length) : larger;
    }
    memcpy(key->bytes + key->length, bytes, length);
    key->length += length;
}

void lt_key_append_given(lt_key_builder *builder, const lt_given *given) {
    char kind[] = {(char)given->dtype, (char)given->shape.rank, given->column_major,
                   (char)(given->in_memory + given->on_device)};
    lt_key_append(builder, kind, sizeof kind);
    lt_key_append(builder, given->shape.dims, (size_t)lt_max(given->shape.rank, 0) * sizeof(int64_t));
}

void lt_key_append_codecs(lt_key_builder *builder, const lt_session *session) {
    for (int slot = 0; slot < lt_binding_count(session); slot++) {
        const lt_binding *binding = &session->bindings[slot];
        int32_t codec = lt_is_encoded(binding) ? binding->encoder_number : lt_is_sequential(binding);
        bool output_kind[] = {lt_output_in_memory(binding), binding->to == LT_TO_FILE};
        lt_key_append(builder, &codec, sizeof codec);
        lt_key_append(builder, &(bool){lt_is_plain_file(binding)}, sizeof(bool));
        if (slot >= session->input_count)
            lt_key_append(builder, output_kind, sizeof output_kind);
    }
}

lt_key_builder lt_start_key(const lt_session *session, lt_zone *zone) {
    lt_key_builder builder = {.zone = zone};
    int64_t fixed = lt_session_fixed_bytes(session);
    lt_key_append(&builder, &fixed, sizeof fixed);
    if (lt_session_device(session))
        lt_key_append(&builder, &session->client_device_bytes, sizeof session->client_device_bytes);
    for (int i = 0; i < session->input_count; i++)
        lt_key_append_given(&builder, &session->given[i]);
    return builder;
}

lt_status lt_key_status(const lt_key_builder *builder, lt_error *error) {
    return builder->failed ? lt_out_of_memory(error) : LT_OK;
}
