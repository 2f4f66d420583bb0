/* The card's kernels that are no primitive's: the optimiser's and the slide. Also the cache of compiled kernels. */
#define _POSIX_C_SOURCE 200809L
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cpu/update.h"
#include "backends/cuda/kernels/common/views.h"
#include "backends/cuda/kernels/compiler/disk_cache.h"
#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/kernels/self_check.h"
#include "backends/cuda/kernels/update/update.h"
#include "support/checked_device.h"
#include "support/testing.h"

enum { COUNT = 40003 };

/* The tests fill this, and the card works on a copy of it in its workspace. */
typedef struct memory {
    double sum, partials[LT_CUDA_SQUARES_SCRATCH_BYTES / sizeof(double)];
    uint32_t not_finite;
    float tensors[2 + LT_MAX_MOMENTS][COUNT];
} memory;

static memory given, found;

static lt_cuda_device *card(void) {
    return (lt_cuda_device *)device_under_test->backend;
}

static lt_cu_address on_card(const void *part) {
    return card()->workspace + (lt_cu_address)((const char *)part - (const char *)&given);
}

static void fill_randomly(rng *random) {
    memset(&given, 0, sizeof given);
    for (int i = 0; i < LT_COUNT(given.tensors); i++)
        for (int k = 0; k < COUNT; k++)
            given.tensors[i][k] = (float)random_real(random, i == 3 ? 0 : -1, 1);
}

static void send_memory(void) {
    assert_int_equal(card()->driver.cuMemcpyHtoDAsync_v2(on_card(&given), &given, sizeof given, card()->stream), 0);
}

static void fetch_memory(void) {
    assert_int_equal(card()->driver.cuMemcpyDtoHAsync_v2(&found, on_card(&given), sizeof found, card()->stream), 0);
    assert_int_equal(card()->driver.cuStreamSynchronize(card()->stream), 0);
}

static void compare_update(const lt_update_rule *rule) {
    send_memory();
    const lt_cu_address moments[] = {on_card(given.tensors[2]), on_card(given.tensors[3])};
    assert_int_equal(lt_cuda_update(card(), rule, on_card(given.tensors[0]), on_card(given.tensors[1]), moments,
                                    COUNT - 1, on_card(&given.not_finite), NULL),
                     LT_OK);
    fetch_memory();
    bool finite;
    lt_update update = {COUNT - 1,
                        {.memory = given.tensors[0]},
                        {.memory = given.tensors[1]},
                        {{.memory = given.tensors[2]}, {.memory = given.tensors[3]}}};
    lt_updater updater = {.hardware = &(lt_hardware){.isa = LT_ISA_SCALAR, .threads = 1}};
    assert_int_equal(lt_cpu_update(&updater, rule, &update, &finite, NULL), LT_OK);
    assert_int_equal(found.not_finite, !finite);
    for (int i = 0; i < LT_COUNT(given.tensors) && finite; i++)
        for (int k = 0; k < COUNT; k++)
            assert_true(fabsf(found.tensors[i][k] - given.tensors[i][k]) <= 1e-6F);
}

static void the_optimisers_agree_with_the_cpu(void **state) {
    (void)state;
    rng random = {1};
    for (int moments = 0; moments <= LT_MAX_MOMENTS; moments++) {
        lt_update_rule rule = {moments, 0.5F, 0.01F, 0.99F, 0.1F, 0.9F, 0.1F, 0.99F, 0.01F, 1.5F, 1e-3F};
        fill_randomly(&random);
        compare_update(&rule);
        given.tensors[0][COUNT - 2] = moments == 2 ? 1e30F : INFINITY; /* The first overflows only the second moment. */
        compare_update(&rule);
        assert_int_equal(found.not_finite, 1);
    }
}

static void squares_are_added_to_the_sum(void **state) {
    (void)state;
    fill_randomly(&(rng){2});
    for (int64_t count = 3; count <= COUNT; count += COUNT - 3) {
        double expected = given.sum = 5;
        for (int64_t k = 0; k < count; k++)
            expected += (double)given.tensors[0][k] * given.tensors[0][k];
        send_memory();
        assert_int_equal(lt_cuda_add_squares(card(), on_card(given.tensors[0]), count, on_card(&given.sum),
                                             on_card(given.partials), NULL),
                         LT_OK);
        fetch_memory();
        assert_true(fabs(found.sum - expected) <= 1e-7 * expected);
    }
}

