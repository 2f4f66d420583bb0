/* Turns a trainer's inputs and targets into the batch of one step. */
#include <inttypes.h>

#include "train/loss.h"
#include "train/trainer.h"

static int feed_count(const lt_trainer *trainer) {
    return trainer->session->input_count + trainer->session->output_count;
}

static bool is_input(const lt_trainer *trainer, const lt_feed *feed) {
    return feed < trainer->feeds + trainer->session->input_count;
}

static lt_status open_targets(lt_trainer *trainer, bool to_run, lt_error *error) {
    for (lt_goal *goal = trainer->goals; goal < trainer->goals + trainer->session->output_count; goal++) {
        goal->given = (lt_given){.shape.rank = -1};
        if (trainer->job != LT_WHOLE_STEP || !lt_loss_takes_target(goal->loss))
            continue;
        if (goal->target.to != LT_UNBOUND)
            LT_TRY(lt_open_input(trainer->session, &goal->target, to_run, &goal->given, error));
        else if (to_run)
            return lt_fail(error, LT_ERROR_USAGE, "no target is given for output '%s'", goal->target.declared.name);
    }
    return LT_OK;
}

/* An input that all samples share, such as a table: the model fixes its first axis, and not to the batch's size. */
static bool is_shared(const lt_trainer *trainer, const lt_feed *feed) {
    const lt_shape *declared = &feed->binding->declared.shape, *first = &trainer->feeds->binding->declared.shape;
    return is_input(trainer, feed) && lt_shape_equal(declared, &feed->given->shape) &&
           (declared->rank == 0 || first->rank <= 0 || declared->dims[0] != first->dims[0]);
}

/* 0 where the first input has no axis of samples. */
static int64_t count_samples(const lt_trainer *trainer) {
    const lt_feed *first = trainer->feeds;
    if (trainer->session->input_count == 0 || first->given->shape.rank == 0)
        return 0;
    return first->given->shape.rank == first->binding->declared.shape.rank - 1 ? 0 : first->given->shape.dims[0];
}

static const char *origin_of(const lt_trainer *trainer, const lt_feed *feed) {
    return feed->given->origin ? feed->given->origin : lt_session_model_path(trainer->session);
}

static lt_status cut(lt_trainer *trainer, lt_feed *feed, lt_error *error) {
    lt_given *given = feed->given;
    int64_t samples = trainer->sampler.samples;
    if (given->shape.rank == 0 || given->shape.dims[0] != samples)
        return lt_fail(error, LT_ERROR_DATA,
                       "%.400s: %s '%.150s' has shape %s, but input '%.150s' has %" PRId64
                       " samples along its first axis",
                       origin_of(trainer, feed), is_input(trainer, feed) ? "input" : "the target for",
                       feed->binding->declared.name, lt_shape_text(&given->shape).text,
                       trainer->feeds->binding->declared.name, samples);
    feed->cut = true;
    feed->reader = (lt_batch_reader){.sampler = &trainer->sampler,
                                     .whole = feed->binding->storage,
                                     .shape = lt_stored_shape(given),
                                     .axis = given->column_major ? given->shape.rank - 1 : 0,
                                     .element_bytes = lt_dtype_bytes(given->dtype),
                                     .threads = trainer->session->threads};
    given->in_memory = false;
    return LT_OK;
}

static lt_status start_sampler(lt_trainer *trainer, int64_t samples, lt_error *error) {
    lt_sampler *sampler = &trainer->sampler;
    const lt_feed *first = trainer->feeds;
    if (trainer->session->input_count > 0 && lt_shape_elements(&first->given->shape) == 0)
        return lt_fail(error, LT_ERROR_DATA, "%.400s: input '%.200s' is empty", origin_of(trainer, first),
                       first->binding->declared.name);
    sampler->samples = lt_max(samples, 1);
    sampler->batch = trainer->options.batch && samples ? trainer->options.batch : sampler->samples;
    if (lt_batches_in_epoch(sampler) == 0)
        return lt_fail(error, LT_ERROR_USAGE,
                       "%.400s: %" PRId64 " samples make no whole batch of %" PRId64 ", and short ones are dropped",
                       origin_of(trainer, first), samples, sampler->batch);
    lt_sampler_advance(sampler, 0); /* there may be fewer samples than before */
    trainer->public_state.samples = sampler->samples;
    trainer->public_state.steps_per_epoch = lt_batches_in_epoch(sampler);
    return LT_OK;
}

lt_status lt_open_feeds(lt_trainer *trainer, bool to_run, lt_error *error) {
    lt_feed *feeds = trainer->feeds, *end = feeds + feed_count(trainer);
    for (lt_feed *feed = feeds; feed < end; feed++)
        feed->cut = false;
    LT_TRY(lt_open_inputs(trainer->session, to_run, error));
    LT_TRY(open_targets(trainer, to_run, error));
    if (trainer->job != LT_WHOLE_STEP)
        return LT_OK;
    LT_TRY(start_sampler(trainer, count_samples(trainer), error));
    /* One batch of all samples needs no cutting, and its order does not matter. */
    for (lt_feed *feed = feeds; trainer->sampler.batch < trainer->sampler.samples && feed < end; feed++)
        if (feed->given->shape.rank >= 0 && (feed == feeds || !is_shared(trainer, feed)))
            LT_TRY(cut(trainer, feed, error));
    return LT_OK;
}

void lt_select_batch(lt_trainer *trainer, int64_t size) {
    trainer->batch = size;
    for (lt_feed *feed = trainer->feeds; feed < trainer->feeds + feed_count(trainer); feed++)
        if (feed->cut)
            feed->given->shape.dims[0] = size;
}

lt_storage lt_feed_storage(lt_feed *feed, lt_error *failure) {
    feed->reader.failure = failure;
    return feed->cut ? lt_batch_storage(&feed->reader) : feed->binding->storage;
}

void lt_close_targets(lt_trainer *trainer) {
    for (lt_goal *goal = trainer->goals; goal < trainer->goals + trainer->session->output_count; goal++) {
        lt_file_close(goal->target.file);
        goal->target.file = NULL;
    }
}
