/* Hashes of the model and the data, by which a checkpoint knows them again. */
#include <string.h>

#include "api/trainer.h"
#include "base/path.h"

/* Of a larger file of data only this much is read, in pieces that are spread evenly from its start to its end. */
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
    for (int i = 0; (file = lt_onnx_file(trainer->session->model, i)); i++) {
        LT_TRY(hash_part(file, 0, lt_file_size(file), trainer->buffer, &hash, error));
        hash = lt_mix(hash, (uint64_t)lt_file_size(file));
    }
    trainer->fingerprint = hash;
    return LT_OK;
}

static lt_status hash_data(const lt_file *file, lt_buffer buffer, uint64_t *hash, lt_error *error) {
    int64_t size = lt_file_size(file);
    *hash = lt_mix(0, (uint64_t)size);
    if (size <= PIECES * PIECE_BYTES)
        return hash_part(file, 0, size, buffer, hash, error);
    for (int64_t piece = 0; piece < PIECES; piece++) {
        int64_t offset = (size - PIECE_BYTES) * piece / (PIECES - 1);
        LT_TRY(hash_part(file, offset, offset + PIECE_BYTES, buffer, hash, error));
    }
    return LT_OK;
}

/* A file is read once for as long as its path stays bound, however many checkpoints are written. */
static lt_status fingerprint_feed(lt_trainer *trainer, lt_feed *feed, lt_error *error) {
    const char *path = feed->binding->path;
    uint64_t path_hash = lt_hash_text(0, path);
    if (feed->hashed_path == path_hash)
        return LT_OK;
    lt_zone *zone = &trainer->session->open_files;
    lt_file *file;
    lt_status status = lt_file_open(zone, path, &file, error);
    if (status == LT_OK)
        status = hash_data(file, trainer->buffer, &feed->fingerprint, error);
    feed->hashed_path = status == LT_OK ? path_hash : 0;
    lt_file_close(file);
    lt_zone_release(zone);
    return status;
}

lt_status lt_fingerprint_feeds(lt_trainer *trainer, lt_feed *feeds, int count, uint64_t *hash, lt_error *error) {
    *hash = 0;
    for (int i = 0; i < count; i++) {
        if (feeds[i].binding->to != LT_TO_FILE || !lt_path_exists(feeds[i].binding->path))
            continue;
        LT_TRY(fingerprint_feed(trainer, &feeds[i], error));
        *hash = lt_mix(*hash + (uint64_t)i, feeds[i].fingerprint);
    }
    return LT_OK;
}
