#include "backends/cuda/device/profile.h"

#include <string.h>

#include "base/integers.h"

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

lt_status lt_cuda_find_profile(const char *name, lt_cuda_profile *profile, lt_error *error) {
    const lt_cuda_profile *const profiles[] = {&h100, &rtx4060};
    for (int i = 0; i < LT_COUNT(profiles); i++)
        if (strcmp(name, profiles[i]->name) == 0) {
            *profile = *profiles[i];
            return LT_OK;
        }
    return lt_fail(error, LT_ERROR_USAGE, "there is no GPU profile '%.100s'; there are: h100, rtx4060", name);
}

void lt_cuda_estimate_speeds(lt_cuda_profile *profile) {
    /* Within a generation, the cards for data centres have a capability that ends in 0. */
    bool for_data_centres = profile->capability % 10 == 0 && profile->capability < 120;
    const lt_cuda_profile *like = for_data_centres ? &h100 : &rtx4060;
    double share = (double)profile->multiprocessors / like->multiprocessors;
    profile->launch_seconds = like->launch_seconds;
    profile->library_call_seconds = like->library_call_seconds;
    profile->bytes_per_second = like->bytes_per_second * share;
    profile->link_bytes_per_second = like->link_bytes_per_second;
    for (int math = 0; math < LT_CUDA_MATHS; math++)
        profile->multiply_adds_per_second[math] = like->multiply_adds_per_second[math] * share;
}
