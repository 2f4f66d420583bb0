#include "support/testing.h"
#include "train/samples.h"

static void every_epoch_is_a_permutation(void **state) {
    (void)state;
    for (int64_t samples = 1; samples <= 300; samples++) {
        lt_sampler sampler = {.samples = samples, .batch = 7, .shuffle = true, .seed = (uint64_t)samples};
        int seen[300] = {0}, batches = 0;
        for (; sampler.epoch < 2; batches++) {
            int64_t size = lt_batch_size_at(&sampler, sampler.position);
            for (int64_t i = 0; i < size; i++)
                assert_int_equal(seen[lt_sample_at(&sampler, sampler.position + i)]++, sampler.epoch);
            lt_sampler_advance(&sampler, size);
        }
        assert_int_equal(batches, 2 * lt_batches_in_epoch(&sampler));
        for (int64_t i = 0; i < samples; i++)
            assert_int_equal(seen[i], 2);
    }
}

static void every_sample_comes_everywhere_about_as_often(void **state) {
    (void)state;
    enum { SAMPLES = 10, EPOCHS = 10000 };
    int counts[SAMPLES][SAMPLES] = {0};
    for (lt_sampler sampler = {.samples = SAMPLES, .batch = 1, .shuffle = true}; sampler.epoch < EPOCHS;
         lt_sampler_advance(&sampler, 1))
        counts[sampler.position][lt_sample_at(&sampler, sampler.position)]++;
    for (int i = 0; i < SAMPLES * SAMPLES; i++)
        assert_in_range(counts[i / SAMPLES][i % SAMPLES], 870, 1130); /* Over four standard deviations. */
}

static void a_short_batch_can_be_dropped(void **state) {
    (void)state;
    lt_sampler sampler = {.samples = 10, .batch = 4, .drop_last = true};
    assert_int_equal(lt_batches_in_epoch(&sampler), 2);
    lt_sampler_advance(&sampler, 4);
    assert_int_equal(sampler.position, 4);
    lt_sampler_advance(&sampler, 4);
    assert_int_equal(sampler.position, 0);
    assert_int_equal(sampler.epoch, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epoch_is_a_permutation),
        cmocka_unit_test(every_sample_comes_everywhere_about_as_often),
        cmocka_unit_test(a_short_batch_can_be_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
