#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/npy.h"
#include "support/onnx_writer.h"
#include "train/open.h"

enum { ROWS = 6, WIDTH = 40, ELEMENTS = ROWS * WIDTH, SQUARE = WIDTH * WIDTH };

static float x[ELEMENTS], target[ELEMENTS], y[ELEMENTS];
static float w[SQUARE], b[WIDTH], w_gradient[SQUARE], b_gradient[WIDTH], x_gradient[ELEMENTS];

static void draw(scratch_file *f, float *values, int count, double size) {
    for (int i = 0; i < count; i++)
        values[i] = (float)random_real(&f->random, -size, size);
}

/* Takes "sum" through a BatchNorm and a dropout, both in training mode, to "inner". */
static void put_noise(onnx_writer *writer) {
    put_floats(writer, "scale", DIMS(WIDTH), b);
    put_weight(writer, "shift", DIMS(WIDTH));
    put_weight(writer, "mean", DIMS(WIDTH));
    put_weight(writer, "variance", DIMS(WIDTH));
    open_node(writer, "BatchNormalization", "sum scale shift mean variance", "normal new_mean new_variance");
    put_int_attribute(writer, "training_mode", 1);
    close_message(writer);
    put_floats(writer, "ratio", &(lt_shape){0}, &(float){0.5F});
    open_initializer(writer, "on", ONNX_BOOL, &(lt_shape){0});
    put_bytes(writer, 9, "\1", 1);
    close_message(writer);
    put_node(writer, "Dropout", "normal ratio on", "inner");
}

/* y = tanh(x w + b), and aside = x + spare. */
static void write_model(scratch_file *f, bool noisy) {
    draw(f, x, ELEMENTS, 1);
    draw(f, target, ELEMENTS, 1);
    draw(f, w, SQUARE, 0.3);
    draw(f, b, WIDTH, 1);
    onnx_writer writer = start_model();
    put_input(&writer, "x", ONNX_FLOAT, DIMS(-1, WIDTH));
    put_floats(&writer, "w", DIMS(WIDTH, WIDTH), w);
    put_floats(&writer, "b", DIMS(WIDTH), b);
    put_floats(&writer, "spare", DIMS(WIDTH), b);
    put_node(&writer, "MatMul", "x w", "product");
    put_node(&writer, "Add", "product b", noisy ? "sum" : "inner");
    if (noisy)
        put_noise(&writer);
    put_node(&writer, "Tanh", "inner", "y");
    put_node(&writer, "Add", "x spare", "aside");
    put_output(&writer, "y");
    put_output(&writer, "aside");
    finish_model(&writer, f);
    free_model(&writer);
}

static lt_status try_open(scratch_file *f, lt_session_options session, lt_trainer_options options,
                          lt_trainer **trainer) {
    session.size = sizeof session;
    session.threads = 2;
    options.size = sizeof options;
    LT_TRY(lt_trainer_open_on(&f->heap, LT_MODEL_AT(f->path), &session, &options, trainer, &f->error));
    LT_TRY(lt_trainer_set_loss(*trainer, 1, LT_LOSS_NONE, &f->error));
    LT_TRY(lt_bind_target_memory(*trainer, 0, LT_F32, DIMS(ROWS, WIDTH), target, &f->error));
    LT_TRY(lt_bind_output_memory(lt_trainer_session(*trainer), 0, y, sizeof y, &f->error));
    return lt_bind_input_memory(lt_trainer_session(*trainer), 0, LT_F32, DIMS(ROWS, WIDTH), x, &f->error);
}

static const lt_session_options roomy = {0}, tight = {.budget_bytes = LT_BUDGET_SMALLEST, .spill_directory = "."};
static const lt_trainer_options adam = {.loss = LT_LOSS_MSE, .optimizer = LT_OPTIMIZER_ADAM, .rate = 0.01};

static lt_trainer *open_trainer(scratch_file *f, lt_session_options session, lt_trainer_options options) {
    lt_trainer *trainer = NULL;
    assert_ok(f, try_open(f, session, options, &trainer));
    return trainer;
}

