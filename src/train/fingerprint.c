#include "train/fingerprint.h"

#include <string.h>

#include "base/path.h"
#include "session/lent_files.h"

/* A file of data up to WHOLE_BYTES is hashed whole. Reading all of a larger one would delay the first step for long, so
 * its hash covers evenly spread pieces, and the time of the last write, which reveals an edit between the pieces. */
#define WHOLE_BYTES (1024 * LT_MIB)
#define PIECES 1024
#define PIECE_BYTES (64 * LT_KIB)

static lt_status hash_part(const lt_file *file, int64_t offset, int64_t end, lt_buffer buffer, uint64_t *hash,
                           lt_error *error) {
    const uint64_t *words = buffer.memory;
    for (; offset < end; offset += buffer.bytes) {
        int64_t bytes = lt_min(buffer.bytes, end - offset);
        LT_TRY(lt_file_read(file, offset, buffer.memory, bytes, error));
        memset((char *)buffer.memory + bytes, 0, (size_t)(lt_round_up(bytes, 8) - bytes));
        uint64_t state = *hash;
        for (int64_t i = 0; i < lt_ceil_div(bytes, 8); i++)
            state = ((state << 27 | state >> 37) ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
        *hash = state;
    }
    return LT_OK;
}

lt_status lt_fingerprint_model(lt_trainer *trainer, lt_error *error) {
    uint64_t hash = 0;
    const lt_file *file;
    if (trainer->fingerprint)
        return LT_OK;
    for (int i = 0; (file = lt_model_file(trainer->session->model, i)); i++) {
        LT_TRY(hash_part(file, 0, lt_file_size(file), trainer->buffer, &hash, error));
        hash = lt_mix(hash, (uint64_t)lt_file_size(file));
    }
    trainer->fingerprint = hash;
    return LT_OK;
}

static lt_status hash_data(const lt_file *file, lt_buffer buffer, uint64_t *hash, lt_error *error) {
    int64_t size = lt_file_size(file);
    *hash = lt_mix(0, (uint64_t)size);
    if (size <= WHOLE_BYTES)
        return hash_part(file, 0, size, buffer, hash, error);
    *hash = lt_mix(*hash, (uint64_t)lt_file_written_time(file));
    for (int64_t piece = 0; piece < PIECES; piece++) {
        int64_t offset = (size - PIECE_BYTES) * piece / (PIECES - 1);
        LT_TRY(hash_part(file, offset, offset + PIECE_BYTES, buffer, hash, error));
    }
    return LT_OK;
}

/* A file is hashed once for as long as it stays bound, however many checkpoints are written. If the session keeps files
 * open, the hash is of the open file that the steps read, and not of whatever file has its name by now. */
static lt_status fingerprint_file(lt_trainer *trainer, lt_binding *binding, lt_error *error) {
    lt_session *session = trainer->session;
    lt_file *opened = NULL;
    uint64_t hash = 0;
    bool kept = session->keeps_input_open;
    lt_status status = kept ? lt_keep_input_open(session, binding, error)
                            : lt_file_open(&session->open_files, binding->path, &opened, error);
    if (status == LT_OK)
        status = hash_data(kept ? binding->kept_open : opened, trainer->buffer, &hash, error);
    binding->fingerprint = status == LT_OK ? hash : 0;
    lt_file_close(opened);
    lt_zone_release(&session->open_files);
    return status;
}

lt_status lt_fingerprint_data(lt_trainer *trainer, lt_binding *bindings, int count, uint64_t *hash, lt_error *error) {
    *hash = 0;
    for (int i = 0; i < count; i++) {
        lt_binding *binding = &bindings[i];
        if (binding->to == LT_TO_FILE && !binding->fingerprint && lt_path_exists(binding->path))
            LT_TRY(fingerprint_file(trainer, binding, error));
        if (binding->fingerprint)
            *hash = lt_mix(*hash + (uint64_t)i, binding->fingerprint);
    }
    return LT_OK;
}
