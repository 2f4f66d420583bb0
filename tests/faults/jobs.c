#include "faults/jobs.h"

#include <string.h>

#include "formats/npy.h"

/* A carried tensor spills only if it has more than 64 KiB. */
enum { CHANNELS = 8, SIDE = 46, SAMPLES = 2, WIDTH = 40, PATCH = 4, MOST_ELEMENTS = CHANNELS * SIDE * SIDE };

#define ROOMY_BUDGET (64 * LT_MIB)

/* ---- Sources ---- */

/* The values are valid until the next call. */
static const float *draw(rng *random) {
    static float values[MOST_ELEMENTS];
    for (int i = 0; i < MOST_ELEMENTS; i++)
        values[i] = (float)random_real(random, -0.5, 0.5);
    return values;
}

void write_array(const path *folder, const char *name, const lt_shape *shape, rng *random) {
    static char bytes[LT_NPY_MAX_HEADER + MOST_ELEMENTS * sizeof(float)];
    size_t header = (size_t)lt_npy_format_header(LT_F32, shape, bytes);
    size_t data = (size_t)lt_shape_elements(shape) * sizeof(float);
    memcpy(bytes + header, draw(random), data);
    write_file(folder, name, bytes, header + data);
}

void write_model(const path *folder, const char *name, onnx_writer *w) {
    end_model(w);
    write_file(folder, name, w->bytes, w->count);
    free_model(w);
}

/* Adds a convolution from "x" to "features", whose weights are in a file of their own. */
static void put_convolution(onnx_writer *w) {
    open_initializer(w, "filter", ONNX_FLOAT, DIMS(CHANNELS, CHANNELS, 3, 3));
    open_message(w, 13);
    put_text(w, 1, "location");
    put_text(w, 2, "filter.bin");
    close_message(w);
    put_integer(w, 14, 1);
    close_message(w);
    open_node(w, "Conv", "x filter", "features");
    put_ints_attribute(w, "pads", DIMS(1, 1, 1, 1));
    close_message(w);
}

/* The model has two outputs, and a tensor that is carried into a second phase. */
static void write_inference_model(const path *folder) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, CHANNELS, SIDE, SIDE));
    put_convolution(&w);
    put_node(&w, "Relu", "features", "positive");
    put_node(&w, "GlobalAveragePool", "positive", "means");
    put_node(&w, "NonZero", "means", "places");
    put_node(&w, "Size", "places", "count");
    put_node(&w, "CastLike", "count x", "factor");
    put_node(&w, "Mul", "positive factor", "y");
    put_output(&w, "places");
    put_output(&w, "y");
    write_model(folder, "infer.onnx", &w);
}

static void write_training_model(const path *folder, rng *random) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(-1, CHANNELS, PATCH, PATCH));
    put_convolution(&w);
    put_floats(&w, "matrix", DIMS(CHANNELS * PATCH * PATCH, WIDTH), draw(random));
    put_node(&w, "Relu", "features", "positive");
    put_node(&w, "Flatten", "positive", "flat");
    put_node(&w, "MatMul", "flat matrix", "y");
    put_output(&w, "y");
    write_model(folder, "train.onnx", &w);
}

path write_sources(void) {
    rng random = {1};
    path folder = new_folder();
    write_file(&folder, "filter.bin", draw(&random), sizeof(float) * CHANNELS * CHANNELS * 3 * 3);
    write_inference_model(&folder);
    write_training_model(&folder, &random);
    write_array(&folder, "x.npy", DIMS(1, CHANNELS, SIDE, SIDE), &random);
    write_array(&folder, "turned.npy", DIMS(SIDE - 3, SIDE - 1, CHANNELS), &random);
    write_array(&folder, "samples.npy", DIMS(2 * SAMPLES, CHANNELS, PATCH, PATCH), &random);
    write_array(&folder, "targets.npy", DIMS(2 * SAMPLES, WIDTH), &random);
    return folder;
}

void prepare_results(const job *self) {
    empty_folder(&self->results);
    write_file(&self->results, "y.npy", "earlier", strlen("earlier"));
    write_file(&self->results, "places.npy", "earlier too", strlen("earlier too"));
    write_file(&self->results, "y.png", "earlier", strlen("earlier"));
}

/* ---- Steps ---- */

#define SOURCE(name) path_in(&self->sources, name).text
#define RESULT(name) path_in(&self->results, name).text

static lt_session_options session_options(const job *self) {
    return (lt_session_options){.size = sizeof(lt_session_options),
                                .budget_bytes = self->recipe->spills ? LT_BUDGET_SMALLEST : ROOMY_BUDGET,
                                .spill_directory = self->recipe->spills ? self->results.text : NULL,
                                .threads = self->threads,
                                .precision = self->recipe->precision};
}

static lt_status open_session(job *self) {
    lt_session_options options = session_options(self);
    return lt_session_open(SOURCE("infer.onnx"), &options, &self->session, &self->error);
}