static void bind_gradients(scratch_file *f, lt_trainer *trainer) {
    memset(w_gradient, 0, sizeof w_gradient);
    memset(b_gradient, 0, sizeof b_gradient);
    assert_ok(f, lt_bind_weight_gradient(trainer, lt_trainer_find_weight(trainer, "w"), w_gradient, SQUARE, &f->error));
    assert_ok(f, lt_bind_weight_gradient(trainer, lt_trainer_find_weight(trainer, "b"), b_gradient, WIDTH, &f->error));
    assert_ok(f, lt_bind_input_gradient(trainer, 0, x_gradient, ELEMENTS, &f->error));
}

/* The values are valid until the next call. */
static const float *read_weight(scratch_file *f, lt_trainer *trainer, const char *name) {
    static float values[SQUARE];
    int index = lt_trainer_find_weight(trainer, name);
    assert_true(index >= 0);
    size_t count = (size_t)lt_shape_elements(&lt_trainer_weight(trainer, index)->shape);
    assert_ok(f, lt_trainer_read_weight(trainer, index, values, count, &f->error));
    return values;
}

/* ---- The reference, for the model without noise ---- */

typedef struct reference {
    double loss, y[ELEMENTS], w[SQUARE], b[WIDTH], x[ELEMENTS];
} reference;

/* With `squared_error`, `target` is the target of that loss. Without it, `target` is the output's gradient. */
static const reference *compute_reference(bool squared_error) {
    static reference r;
    r = (reference){0};
    for (int at = 0; at < ELEMENTS; at++) {
        int row = at / WIDTH * WIDTH, column = at % WIDTH;
        double sum = b[column];
        for (int k = 0; k < WIDTH; k++)
            sum += (double)x[row + k] * w[k * WIDTH + column];
        double miss = (r.y[at] = tanh(sum)) - target[at];
        double slope = (squared_error ? 2 * miss / ELEMENTS : target[at]) * (1 - r.y[at] * r.y[at]);
        r.loss += miss * miss / ELEMENTS;
        r.b[column] += slope;
        for (int k = 0; k < WIDTH; k++) {
            r.w[k * WIDTH + column] += slope * x[row + k];
            r.x[row + k] += slope * w[k * WIDTH + column];
        }
    }
    return &r;
}

static void assert_close(const float *found, const double *expected, double times, int count) {
    for (int i = 0; i < count; i++)
        if (!(fabs(found[i] - times * expected[i]) < 1e-5))
            fail_msg("element %d is %g, not %g", i, found[i], times * expected[i]);
}

static void assert_gradients(const reference *r, double times) {
    assert_close(w_gradient, r->w, times, SQUARE);
    assert_close(b_gradient, r->b, times, WIDTH);
    assert_close(x_gradient, r->x, 1, ELEMENTS);
}

/* ---- Whole steps ---- */

static void steps_follow_the_gradient_within_the_promise(void **state) {
    scratch_file *f = *state;
    for (int spills = 0; spills < 2; spills++) {
        write_model(f, false);
        f->heap.peak = 0;
        lt_trainer_options sgd = {.loss = LT_LOSS_MSE, .optimizer = LT_OPTIMIZER_SGD, .weight_decay = 0.5};
        lt_trainer *trainer = open_trainer(f, spills ? tight : roomy, sgd);
        for (int step = 1; step <= 3; step++) {
            const reference *r = compute_reference(true);
            bind_gradients(f, trainer);
            assert_ok(f, lt_trainer_set_rate(trainer, 1.0 / step, &f->error));
            assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
            assert_true(fabs(lt_trainer_state_of(trainer)->loss - r->loss) < 1e-6);
            assert_close(y, r->y, 1, ELEMENTS);
            assert_gradients(r, 1);
            double moved[SQUARE];
            for (int i = 0; i < SQUARE; i++)
                moved[i] = w[i] - (r->w[i] + 0.5 * w[i]) / step;
            assert_close(memcpy(w, read_weight(f, trainer, "w"), sizeof w), moved, 1, SQUARE);
            if (step == 1) /* "spare" starts equal to b. It gets no gradient, so it does not even decay. */
                assert_memory_equal(read_weight(f, trainer, "spare"), b, sizeof b);
            memcpy(b, read_weight(f, trainer, "b"), sizeof b);
        }
        assert_false(lt_trainer_weight(trainer, lt_trainer_find_weight(trainer, "spare"))->has_gradient);
        const lt_summary *summary = lt_session_summary(lt_trainer_session(trainer));
        assert_in_range(f->heap.peak, 0, summary->planned_bytes);
        assert_true(!spills || summary->spill_bytes >= (int64_t)sizeof w);
        lt_trainer_close(trainer);
    }
}

