#include "train/batches.h"

#include <inttypes.h>

#include "session/failure.h"
#include "session/ports.h"
#include "train/loss.h"

static lt_status open_targets(lt_trainer *trainer, bool to_run, lt_error *error) {
    lt_session *session = trainer->session;
    for (int i = 0; i < session->output_count; i++) {
        lt_objective *objective = &trainer->objectives[i];
        lt_binding *target = &session->targets[i];
        objective->target = (lt_given){.shape.rank = -1};
        if (trainer->call != LT_CALL_STEP || !lt_loss_takes_target(objective->loss))
            continue;
        if (target->to != LT_UNBOUND)
            LT_TRY(lt_open_input(session, target, to_run, &objective->target, error));
        else if (to_run)
            return lt_fail(error, LT_ERROR_USAGE, "no target is given for output '%s'", target->declared.name);
    }
    return LT_OK;
}

static bool is_input(const lt_trainer *trainer, const lt_batch_source *source) {
    return source < trainer->sources + trainer->session->input_count;
}

/* True for an input that all samples share, such as a lookup table. It is one whose shape the model fixes, with a first
 * axis that is not the batch's. */
static bool is_shared(const lt_trainer *trainer, const lt_batch_source *source) {
    const lt_shape *declared = &source->binding->declared.shape, *first = &trainer->sources->binding->declared.shape;
    return is_input(trainer, source) && lt_shape_equal(declared, &source->given->shape) &&
           (declared->rank == 0 || first->rank <= 0 || declared->dims[0] != first->dims[0]);
}

/* Returns 0 if the first input has no axis of samples. */
static int64_t count_samples(const lt_trainer *trainer) {
    const lt_batch_source *first = trainer->sources;
    if (trainer->session->input_count == 0 || first->given->shape.rank == 0)
        return 0;
    return first->given->shape.rank == first->binding->declared.shape.rank - 1 ? 0 : first->given->shape.dims[0];
}

static lt_status cut_into_batches(lt_trainer *trainer, lt_batch_source *source, lt_error *error) {
    lt_given *given = source->given;
    int64_t samples = trainer->sampler.samples;
    if (given->shape.rank == 0 || given->shape.dims[0] != samples)
        return lt_fail(
            error, LT_ERROR_DATA,
            "%.400s: %s '%.150s' has shape %s, but input '%.150s' has %" PRId64 " samples along its first axis",
            lt_origin_of(trainer->session, source->given),
            lt_read_binding_role(trainer->session, (int)(source - trainer->sources)), source->binding->declared.name,
            lt_shape_text(&given->shape).text, trainer->sources->binding->declared.name, samples);
    source->batched = true;
    source->reader = (lt_batch_reader){.sampler = &trainer->sampler,
                                       .whole = source->binding->storage,
                                       .shape = lt_stored_shape(given),
                                       .axis = given->column_major ? given->shape.rank - 1 : 0,
                                       .element_bytes = lt_dtype_bytes(given->dtype),
                                       .threads = trainer->session->threads};
    given->in_memory = given->on_device = false;
    return LT_OK;
}

static lt_status start_sampler(lt_trainer *trainer, int64_t samples, lt_error *error) {
    lt_sampler *sampler = &trainer->sampler;
    const lt_batch_source *first = trainer->sources;
    if (trainer->session->input_count > 0 && lt_shape_elements(&first->given->shape) == 0)
        return lt_fail(error, LT_ERROR_DATA, "%.400s: input '%.200s' is empty",
                       lt_origin_of(trainer->session, first->given), first->binding->declared.name);
    sampler->samples = lt_max(samples, 1);
    sampler->batch = trainer->options.batch && samples ? trainer->options.batch : sampler->samples;
    if (lt_batches_in_epoch(sampler) == 0)
        return lt_fail(error, LT_ERROR_USAGE,
                       "%.400s: %" PRId64 " samples make no whole batch of %" PRId64 ", and short ones are dropped",
                       lt_origin_of(trainer->session, first->given), samples, sampler->batch);
    lt_sampler_advance(sampler, 0); /* There may be fewer samples than before, which can end the epoch. */
    trainer->public_state.samples = sampler->samples;
    trainer->public_state.steps_per_epoch = lt_batches_in_epoch(sampler);
    return LT_OK;
}

lt_status lt_open_batch_sources(lt_trainer *trainer, bool to_run, lt_error *error) {
    lt_batch_source *sources = trainer->sources, *end = sources + lt_binding_count(trainer->session);
    for (lt_batch_source *source = sources; source < end; source++)
        source->batched = false;
    LT_TRY(lt_open_inputs(trainer->session, to_run, error));
    LT_TRY(open_targets(trainer, to_run, error));
    if (trainer->call != LT_CALL_STEP)
        return LT_OK;
    LT_TRY(start_sampler(trainer, count_samples(trainer), error));
    /* A batch that has all the samples is not cut, and not shuffled either, since its order does not matter. */
    for (lt_batch_source *source = sources; trainer->sampler.batch < trainer->sampler.samples && source < end; source++)
        if (source->given->shape.rank >= 0 && (source == sources || !is_shared(trainer, source)))
            LT_TRY(cut_into_batches(trainer, source, error));
    return LT_OK;
}

void lt_select_batch(lt_trainer *trainer, int64_t size) {
    trainer->batch = size;
    for (lt_batch_source *source = trainer->sources; source < trainer->sources + lt_binding_count(trainer->session);
         source++)
        if (source->batched)
            source->given->shape.dims[0] = size;
}

lt_storage lt_batch_source_storage(lt_batch_source *source, lt_error *failure) {
    source->reader.failure = failure;
    return source->batched ? lt_batch_storage(&source->reader) : source->binding->storage;
}
