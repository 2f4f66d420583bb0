#include <math.h>
#include <string.h>

#include "backends/cpu/backend.h"
#include "base/new_file.h"
#include "support/scratch_file.h"
#include "train/optimiser.h"

enum { COUNT = 20011, STEPS = 4, THREADS = 3 }; /* COUNT spans several chunks and ends within a vector. */

static float gradient[COUNT], tensors[3][COUNT], buffers[THREADS * LT_UPDATE_BUFFER_BYTES / sizeof(float)];
static double expected[3][COUNT];

static const lt_trainer_options cases[] = {
    {.optimizer = LT_OPTIMIZER_SGD},
    {.optimizer = LT_OPTIMIZER_SGD, .momentum = 0.9, .weight_decay = 0.1, .clip_norm = 2},
    {.optimizer = LT_OPTIMIZER_ADAM, .clip_norm = 1e6},
    {.optimizer = LT_OPTIMIZER_ADAM, .beta1 = LT_EXACTLY_ZERO, .beta2 = 0.5, .epsilon = 0.01, .weight_decay = 0.1},
    {.optimizer = LT_OPTIMIZER_ADAMW, .weight_decay = 0.3},
};

/* The formulas as the documentation of torch.optim states them. */
static void naive_step(const lt_trainer_options *o, double rate, int step, double norm, int i) {
    double *w = &expected[0][i], *m = &expected[1][i], *v = &expected[2][i];
    double g = gradient[i] * (o->clip_norm > 0 ? fmin(1, o->clip_norm / (norm + 1e-6)) : 1);
    if (o->optimizer == LT_OPTIMIZER_ADAMW)
        *w -= rate * o->weight_decay * *w;
    else
        g += o->weight_decay * *w;
    if (o->optimizer == LT_OPTIMIZER_SGD) {
        *m = step == 1 ? g : o->momentum * *m + g;
        *w -= rate * *m;
        return;
    }
    *m = o->beta1 * *m + (1 - o->beta1) * g;
    *v = o->beta2 * *v + (1 - o->beta2) * g * g;
    *w -= rate * *m / (1 - pow(o->beta1, step)) / (sqrt(*v / (1 - pow(o->beta2, step))) + o->epsilon);
}

static lt_storage place(scratch_file *f, lt_file *file, int index, float *values) {
    int64_t offset = index * (int64_t)sizeof gradient;
    if (!file)
        return (lt_storage){.memory = values};
    assert_int_equal(lt_file_write(file, offset, values, sizeof gradient, &f->error), LT_OK);
    return (lt_storage){.file = file, .offset = offset};
}

static void take_step(scratch_file *f, const lt_updater *updater, const lt_trainer_options *options, int step,
                      lt_file *file, lt_update *update) {
    double squares = 0, exact = 0, rate = 0.1 / step;
    for (int i = 0; i < COUNT; i++) {
        gradient[i] = (float)random_real(&f->random, -1, 1);
        exact += (double)gradient[i] * gradient[i];
    }
    update->gradient = place(f, file, 3, gradient);
    assert_int_equal(lt_cpu_backend.add_squares(updater, &update->gradient, COUNT, &squares, &f->error), LT_OK);
    assert_true(fabs(squares - exact) < 1e-6 * exact);
    lt_update_rule rule = lt_rule_for(options, rate, step, sqrt(squares));
    bool finite;
    assert_int_equal(lt_cpu_backend.update(updater, &rule, update, &finite, &f->error), LT_OK);
    assert_true(finite);
    for (int i = 0; i < COUNT; i++)
        naive_step(options, rate, step, sqrt(exact), i);
}