static bool cancel_late(void *calls_left, double done) {
    (void)done;
    return --*(int *)calls_left > 0;
}

static void a_cancelled_step_changes_nothing_or_finishes(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    lt_trainer *whole = open_trainer(f, tight, adam), *halting = open_trainer(f, tight, adam);
    assert_ok(f, lt_trainer_step(whole, NULL, &f->error));
    int calls = 0, left;
    lt_run_options options = {.size = sizeof options, .progress = cancel_late, .user = &left};
    lt_status status;
    do {
        left = ++calls;
    } while ((status = lt_trainer_step(halting, &options, &f->error)) == LT_ERROR_CANCELLED);
    assert_int_equal(status, LT_OK);
    assert_true(calls > 2);
    assert_int_equal(lt_trainer_state_of(halting)->steps, 1);
    memcpy(w, read_weight(f, whole, "w"), sizeof w);
    assert_memory_equal(w, read_weight(f, halting, "w"), sizeof w);
    memcpy(b, read_weight(f, whole, "mean"), sizeof b);
    assert_memory_equal(b, read_weight(f, halting, "mean"), sizeof b);
    lt_trainer_close(whole);
    lt_trainer_close(halting);
}

static void a_checkpoint_mends_a_damaged_trainer(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    char path[sizeof f->path + 16];
    snprintf(path, sizeof path, "%s.checkpoint", f->path);
    lt_trainer *trainer = open_trainer(f, roomy, adam);
    assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
    assert_ok(f, lt_trainer_checkpoint(trainer, path, &f->error));
    assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
    memcpy(w, read_weight(f, trainer, "w"), sizeof w);

    assert_ok(f, lt_trainer_set_rate(trainer, 1e300, &f->error));
    assert_fails(f, lt_trainer_step(trainer, NULL, &f->error), LT_ERROR_DATA, "not finite");
    assert_true(lt_trainer_state_of(trainer)->damaged);
    assert_fails(f, lt_trainer_checkpoint(trainer, path, &f->error), LT_ERROR_USAGE, "resume");
    assert_ok(f, lt_trainer_resume(trainer, path, &f->error));
    remove(path);
    assert_ok(f, lt_trainer_set_rate(trainer, adam.rate, &f->error));
    assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
    assert_memory_equal(read_weight(f, trainer, "w"), w, sizeof w);
    lt_trainer_close(trainer);
}

static void bind_saved_target(scratch_file *f, lt_trainer *trainer, const char *path) {
    char header[LT_NPY_MAX_HEADER];
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fwrite(header, 1, (size_t)lt_npy_format_header(LT_F32, DIMS(ROWS, WIDTH), header), file);
    fwrite(target, 1, sizeof target, file);
    assert_int_equal(fclose(file), 0);
    assert_ok(f, lt_bind_target_file(trainer, 0, path, &f->error));
}

static void note_other_data(void *noticed, const char *message) {
    *(bool *)noticed |= strstr(message, "the targets differ") != NULL;
}

static void a_path_that_is_bound_again_may_hold_other_data(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    char checkpoint[sizeof f->path + 16], data[sizeof f->path + 16];
    snprintf(checkpoint, sizeof checkpoint, "%s.checkpoint", f->path);
    snprintf(data, sizeof data, "%s.npy", f->path);
    bool noticed = false;
    lt_trainer *trainer = open_trainer(f, (lt_session_options){.warn = note_other_data, .user = &noticed}, adam);
    bind_saved_target(f, trainer, data);
    assert_ok(f, lt_trainer_checkpoint(trainer, checkpoint, &f->error));
    for (int change = 0; change < 2; change++) {
        target[0] += (float)change;
        bind_saved_target(f, trainer, data);
        assert_ok(f, lt_trainer_resume(trainer, checkpoint, &f->error));
        assert_int_equal(noticed, change);
    }
    lt_trainer_close(trainer);
    remove(checkpoint);
    remove(data);
}