static void a_slide_is_a_memmove_of_each_row(void **state) {
    (void)state;
    rng random = {3};
    fill_randomly(&random);
    for (int64_t unit = 1; unit <= 32; unit *= 2) {
        int64_t shift = unit * random_int(&random, 1, 30), bytes = unit * random_int(&random, 1, 90);
        int64_t pitch = shift + bytes + unit;
        char *data = (char *)&given.tensors[0][1];
        send_memory();
        assert_int_equal(lt_cuda_slide(card(), lt_cu_pointer_to(on_card(data)), 7, pitch, shift, bytes, NULL), LT_OK);
        fetch_memory();
        for (int64_t row = 0; row < 7; row++)
            memmove(data + row * pitch, data + row * pitch + shift, (size_t)bytes);
        assert_memory_equal(found.tensors, given.tensors, sizeof given.tensors);
    }
}

static void the_card_passes_its_self_check(void **state) {
    (void)state;
    lt_error error = {0};
    if (lt_cuda_self_check(card(), &error) != LT_OK)
        fail_msg("%s", error.message);
}

/* The formula is that of divide() in common/base.cuh. No test's tensor is large enough to reach its limits. */
static void a_divisor_is_exact_below_2_to_the_31(void **state) {
    (void)state;
    rng random = {4};
    for (int i = 0; i < 100000; i++) {
        lt_cuda_divisor by = lt_cuda_divisor_of(random_int(&random, 1, INT64_C(1) << (1 + i % 36)));
        uint32_t number = (uint32_t)(i % 5 ? random_int(&random, 0, INT32_MAX)
                                           : INT32_MAX / by.value * by.value - (by.value <= INT32_MAX));
        assert_int_equal((uint32_t)(((uint64_t)number * by.multiplier >> 32) + number) >> by.shift, number / by.value);
    }
}

static void the_disk_gives_back_only_a_sound_image_of_the_same_source(void **state) {
    (void)state;
    char folder[] = "/tmp/lowtide-kernels-XXXXXX", pattern[64], code[] = "image";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(setenv("LOWTIDE_CUDA_CACHE", folder, 1), 0);
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    lt_nvrtc nvrtc = {.major = 13, .capability = 89}, other = {.major = 13, .capability = 90};
    lt_cuda_image image;
    lt_cuda_keep_image(&nvrtc, "source", &zone, &(lt_cuda_image){code, sizeof code});
    assert_true(lt_cuda_recall_image(&nvrtc, "source", &zone, &image));
    assert_string_equal(image.data, code);
    assert_false(lt_cuda_recall_image(&nvrtc, "sauce", &zone, &image) ||
                 lt_cuda_recall_image(&other, "source", &zone, &image));

    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    assert_true(glob(pattern, 0, NULL, &files) == 0 && files.gl_pathc == 1);
    FILE *file = fopen(files.gl_pathv[0], "r+b");
    assert_true(file && fseek(file, -2, SEEK_END) == 0 && fputc('!', file) == '!' && fclose(file) == 0);
    assert_false(lt_cuda_recall_image(&nvrtc, "source", &zone, &image));
    assert_true(remove(files.gl_pathv[0]) == 0 && rmdir(folder) == 0 && setenv("LOWTIDE_CUDA_CACHE", "", 1) == 0);
    globfree(&files);
    lt_zone_release(&zone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_optimisers_agree_with_the_cpu),
        cmocka_unit_test(squares_are_added_to_the_sum),
        cmocka_unit_test(a_slide_is_a_memmove_of_each_row),
        cmocka_unit_test(the_card_passes_its_self_check),
        cmocka_unit_test(a_divisor_is_exact_below_2_to_the_31),
        cmocka_unit_test(the_disk_gives_back_only_a_sound_image_of_the_same_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
