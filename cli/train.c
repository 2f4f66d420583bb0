#define _XOPEN_SOURCE 700
#include "train.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "files.h"
#include "model.h"
#include "process.h"
#include "progress.h"
#include "tables.h"
#include "text.h"

#define CHECKPOINT_SECONDS 60 /* the time between checkpoints without --checkpoint-every */

typedef struct training_loop {
    lt_trainer *trainer;
    const lt_trainer_state *state;
    const arguments *parsed;
    const training_arguments *given;
    int64_t total_steps;
    int64_t checkpoint_step; /* the step that the latest checkpoint holds */
    double checkpoint_time;
    progress_bar bar;
    training_record record;
} training_loop;

/* ---- Before the first step ---- */

static lt_status check_paths(lt_trainer *trainer, const training_arguments *given, lt_error *error) {
    if (given->save)
        TRY(lt_trainer_check_path(trainer, given->save, error));
    if (given->checkpoint)
        TRY(lt_trainer_check_path(trainer, given->checkpoint, error));
    return LT_OK;
}

static void note_promise(training_loop *self) {
    lt_summary *summary = &self->record.run.summary, latest = *lt_session_summary(lt_trainer_session(self->trainer));
    int64_t host_bytes = latest.host_bytes > summary->host_bytes ? latest.host_bytes : summary->host_bytes;
    if (latest.planned_bytes > summary->planned_bytes)
        *summary = latest;
    summary->host_bytes = host_bytes;
}

/* The name holds everything that the learning rates depend on, so that resuming can warn if the schedule changed. */
static lt_status name_schedule(const training_loop *self, lt_error *error) {
    const training_arguments *given = self->given;
    char name[100] = "constant";
    if (given->schedule != SCHEDULE_CONSTANT)
        snprintf(name, sizeof name, "%s until step %" PRId64, given->schedule == SCHEDULE_COSINE ? "cosine" : "linear",
                 self->total_steps);
    if (given->warmup)
        snprintf(name + strlen(name), sizeof name - strlen(name), " with a warm-up of %d", given->warmup);
    return lt_trainer_name_schedule(self->trainer, name, error);
}

static lt_status prepare(training_loop *self, lt_error *error) {
    const training_arguments *given = self->given;
    TRY(check_paths(self->trainer, given, error));
    TRY(lt_trainer_plan(self->trainer, NULL, error));
    note_promise(self);
    double steps = given->steps ? given->steps : fmax(given->epochs, 1) * (double)self->state->steps_per_epoch;
    if (steps > MAX_STEPS)
        return fail(error, LT_ERROR_USAGE, "these epochs have %.0f steps, and the most is %d", steps, MAX_STEPS);
    self->total_steps = (int64_t)steps;
    TRY(name_schedule(self, error));
    TRY(lt_trainer_reserve(self->trainer, given->save, given->checkpoint, error));
    if (given->checkpoint && !file_is_absent(given->checkpoint))
        TRY(lt_trainer_resume(self->trainer, given->checkpoint, error));
    if (self->state->steps > self->total_steps)
        return fail(error, LT_ERROR_USAGE,
                    "%s: the checkpoint is at step %" PRId64 ", past the %" PRId64
                    " asked for; --steps and --epochs count from the very start",
                    given->checkpoint, self->state->steps, self->total_steps);
    self->record.first_step = self->checkpoint_step = self->state->steps;
    self->checkpoint_time = process_seconds();
    return LT_OK;
}

/* ---- Steps ---- */

/* `step` counts from 0. */
static double rate_at(const training_loop *self, int64_t step) {
    const training_arguments *given = self->given;
    if (step < given->warmup)
        return given->options.rate * (double)(step + 1) / given->warmup;
    double done = (double)(step - given->warmup) / (double)(self->total_steps - given->warmup);
    return given->options.rate * (given->schedule == SCHEDULE_COSINE   ? (1 + cos(M_PI * done)) / 2
                                  : given->schedule == SCHEDULE_LINEAR ? 1 - done
                                                                       : 1);
}

/* Keeps the time and the profile of the fastest step. An epoch's last step is passed over, since its batch may be
 * short. */
static void keep_best(training_loop *self, double seconds, lt_report *profile) {
    run_record *run = &self->record.run;
    bool may_be_short = self->state->position == 0 && self->state->steps_per_epoch > 1;
    if (run->runs == 0 || (seconds < *run->seconds && !may_be_short)) {
        lt_report *slower = run->profile;
        run->profile = profile;
        profile = slower;
        *run->seconds = seconds;
        run->runs = 1;
    }
    lt_report_free(profile);
}