/* Writing a weight makes the state before anything is planned, in memory that the step then needs. */
static void the_state_moves_to_disk_when_a_batch_needs_its_room(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    lt_trainer *lean = open_trainer(f, tight, adam);
    assert_ok(f, lt_trainer_plan(lean, NULL, &f->error));
    int64_t smallest = lt_session_summary(lt_trainer_session(lean))->planned_bytes;
    lt_trainer *moving = open_trainer(f, (lt_session_options){.budget_bytes = smallest, .spill_directory = "."}, adam);
    draw(f, w, SQUARE, 0.3);
    for (int i = 0; i < 2; i++) {
        lt_trainer *trainer = i ? moving : lean;
        assert_ok(f, lt_trainer_write_weight(trainer, lt_trainer_find_weight(trainer, "w"), w, SQUARE, &f->error));
        assert_true(i ? trainer->state.held > 0 : trainer->state.held == 0);
        assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
        assert_int_equal(trainer->state.held, 0);
        assert_true(fabs(lt_trainer_state_of(trainer)->loss - compute_reference(true)->loss) < 1e-6);
        lt_trainer_close(trainer);
    }
}

/* ---- Forward and backward ---- */

static void backward_delivers_gradients_for_the_callers_weights(void **state) {
    scratch_file *f = *state;
    for (int spills = 0; spills < 2; spills++) {
        write_model(f, false);
        lt_trainer *trainer = open_trainer(f, spills ? tight : roomy, (lt_trainer_options){0});
        assert_ok(f, lt_bind_weight_memory(trainer, lt_trainer_find_weight(trainer, "w"), w, SQUARE, &f->error));
        assert_ok(f, lt_bind_output_gradient(trainer, 0, target, ELEMENTS, &f->error));
        for (int round = 0; round < 3; round++) {
            draw(f, w, SQUARE, 0.3);
            const reference *r = compute_reference(false);
            bind_gradients(f, trainer);
            lt_ticket ticket;
            assert_ok(f, lt_trainer_forward(trainer, NULL, &ticket, &f->error));
            assert_close(y, r->y, 1, ELEMENTS);
            memset(y, 0, sizeof y);
            for (int times = 1; times <= 2; times++) {
                assert_ok(f, lt_trainer_backward(trainer, &ticket, NULL, &f->error));
                assert_gradients(r, times);
            }
            assert_close(y, r->y, 0, ELEMENTS);
        }
        lt_trainer_close(trainer);
    }
}

static void a_repeated_forward_pass_has_the_same_dropout_and_moves_nothing(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    lt_trainer *trainer = open_trainer(f, roomy, (lt_trainer_options){0});
    assert_ok(f, lt_trainer_freeze(trainer, lt_trainer_find_weight(trainer, "b"), true, &f->error));
    assert_ok(f, lt_bind_output_gradient(trainer, 0, target, ELEMENTS, &f->error));
    bind_gradients(f, trainer);
    lt_ticket first, second;
    assert_ok(f, lt_trainer_forward(trainer, NULL, &first, &f->error));
    assert_ok(f, lt_trainer_backward(trainer, &first, NULL, &f->error));
    memcpy(w, w_gradient, sizeof w);
    assert_ok(f, lt_trainer_forward(trainer, NULL, &second, &f->error));
    memcpy(b, read_weight(f, trainer, "mean"), sizeof b);

    bind_gradients(f, trainer);
    assert_ok(f, lt_trainer_backward(trainer, &first, NULL, &f->error));
    assert_memory_equal(w_gradient, w, sizeof w);
    bind_gradients(f, trainer);
    assert_ok(f, lt_trainer_backward(trainer, &second, NULL, &f->error));
    assert_memory_not_equal(w_gradient, w, sizeof w);
    assert_memory_equal(read_weight(f, trainer, "mean"), b, sizeof b);
    assert_ok(f, lt_trainer_forward(trainer, NULL, NULL, &f->error));
    assert_memory_not_equal(read_weight(f, trainer, "mean"), b, sizeof b);
    lt_trainer_close(trainer);
}

