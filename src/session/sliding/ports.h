/* Fits a model's inputs and outputs to the grid of windows, and makes the graph of one window. */
#ifndef LT_SESSION_SLIDING_PORTS_H
#define LT_SESSION_SLIDING_PORTS_H

#include "passes/lowering/phases.h"
#include "session/sliding/sliding.h"

/* Fills in the grid, but for its blocks, and the inputs and outputs, but for their buffers. The session's inputs must
 * be open. The phase's graph weighs each wanted output, and its results are the whole outputs. Pass `phases` to
 * lt_phases_end whether or not this succeeds. */
lt_status lt_lower_window(lt_sliding_run *sliding, lt_phases **phases, lt_phase *phase, lt_error *error);

/* The box of a sliding input that holds these positions of the grid. */
lt_region lt_input_box(const lt_sliding_run *sliding, const lt_window_input *input, const lt_indices *positions);

#endif
