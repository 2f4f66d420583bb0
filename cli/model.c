#include "model.h"

#include <stdlib.h>

#include "freezing.h"
#include "process.h"
#include "text.h"

static void warn(void *user, const char *message) {
    (void)user;
    complain("warning: ", message);
}

static lt_status open_for_inference(model *self, const arguments *parsed, const lt_session_options *options,
                                    lt_error *error) {
    TRY(lt_session_open(parsed->model, options, &self->session, error));
    TRY(set_channel_axes(self->session, &parsed->processing, error));
    TRY(study_inputs(&self->pictures, self->session, error));
    if (parsed->output_format)
        TRY(write_outputs_as_images(&self->pictures, self->session, parsed->output_format, parsed->output_scale,
                                    error));
    if (parsed->windows.shape.rank > 0)
        TRY(lt_set_windows(self->session, &parsed->windows, error));
    if (names_folder(parsed)) {
        TRY(assign_inputs(self->session, parsed, &self->sources, error));
        self->folder =
            (folder){.session = self->session, .parsed = parsed, .pictures = &self->pictures, .sources = self->sources};
        return open_folder(&self->folder, error);
    }
    TRY(bind_inputs(self->session, parsed, &self->pictures, &self->sources, error));
    if (parsed->streams) {
        TRY(reserve_for_images(&self->pictures, self->session, 0, false, error));
        return describe_stream(&self->stream, self->session, parsed, self->sources, error);
    }
    /* A plan is made for a run that writes its outputs to files, though planning creates none. */
    const char *directory = parsed->output_directory;
    if (directory || parsed->command == COMMAND_PLAN)
        TRY(lt_bind_output_directory(self->session, directory ? directory : ".", error));
    return reserve_for_images(&self->pictures, self->session, 0, true, error);
}

static lt_status open_for_training(model *self, const arguments *parsed, const lt_session_options *session_options,
                                   lt_error *error) {
    lt_trainer_options options = parsed->training.options;
    /* An --input file holds any number of batches, whereas a --shape is that of one batch. */
    if (options.batch == 0 && parsed->inputs.count > 0)
        options.batch = LT_BATCH_OF_MODEL;
    TRY(lt_trainer_open(parsed->model, session_options, &options, &self->trainer, error));
    self->session = lt_trainer_session(self->trainer);
    TRY(bind_inputs(self->session, parsed, NULL, &self->sources, error));
    TRY(bind_targets(self->trainer, parsed, error));
    return apply_freezing(self->trainer, &parsed->training, error);
}

lt_status open_model(model *self, const arguments *parsed, bool warns, lt_error *error) {
    *self = (model){0};
    int64_t unused_code_bytes = start_images(&self->pictures);
    lt_session_options options = {.size = sizeof options,
                                  .budget_bytes = parsed->budget,
                                  .reserved_bytes = process_reserved_bytes() - unused_code_bytes,
                                  .spill_directory = parsed->spill_directory,
                                  .warn = warns ? warn : NULL,
                                  .device = parsed->device,
                                  .host_budget_bytes = parsed->host_budget,
                                  .gpu_profile = parsed->gpu_profile,
                                  .threads = parsed->threads,
                                  .no_winograd = parsed->no_winograd,
                                  .eval = parsed->eval,
                                  .seed = parsed->seed,
                                  .profiled = parsed->profile,
                                  .precision = parsed->precision,
                                  .single_run = parsed->repeat == 1 && !parsed->trains && !names_folder(parsed)};
    process_allow_many_files();
    return (parsed->trains ? open_for_training : open_for_inference)(self, parsed, &options, error);
}

lt_status close_model(model *self, lt_status status, lt_error *error) {
    status = close_images(&self->pictures, status, error);
    if (self->trainer)
        lt_trainer_close(self->trainer);
    else
        lt_session_close(self->session);
    close_folder(&self->folder);
    free_stream_request(&self->stream);
    free(self->sources);
    return status;
}