static void an_output_without_a_gradient_gives_its_weights_none(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    lt_trainer *trainer = open_trainer(f, roomy, (lt_trainer_options){0});
    const lt_weight_info *spare = lt_trainer_weight(trainer, lt_trainer_find_weight(trainer, "spare"));
    assert_ok(f, lt_bind_output_gradient(trainer, 0, target, ELEMENTS, &f->error));
    for (int round = 0; round < 4; round++) {
        bool both = round == 2;
        lt_ticket ticket;
        bind_gradients(f, trainer);
        assert_ok(f, lt_trainer_forward(trainer, NULL, &ticket, &f->error));
        assert_ok(f, lt_bind_output_gradient(trainer, 1, both ? target : NULL, ELEMENTS, &f->error));
        assert_ok(f, lt_trainer_backward(trainer, &ticket, NULL, &f->error));
        assert_int_equal(spare->has_gradient, both);
        assert_close(w_gradient, compute_reference(false)->w, 1, SQUARE);
    }
    lt_trainer_close(trainer);
}

static void a_seed_gives_the_same_pass_after_a_rest_and_in_another_trainer(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    lt_trainer *first = open_trainer(f, roomy, (lt_trainer_options){0});
    assert_ok(f, lt_bind_output_gradient(first, 0, target, ELEMENTS, &f->error));
    for (int round = 0; round < 3; round++) {
        lt_ticket ticket;
        bind_gradients(f, first);
        assert_ok(f, lt_trainer_seed_next(first, 7, &f->error));
        assert_ok(f, lt_trainer_forward(first, NULL, &ticket, &f->error));
        int64_t before = f->heap.live, held = round == 2 ? lt_session_rest(lt_trainer_session(first)) : 0;
        assert_true(round < 2 || (f->heap.live < before && f->heap.live <= held));
        assert_ok(f, lt_trainer_backward(first, &ticket, NULL, &f->error));
        assert_memory_equal(w_gradient, round ? w : memcpy(w, w_gradient, sizeof w), sizeof w);
    }
    lt_trainer_close(first);

    lt_trainer *second = open_trainer(f, roomy, (lt_trainer_options){0});
    assert_ok(f, lt_bind_output_gradient(second, 0, target, ELEMENTS, &f->error));
    bind_gradients(f, second);
    assert_ok(f, lt_trainer_backward(second, &(lt_ticket){LT_PASS_ELSEWHERE, 7}, NULL, &f->error));
    assert_memory_equal(w_gradient, w, sizeof w);
    lt_trainer_close(second);
}

/* ---- Misuse and failure ---- */