static lt_status take_step(training_loop *self, lt_error *error) {
    training_record *record = &self->record;
    lt_report *profile = NULL;
    lt_run_options options = {.size = sizeof options,
                              .progress = progress_report,
                              .user = &self->bar,
                              .profile = self->parsed->profile ? &profile : NULL};
    TRY(lt_trainer_set_rate(self->trainer, rate_at(self, self->state->steps), error));
    double start = process_seconds();
    TRY(lt_trainer_step(self->trainer, &options, error));
    double seconds = process_seconds() - start, loss = self->state->loss;
    note_promise(self);
    keep_best(self, seconds, profile);
    record->total_seconds += seconds;
    record->first_loss = self->bar.run++ == 0 ? loss : record->first_loss;
    snprintf(self->bar.note, sizeof self->bar.note, "loss %.4g", loss);
    return self->parsed->json ? history_add(&record->history, (step_record){(float)loss, (float)seconds}, error)
                              : LT_OK;
}

static lt_status write_checkpoint(training_loop *self, lt_error *error) {
    if (!self->given->checkpoint || self->checkpoint_step == self->state->steps)
        return LT_OK;
    TRY(lt_trainer_checkpoint(self->trainer, self->given->checkpoint, error));
    self->checkpoint_step = self->state->steps;
    self->checkpoint_time = process_seconds();
    return LT_OK;
}

static bool checkpoint_due(const training_loop *self) {
    int every = self->given->checkpoint_every;
    return every ? self->state->steps % every == 0 : process_seconds() - self->checkpoint_time >= CHECKPOINT_SECONDS;
}

/* Handles a step that failed or was interrupted. A checkpoint saves the finished steps, unless the weights may be
 * what is wrong: then the previous checkpoint is worth more. */
static lt_status stop(training_loop *self, lt_status status, lt_error *error) {
    if (status == LT_ERROR_CANCELLED) {
        TRY(write_checkpoint(self, error));
        return fail(error, status, "interrupted after step %" PRId64, self->state->steps);
    }
    if (status != LT_ERROR_DATA && !self->state->damaged)
        write_checkpoint(self, &(lt_error){0}); /* the step's failure is the one to report */
    return status;
}

static lt_status take_steps(training_loop *self, lt_error *error) {
    while (self->state->steps < self->total_steps) {
        lt_status status = take_step(self, error);
        if (status != LT_OK)
            return stop(self, status, error);
        if (checkpoint_due(self))
            TRY(write_checkpoint(self, error));
    }
    return write_checkpoint(self, error);
}

static lt_status train(training_loop *self, lt_error *error) {
    TRY(prepare(self, error));
    self->bar = progress_start((int)(self->total_steps - self->state->steps));
    lt_status status = take_steps(self, error);
    progress_clear(&self->bar);
    if (status == LT_OK && self->given->save)
        status = lt_trainer_save(self->trainer, self->given->save, error);
    if (status != LT_OK && self->checkpoint_step > 0) {
        size_t length = strlen(error->message);
        snprintf(error->message + length, sizeof error->message - length, "; the checkpoint %s holds step %" PRId64,
                 self->given->checkpoint, self->checkpoint_step);
    }
    TRY(status);
    training_record *record = &self->record;
    record->state = *self->state;
    record->saved = self->given->save;
    record->checkpoint = self->given->checkpoint;
    if (record->run.profile)
        record->run.multiply_add_limit = lt_session_multiply_add_limit(lt_trainer_session(self->trainer));
    record->run.peak_bytes = process_peak_bytes();
    if (self->parsed->json)
        print_training_json(record);
    else
        print_training_tables(record);
    return LT_OK;
}

/* ---- The command ---- */

static lt_status run_training(lt_trainer *trainer, const arguments *parsed, lt_error *error) {
    double best_seconds = 0;
    training_loop self = {.trainer = trainer,
                          .state = lt_trainer_state_of(trainer),
                          .parsed = parsed,
                          .given = &parsed->training,
                          .record.run.seconds = &best_seconds};
    lt_status status = train(&self, error);
    lt_report_free(self.record.run.profile);
    history_release(&self.record.history);
    return status;
}

lt_status train_command(const arguments *parsed, lt_error *error) {
    model opened;
    lt_status status = open_model(&opened, parsed, true, error);
    if (status == LT_OK)
        status = run_training(opened.trainer, parsed, error);
    return close_model(&opened, status, error);
}