static lt_status bind_files(job *self) {
    LT_TRY(lt_bind_input_file(self->session, 0, SOURCE("x.npy"), &self->error));
    return lt_bind_output_directory(self->session, self->results.text, &self->error);
}

static lt_status process_input(job *self) {
    static const double values[CHANNELS] = {1, 2, 3, 4, 5, 6, 7, 8};
    lt_input_processing processing = {.size = sizeof processing,
                                      .scale = {values + 1, 1},
                                      .mean = {values, CHANNELS},
                                      .std = {values, CHANNELS},
                                      .layout = LT_CHANNELS_LAST,
                                      .pad_to = 2};
    LT_TRY(lt_process_input(self->session, 0, &processing, &self->error));
    return lt_bind_input_file(self->session, 0, SOURCE("turned.npy"), &self->error);
}

static lt_status process_output(job *self) {
    lt_output_processing processing = {.size = sizeof processing, .layout = LT_CHANNELS_LAST, .argmax = true};
    LT_TRY(lt_process_output(self->session, 1, &processing, &self->error));
    return lt_bind_output_directory(self->session, self->results.text, &self->error);
}

static lt_status plan(job *self) {
    return self->trainer ? lt_trainer_plan(self->trainer, &self->report, &self->error)
                         : lt_session_plan(self->session, &self->report, &self->error);
}

static lt_status save_report(job *self) {
    return lt_session_save_report(self->session, self->report, LT_FORMAT_HTML, RESULT("plan.html"), &self->error);
}

/* The run makes a profile, unless the job spills. */
static lt_status run(job *self) {
    lt_report *profile = NULL;
    lt_run_options options = {.size = sizeof options,
                              .progress = self->progress,
                              .user = self,
                              .profile = self->recipe->spills ? NULL : &profile};
    LT_TRY(self->trainer ? lt_trainer_step(self->trainer, &options, &self->error)
                         : lt_session_run(self->session, &options, &self->error));
    self->spill_bytes = lt_max(self->spill_bytes, lt_session_summary(self->session)->spill_bytes);
    lt_report_free(profile);
    return LT_OK;
}

static lt_status open_trainer(job *self) {
    lt_session_options session = session_options(self);
    lt_trainer_options options = {.size = sizeof options,
                                  .loss = LT_LOSS_MSE,
                                  .optimizer = LT_OPTIMIZER_ADAM,
                                  .rate = 0.01,
                                  .batch = SAMPLES,
                                  .shuffle = true};
    LT_TRY(lt_trainer_open(SOURCE("train.onnx"), &session, &options, &self->trainer, &self->error));
    self->session = lt_trainer_session(self->trainer);
    return LT_OK;
}

static lt_status bind_samples(job *self) {
    LT_TRY(lt_bind_input_file(self->session, 0, SOURCE("samples.npy"), &self->error));
    return lt_bind_target_file(self->trainer, 0, SOURCE("targets.npy"), &self->error);
}

static lt_status checkpoint(job *self) {
    return lt_trainer_checkpoint(self->trainer, RESULT("checkpoint"), &self->error);
}

static lt_status resume(job *self) {
    return lt_trainer_resume(self->trainer, RESULT("checkpoint"), &self->error);
}

static lt_status save_weights(job *self) {
    return lt_trainer_save(self->trainer, RESULT("weights.safetensors"), &self->error);
}

static lt_status save_model(job *self) {
    return lt_trainer_save(self->trainer, RESULT("trained.onnx"), &self->error);
}

/* A checkpoint comes before every training step, so that a damaged trainer can take that step again. */
const recipe recipes[] = {
    {"planning", (const job_step[]){open_session, bind_files, plan, save_report, NULL}, false, LT_PRECISION_BF16},
    {"running", (const job_step[]){open_session, bind_files, run, NULL}, false, LT_PRECISION_OF_MODEL},
    {"running with spill", (const job_step[]){open_session, bind_files, run, NULL}, true, LT_PRECISION_OF_MODEL},
    {"processing", (const job_step[]){open_session, process_output, process_input, run, NULL}, false,
     LT_PRECISION_OF_MODEL},
    {"training", (const job_step[]){open_trainer, bind_samples, plan, checkpoint, run, save_model, NULL}, false,
     LT_PRECISION_OF_MODEL},
    {"training with spill",
     (const job_step[]){open_trainer, bind_samples, checkpoint, run, checkpoint, resume, run, save_weights, NULL}, true,
     LT_PRECISION_OF_MODEL},
    {0},
};

lt_status mend_job(job *self) {
    return self->trainer && lt_trainer_state_of(self->trainer)->damaged ? resume(self) : LT_OK;
}

void end_job(job *self) {
    lt_report_free(self->report);
    if (self->trainer)
        lt_trainer_close(self->trainer);
    else
        lt_session_close(self->session);
    self->report = NULL;
    self->trainer = NULL;
    self->session = NULL;
}

lt_status do_job(job *self) {
    lt_status status = LT_OK;
    for (const job_step *step = self->recipe->steps; *step && status == LT_OK; step++)
        status = (*step)(self);
    end_job(self);
    return status;
}
