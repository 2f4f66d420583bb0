/* A file holds the source, a checksum of the image, and the image. So neither two sources with one hash nor a damaged
 * file can give a wrong kernel. */
#include "backends/cuda/kernels/compiler/disk_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/directory.h"
#include "base/environment.h"
#include "base/integers.h"
#include "base/new_file.h"

#define LARGEST_IMAGE (64 * LT_MIB)
#define CHECKSUM_BYTES ((int64_t)sizeof(uint64_t))

/* FNV-1a. */
uint64_t lt_cuda_hash(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Another release of lowtide may compile the same source with other options. */
static uint64_t hash_of(const char *source) {
    const char *const texts[] = {LT_NVRTC_OPTIONS, source};
    uint64_t hash = LT_CUDA_NO_HASH;
    for (int i = 0; i < LT_COUNT(texts); i++)
        hash = lt_cuda_hash(hash, texts[i], strlen(texts[i]) + 1);
    return hash;
}

static bool find_path(const lt_nvrtc *nvrtc, const char *source, lt_path *path) {
    lt_path room;
    const char *folder = lt_environment("LOWTIDE_CUDA_CACHE", &room), *within = "";
    if (!folder) {
        folder = lt_environment("XDG_CACHE_HOME", &room);
        within = "/lowtide/kernels";
        if (!folder || !*folder) {
            folder = lt_environment(LT_HOME_VARIABLE, &room);
            within = LT_CACHES_IN_HOME "/lowtide/kernels";
        }
    }
    return folder && *folder &&
           snprintf(path->text, sizeof path->text, "%s%s/nvrtc%d.%d-%s%d-%016" PRIx64, folder, within, nvrtc->major,
                    nvrtc->minor, nvrtc->portable ? "compute" : "sm", nvrtc->capability,
                    hash_of(source)) < (int)sizeof path->text;
}

static uint64_t checksum_of(const lt_cuda_image *image) {
    return lt_cuda_hash(LT_CUDA_NO_HASH, image->data, (size_t)image->bytes);
}

static bool read_image(const lt_file *file, const char *source, lt_zone *zone, lt_cuda_image *image) {
    int64_t length = (int64_t)strlen(source), bytes = lt_file_size(file) - length - CHECKSUM_BYTES;
    if (bytes <= 0 || bytes > LARGEST_IMAGE)
        return false;
    char *kept_source = LT_NEW(zone, char, length);
    uint64_t checksum;
    *image = (lt_cuda_image){LT_NEW(zone, char, bytes + 1), bytes};
    return kept_source && image->data && lt_file_read(file, 0, kept_source, length, NULL) == LT_OK &&
           lt_file_read(file, length, &checksum, CHECKSUM_BYTES, NULL) == LT_OK &&
           lt_file_read(file, length + CHECKSUM_BYTES, image->data, bytes, NULL) == LT_OK &&
           memcmp(kept_source, source, (size_t)length) == 0 && checksum == checksum_of(image);
}

bool lt_cuda_recall_image(const lt_nvrtc *nvrtc, const char *source, lt_zone *zone, lt_cuda_image *image) {
    lt_path path;
    lt_file *file = NULL;
    lt_error ignored;
    if (!find_path(nvrtc, source, &path) || lt_file_open(zone, path.text, &file, &ignored) != LT_OK)
        return false;
    bool found = read_image(file, source, zone, image);
    lt_file_close(file);
    return found;
}

static lt_status write_image(lt_file *file, const char *source, const lt_cuda_image *image, lt_error *error) {
    int64_t length = (int64_t)strlen(source);
    uint64_t checksum = checksum_of(image);
    LT_TRY(lt_file_write(file, 0, source, length, error));
    LT_TRY(lt_file_write(file, length, &checksum, CHECKSUM_BYTES, error));
    LT_TRY(lt_file_write(file, length + CHECKSUM_BYTES, image->data, image->bytes, error));
    return lt_file_commit(file, error);
}

void lt_cuda_keep_image(const lt_nvrtc *nvrtc, const char *source, lt_zone *zone, const lt_cuda_image *image) {
    lt_path path;
    lt_file *file = NULL;
    lt_error ignored;
    if (!find_path(nvrtc, source, &path) || lt_make_parents(path.text, &ignored) != LT_OK ||
        lt_file_create(zone, path.text, &file, &ignored) != LT_OK)
        return;
    (void)write_image(file, source, image, &ignored);
    lt_file_close(file);
}
