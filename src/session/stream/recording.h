/* Lowers a session's model for recordings of several lengths, to find its timeline and to end a recording. */
#ifndef LT_SESSION_STREAM_RECORDING_H
#define LT_SESSION_STREAM_RECORDING_H

#include "passes/lowering/phases.h"
#include "passes/stream/timeline.h"
#include "session/session.h"

/* The model as a stream sees it. */
typedef struct lt_streamed_model {
    lt_session *session;
    const lt_stream_input *inputs;
    const bool *dropped;
    double byte_scale;
    int64_t push_ticks; /* The length of the largest push. */

    lt_timeline timeline;
    int64_t sampled_ticks;  /* The length of the timeline's first graph. */
    int64_t cycle_ticks;    /* By how much the second is longer. It is a multiple of the period. */
    int64_t exact_ticks;    /* A recording up to this long can be lowered as it is. */
    int64_t lowering_bytes; /* The most that lowering it for one length has taken. */
    bool unpacks_weights;   /* As in lt_phase. */
} lt_streamed_model;

/* A lowering, and its graph. */
typedef struct lt_lowered_recording {
    lt_phases *phases;
    lt_recording_graph graph;
} lt_lowered_recording;

/* The frames of a streamed input in one tick. */
static inline int64_t lt_frames_per_tick(const lt_streamed_model *model, int input) {
    const lt_stream_input *stream = &model->inputs[input];
    return stream->shape.dims[stream->axis] / model->push_ticks;
}

/* The first input that is streamed. Messages and figures count its frames. */
int lt_leading_input(const lt_streamed_model *model);

/* Completes the model's timeline, in `zone`, and leaves its first graph in `first`. The session's `given` must describe
 * the inputs. Pass first->phases to lt_phases_end whether or not this succeeds. */
lt_status lt_find_timeline(lt_streamed_model *model, lt_zone *zone, lt_lowered_recording *first, lt_error *error);

/* Gives the tracks the lengths of a recording that ends here, or says why there can be no such recording. */
lt_status lt_end_recording(lt_streamed_model *model, int64_t ticks, lt_error *error);

/* Puts before a reason that the layer cannot be streamed. Leaves a failure of the system as it is. */
lt_status lt_refuse_to_stream(const lt_session *session, int layer, lt_error *error);

#endif
