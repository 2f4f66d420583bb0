/* Sliding windows are a client of the session. It plans the model once, for one window, and runs that plan again and
 * again. ports.c fits the model's tensors to the grid, band.c moves their values, and run.c plans and drives. */
#ifndef LT_SESSION_SLIDING_SLIDING_H
#define LT_SESSION_SLIDING_SLIDING_H

#include "session/session.h"
#include "session/sliding/grid.h"

/* Some memory that is counted when the blocks are chosen, and allocated once the plan fits. */
typedef struct lt_window_buffer {
    char *memory;
    int64_t bytes;
} lt_window_buffer;

typedef struct lt_window_input {
    bool slides; /* False for an input that every window gets whole. */
    lt_shape stored;
    int axes[LT_MOST_WINDOW_AXES]; /* The axes of `stored` that are the grid's. */
    int batch_axis;                /* The axis of `stored` along which the samples take turns, or -1. */
    int element_bytes;
    lt_window_buffer band, window;
    int64_t read_to; /* How far the band has been read along its axis. */
} lt_window_input;

typedef struct lt_window_output {
    bool wanted;

    /* One window's result is [samples, spatial..., channels], and so is the band. */
    int64_t samples, channels;
    int64_t window[LT_MOST_WINDOW_AXES]; /* Its spatial sizes, which may be multiples or parts of the grid's. */
    bool argmax;                         /* Otherwise there is a further channel, for the sum of the weights. */

    /* The tensor that the caller gets, of which `box` is wanted. Its spatial axes follow one another. */
    lt_dtype dtype;
    lt_shape shape;
    int first_axis, channel_axis;
    lt_region box;
    double byte_scale; /* 0 unless floats become bytes for an encoder. */

    lt_window_buffer band;
    lt_window_buffer finished; /* Some slices of the band, in the caller's type and layout. */
    lt_window_buffer whole;    /* For an encoder, which takes only row-major order; unless that is spilled. */
    lt_storage target;         /* Where the finished slices go. */
    lt_storage destination;    /* What the caller has bound. */

    /* In the output's own positions, with the padding: the present block, and the start of the present window. */
    lt_indices block[LT_MOST_WINDOW_AXES];
    int64_t start[LT_MOST_WINDOW_AXES];
    int64_t finished_to; /* How far the band has been written out. */
    const lt_window_grid *grid;
    lt_indices batch; /* The indices of the result's first axis that the band holds. */
} lt_window_output;

typedef struct lt_sliding_run {
    lt_session *session;
    lt_zone zone;
    lt_window_grid grid;
    lt_window_input *inputs;
    lt_window_output *outputs;
    lt_phase_result *results; /* For the wanted outputs, as the caller gets them. */
    int result_count;
    lt_storage *slots;

    /* A model that takes only one sample gets those of a batch in turn. Otherwise there is one turn, for all. */
    bool takes_turns;
    lt_indices turns; /* Those that are wanted. */
    int64_t turn;
    int64_t spilled_bytes;
} lt_sliding_run;

/* An output's position for one of the grid's, rounded down. */
static inline int64_t lt_scaled(const lt_window_output *output, int axis, int64_t position) {
    int64_t from = output->grid->axes[axis].window, to = output->window[axis];
    return to >= from ? position * (to / from) : position / (from / to);
}

static inline int64_t lt_runs_in_all(const lt_sliding_run *sliding) {
    return lt_window_runs(&sliding->grid) * (sliding->turns.hi - sliding->turns.lo);
}

static inline int64_t lt_band_channels(const lt_window_output *output) {
    return output->channels + !output->argmax;
}

#endif
