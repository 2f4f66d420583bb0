/* Hashes of the model and the data, by which a checkpoint knows them again. */
#include <string.h>

#include "base/path.h"
#include "session/codecs.h"
#include "train/trainer.h"

/* Reading all of a larger file of data would hold up the first step for long. It is known by pieces that are spread
 * evenly from its start to its end, and by when it was last written, which tells of an edit between them. */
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

/* A file is read once for as long as it stays bound, however many checkpoints are written. One that is held open is
 * what the steps read, whatever has its name by now. */
static lt_status fingerprint_file(lt_trainer *trainer, lt_binding *binding, lt_error *error) {
    lt_session *session = trainer->session;
    lt_file *opened = NULL;
    uint64_t hash = 0;
    bool holds = trainer->purpose.holds_files;
    lt_status status = holds ? lt_hold_file(session, binding, error)
                             : lt_file_open(&session->open_files, binding->path, &opened, error);
    if (status == LT_OK)
        status = hash_data(holds ? binding->held : opened, trainer->buffer, &hash, error);
    binding->fingerprint = status == LT_OK ? hash : 0;
    lt_file_close(opened);
    lt_zone_release(&session->open_files);
    return status;
}

lt_status lt_fingerprint_feeds(lt_trainer *trainer, lt_feed *feeds, int count, uint64_t *hash, lt_error *error) {
    *hash = 0;
    for (int i = 0; i < count; i++) {
        lt_binding *binding = feeds[i].binding;
        if (binding->to == LT_TO_FILE && !binding->fingerprint && lt_path_exists(binding->path))
            LT_TRY(fingerprint_file(trainer, binding, error));
        if (binding->fingerprint)
            *hash = lt_mix(*hash + (uint64_t)i, binding->fingerprint);
    }
    return LT_OK;
}