static void check_case(scratch_file *f, const lt_updater *updater, lt_trainer_options options, lt_file *file) {
    assert_int_equal(lt_settle_optimiser(&options, &f->error), LT_OK);
    memset(tensors, 0, sizeof tensors);
    memset(expected, 0, sizeof expected);
    for (int i = 0; i < COUNT; i++)
        expected[0][i] = tensors[0][i] = (float)random_real(&f->random, -1, 1);
    lt_update update = {.count = COUNT,
                        .weight = place(f, file, 0, tensors[0]),
                        .moments = {place(f, file, 1, tensors[1]), place(f, file, 2, tensors[2])}};
    for (int step = 1; step <= STEPS; step++)
        take_step(f, updater, &options, step, file, &update);
    if (file)
        assert_int_equal(lt_file_read(file, 0, tensors, sizeof tensors, &f->error), LT_OK);
    for (int t = 0; t <= lt_moment_count(&options); t++)
        for (int i = 0; i < COUNT; i++)
            if (!(fabs(tensors[t][i] - expected[t][i]) < 2e-6))
                fail_msg("%s on %s: element %d of tensor %d is %g, not %g", lt_optimiser_text(options.optimizer),
                         lt_isa_name(updater->hardware->isa), i, t, tensors[t][i], expected[t][i]);
}

static void updates_are_pytorchs_in_memory_and_in_files(void **state) {
    scratch_file *f = *state;
    lt_zone zone = {.heap = &f->heap};
    lt_hardware hardware = {.threads = THREADS};
    lt_updater updater = {.hardware = &hardware, .buffers = buffers};
    lt_file *file;
    assert_int_equal(lt_threads_start(&zone, THREADS, &updater.threads, &f->error), LT_OK);
    assert_int_equal(lt_file_create(&zone, f->path, &file, &f->error), LT_OK);
    for (; hardware.isa < LT_ISA_COUNT; hardware.isa++)
        for (int i = 0; lt_isa_available(hardware.isa) && i < 2 * LT_COUNT(cases); i++)
            check_case(f, &updater, cases[i / 2], i % 2 ? file : NULL);
    lt_file_close(file);
    lt_threads_stop(updater.threads);
    lt_zone_release(&zone);
}

static void what_is_not_finite_is_noticed(void **state) {
    scratch_file *f = *state;
    lt_trainer_options adam = {.optimizer = LT_OPTIMIZER_ADAM};
    assert_int_equal(lt_settle_optimiser(&adam, &f->error), LT_OK);
    lt_update_rule rule = lt_rule_for(&adam, 0.1, 1, 0);
    lt_update update = {
        COUNT, {.memory = gradient}, {.memory = tensors[0]}, {{.memory = tensors[1]}, {.memory = tensors[2]}}};
    const float faults[] = {NAN, INFINITY, 1e30F}; /* The square of the last one overflows. */
    lt_hardware hardware = {.threads = 1};
    lt_updater updater = {.hardware = &hardware};
    for (; hardware.isa < LT_ISA_COUNT; hardware.isa++) {
        for (int i = 0; lt_isa_available(hardware.isa) && i < LT_COUNT(faults); i++) {
            memset(tensors, 0, sizeof tensors);
            memset(gradient, 0, sizeof gradient);
            gradient[COUNT - 1 - 9000 * i] = faults[i];
            bool finite;
            assert_int_equal(lt_cpu_backend.update(&updater, &rule, &update, &finite, &f->error), LT_OK);
            assert_false(finite);
        }
    }
}

static void settings_out_of_range_are_refused(void **state) {
    scratch_file *f = *state;
    lt_trainer_options wrong[] = {
        {.optimizer = (lt_optimizer)9},
        {.rate = -1},
        {.rate = NAN},
        {.beta2 = 1},
        {.clip_norm = INFINITY},
        {.optimizer = LT_OPTIMIZER_ADAM, .momentum = 0.9},
    };
    for (int i = 0; i < LT_COUNT(wrong); i++)
        assert_int_equal(lt_settle_optimiser(&wrong[i], &f->error), LT_ERROR_USAGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(updates_are_pytorchs_in_memory_and_in_files),
        file_test(what_is_not_finite_is_noticed),
        file_test(settings_out_of_range_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
