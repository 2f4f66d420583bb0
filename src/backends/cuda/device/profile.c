#include "backends/cuda/device/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/integers.h"
#include "base/path.h"
#include "formats/json_reader.h"

#define LONGEST_FILE (16 * LT_KIB)

/* None of these speeds is measured. They are shares of the data sheets' peaks that libraries commonly reach. */
static const lt_cuda_profile h100 = {
    .name = "h100",
    .capability = 90,
    .multiprocessors = 132,
    .memory_bytes = 79 * 1024 * LT_MIB,
    .launch_seconds = 4e-6,
    .library_call_seconds = 10e-6,
    .bytes_per_second = 2.5e12,
    .link_bytes_per_second = 50e9,
    .multiply_adds_per_second = {2e12, 18e12, 75e12, 150e12},
};

static const lt_cuda_profile rtx4060 = {
    .name = "rtx4060",
    .capability = 89,
    .multiprocessors = 24,
    .memory_bytes = 7800 * LT_MIB,
    .launch_seconds = 5e-6,
    .library_call_seconds = 15e-6,
    .bytes_per_second = 220e9,
    .link_bytes_per_second = 12e9,
    .multiply_adds_per_second = {0.4e12, 4e12, 6e12, 12e12},
};

/* ---- Files ---- */

static const char *const keys[] = {"capability",
                                   "multiprocessors",
                                   "memory_bytes",
                                   "launch_nanoseconds",
                                   "library_call_nanoseconds",
                                   "bytes_per_second",
                                   "link_bytes_per_second",
                                   "plain_multiply_adds_per_second",
                                   "fp32_multiply_adds_per_second",
                                   "tf32_multiply_adds_per_second",
                                   "half_multiply_adds_per_second"};

/* `values` are in the order of `keys`. */
static void take_values(const int64_t *values, lt_cuda_profile *profile) {
    profile->capability = (int)lt_min(*values++, 9999);
    profile->multiprocessors = (int)lt_min(*values++, 99999);
    profile->memory_bytes = *values++;
    profile->launch_seconds = 1e-9 * (double)*values++;
    profile->library_call_seconds = 1e-9 * (double)*values++;
    profile->bytes_per_second = (double)*values++;
    profile->link_bytes_per_second = (double)*values++;
    for (int math = 0; math < LT_CUDA_MATHS; math++)
        profile->multiply_adds_per_second[math] = (double)*values++;
}

static lt_status parse(const char *path, char *text, int64_t bytes, lt_cuda_profile *profile, lt_error *error) {
    int64_t values[LT_COUNT(keys)] = {0};
    lt_json_reader json = {.at = text};
    snprintf(profile->name, sizeof profile->name, "%s", lt_path_name(path));
    lt_json_open(&json, '{');
    for (const char *key; (key = lt_json_next_key(&json));) {
        int i = 0;
        while (i < LT_COUNT(keys) && strcmp(key, keys[i]) != 0)
            i++;
        if (i < LT_COUNT(keys))
            values[i] = lt_json_count(&json);
        else if (strcmp(key, "name") == 0)
            snprintf(profile->name, sizeof profile->name, "%s", lt_json_string(&json));
        else
            lt_json_skip(&json);
    }
    lt_json_finish(&json, text + bytes);
    if (json.expected)
        return lt_fail(error, LT_ERROR_DATA, "%.400s: not a GPU profile: expected %s at byte %d", path, json.expected,
                       (int)(json.at - text));
    for (int i = 0; i < LT_COUNT(keys); i++)
        if (values[i] == 0)
            return lt_fail(error, LT_ERROR_DATA, "%.400s: a GPU profile needs '%s', above 0", path, keys[i]);
    take_values(values, profile);
    return LT_OK;
}

static lt_status read_profile(const char *path, lt_zone *zone, lt_cuda_profile *profile, lt_error *error) {
    lt_file *file;
    LT_TRY(lt_file_open(zone, path, &file, error));
    char text[LONGEST_FILE + 1] = "";
    int64_t bytes = lt_file_size(file);
    lt_status status = bytes > LONGEST_FILE ? lt_fail(error, LT_ERROR_DATA, "%.400s: too long for a GPU profile", path)
                                            : lt_file_read(file, 0, text, bytes, error);
    lt_file_close(file);
    return status == LT_OK ? parse(path, text, bytes, profile, error) : status;
}

/* ---- Finding ---- */

lt_status lt_cuda_find_profile(const char *name, lt_zone *zone, lt_cuda_profile *profile, lt_error *error) {
    const lt_cuda_profile *const profiles[] = {&h100, &rtx4060};
    for (int i = 0; i < LT_COUNT(profiles); i++)
        if (strcmp(name, profiles[i]->name) == 0) {
            *profile = *profiles[i];
            return LT_OK;
        }
    const char *extension = strrchr(name, '.');
    if (extension && strcmp(extension, ".json") == 0)
        return read_profile(name, zone, profile, error);
    return lt_fail(error, LT_ERROR_USAGE, "there is no GPU profile '%.100s'; give h100, rtx4060 or a .json file", name);
}

static void take_speeds(const lt_cuda_profile *like, lt_cuda_profile *profile) {
    double share = (double)lt_max(profile->multiprocessors, 1) / like->multiprocessors;
    profile->launch_seconds = like->launch_seconds;
    profile->library_call_seconds = like->library_call_seconds;
    profile->bytes_per_second = like->bytes_per_second * share;
    profile->link_bytes_per_second = like->link_bytes_per_second;
    for (int math = 0; math < LT_CUDA_MATHS; math++)
        profile->multiply_adds_per_second[math] = like->multiply_adds_per_second[math] * share;
}

lt_status lt_cuda_find_speeds(lt_zone *zone, lt_cuda_profile *profile, lt_error *error) {
    /* Within a generation, the cards for data centres have a capability that ends in 0. */
    lt_cuda_profile like = profile->capability % 10 == 0 && profile->capability < 120 ? h100 : rtx4060;
    lt_path room;
    const char *named = lt_environment("LOWTIDE_GPU_PROFILE", &room);
    if (named && *named && lt_cuda_find_profile(named, zone, &like, error) != LT_OK)
        return lt_error_context(error, "LOWTIDE_GPU_PROFILE");
    take_speeds(&like, profile);
    return LT_OK;
}
