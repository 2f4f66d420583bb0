/* The bands of sliding windows: the part of each input that a row of windows reads, and the weighted sums of each
 * output that are not finished yet. Both are rings along the band's axis. */
#ifndef LT_SESSION_SLIDING_BAND_H
#define LT_SESSION_SLIDING_BAND_H

#include "session/sliding/sliding.h"

/* Sets the sizes of the bands and their buffers for the grid's present blocks, and returns what they take in all. */
int64_t lt_measure_bands(const lt_sliding_run *sliding);

/* Empties the bands for a block with these positions. */
void lt_begin_block(lt_sliding_run *sliding, const lt_indices *block);

/* Reads the inputs for the next row of windows, which covers these positions. */
lt_status lt_read_row(lt_sliding_run *sliding, const lt_indices *row, lt_error *error);

/* Sets the slots for one window of that row, so that a run reads its inputs and adds its results to the sums. */
void lt_bind_window(lt_sliding_run *sliding, const lt_indices *row, const lt_indices *window);

/* Writes out the sums before this position on the band's axis, which no later window touches. */
lt_status lt_finish_band(lt_sliding_run *sliding, int64_t position, lt_error *error);

#endif