static void wrong_calls_are_explained(void **state) {
    scratch_file *f = *state;
    lt_error *e = &f->error;
    write_model(f, false);
    lt_trainer *trainer = open_trainer(f, roomy, adam);
    int weight = lt_trainer_find_weight(trainer, "w"), bias = lt_trainer_find_weight(trainer, "b");
    lt_ticket ticket = {0};
    assert_int_equal(lt_trainer_find_weight(trainer, "x"), -1);
    assert_fails(f, lt_trainer_read_weight(trainer, weight, w, 3, e), LT_ERROR_USAGE, "has 1600 elements");
    assert_fails(f, lt_trainer_freeze(trainer, 99, true, e), LT_ERROR_USAGE, "no weight 99");
    assert_fails(f, lt_session_run(lt_trainer_session(trainer), NULL, e), LT_ERROR_USAGE, "through the trainer");
    assert_fails(f, lt_trainer_backward(trainer, &ticket, NULL, e), LT_ERROR_USAGE, "ticket");
    assert_fails(f, lt_trainer_save(trainer, f->path, e), LT_ERROR_USAGE, "would replace the model");
    assert_ok(f, lt_trainer_freeze(trainer, bias, true, e));
    int spare = lt_trainer_find_weight(trainer, "spare");
    assert_true(lt_trainer_weight(trainer, spare)->in_doubt && !lt_trainer_weight(trainer, weight)->in_doubt);
    assert_fails(f, lt_trainer_forward(trainer, NULL, &ticket, e), LT_ERROR_DATA, "whether 'spare' is a parameter");
    assert_ok(f, lt_trainer_freeze(trainer, spare, false, e));
    assert_fails(f, lt_trainer_write_weight(trainer, bias, b, WIDTH, e), LT_ERROR_USAGE, "is frozen");

    assert_ok(f, lt_trainer_forward(trainer, NULL, &ticket, e));
    assert_fails(f, lt_trainer_freeze(trainer, weight, true, e), LT_ERROR_USAGE, "before training starts");
    assert_ok(f, lt_bind_output_gradient(trainer, 0, target, 5, e));
    assert_fails(f, lt_trainer_backward(trainer, &ticket, NULL, e), LT_ERROR_USAGE, "gradient has 5 elements");
    assert_ok(f, lt_bind_output_gradient(trainer, 0, target, ELEMENTS, e));
    assert_ok(f, lt_trainer_backward(trainer, &ticket, NULL, e));
    assert_memory_not_equal(read_weight(f, trainer, "w"), w, sizeof w);
    assert_fails(f, lt_trainer_backward(trainer, &ticket, NULL, e), LT_ERROR_USAGE, "weights have changed");

    assert_ok(f, lt_trainer_set_loss(trainer, 1, LT_LOSS_L1, e));
    assert_fails(f, lt_trainer_step(trainer, NULL, e), LT_ERROR_USAGE, "no target is given for output 'aside'");
    assert_int_equal(lt_trainer_step(trainer, NULL, NULL), LT_ERROR_USAGE);
    assert_int_equal(lt_trainer_step(NULL, NULL, NULL), LT_ERROR_USAGE);
    lt_trainer_close(trainer);
}

static lt_status train_and_resume(scratch_file *f, const char *path, lt_trainer **trainer) {
    lt_trainer_options options = adam;
    options.batch = 4;
    LT_TRY(try_open(f, roomy, options, trainer));
    LT_TRY(lt_trainer_step(*trainer, NULL, &f->error));
    LT_TRY(lt_trainer_checkpoint(*trainer, path, &f->error));
    return lt_trainer_resume(*trainer, path, &f->error);
}

static void any_allocation_may_fail(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    char path[sizeof f->path + 16];
    snprintf(path, sizeof path, "%s.checkpoint", f->path);
    /* Planning makes most of the allocations, and has tests of its own, so the middle is only sampled. */
    int64_t total = INT64_MAX;
    for (int64_t at = 0; at <= total; at += at < 60 || at > total - 100 ? 1 : lt_min(total / 60 + 1, total - 99 - at)) {
        lt_trainer *trainer = NULL;
        f->heap.allocations = 0;
        f->heap.fail_at = at;
        lt_status status = train_and_resume(f, path, &trainer);
        lt_trainer_close(trainer);
        total = at ? total : f->heap.allocations;
        if (status != LT_OK || at == 0)
            assert_int_equal(status, at ? LT_ERROR_SYSTEM : LT_OK);
        assert_int_equal(f->heap.live, 0);
    }
    remove(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(steps_follow_the_gradient_within_the_promise),
        file_test(a_cancelled_step_changes_nothing_or_finishes),
        file_test(a_checkpoint_mends_a_damaged_trainer),
        file_test(a_path_that_is_bound_again_may_hold_other_data),
        file_test(the_state_moves_to_disk_when_a_batch_needs_its_room),
        file_test(backward_delivers_gradients_for_the_callers_weights),
        file_test(a_repeated_forward_pass_has_the_same_dropout_and_moves_nothing),
        file_test(an_output_without_a_gradient_gives_its_weights_none),
        file_test(a_seed_gives_the_same_pass_after_a_rest_and_in_another_trainer),
        file_test(wrong_calls_are_explained),
        file_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
