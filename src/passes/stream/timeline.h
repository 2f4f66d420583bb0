/* The timeline of a model says, for a recording of any length, which frames of each tensor are complete.
 *
 * A graph has concrete shapes, so the timeline is found by lowering the model for several lengths and comparing the
 * graphs. Two lengths show which axis of each node is time, and that nothing else depends on the length. A few more
 * show how each tensor ends: whether it pads or crops its operand. That sample is checked against the graph for the
 * true length when a recording ends, so a wrong guess is an error and never a wrong result.
 *
 *     lt_start_timeline(first graph, second graph)
 *     lt_sample_length(another graph) ...
 *     lt_finish_timeline
 */
#ifndef LT_PASSES_STREAM_TIMELINE_H
#define LT_PASSES_STREAM_TIMELINE_H

#include "passes/stream/track.h"

#define LT_MOST_PERIOD (1 << 20)

/* An axis with fewer frames may be lowered in another way than a long one. */
#define LT_LEAST_FRAMES 16

/* A model's graph for a recording of some length. */
typedef struct lt_recording_graph {
    const lt_graph *graph;
    int64_t ticks;
} lt_recording_graph;

/* True if every axis that differs between the two graphs is long enough not to be taken for a broadcast. */
bool lt_long_enough(const lt_graph *first, const lt_graph *second);

/* Finds the tracks and the period, or refuses the first node that cannot be streamed. The timeline lies in `zone`. */
lt_status lt_start_timeline(lt_timeline *timeline, lt_recording_graph first, lt_recording_graph second, lt_zone *zone,
                            lt_error *error);

/* Fails unless the graph differs from the first one in its lengths alone. Sets each track's `length`. */
lt_status lt_match_graph(lt_timeline *timeline, const lt_graph *graph, lt_error *error);

/* Adds the lengths that lt_match_graph has found to the sample. Returns false without memory. */
bool lt_sample_lengths(lt_timeline *timeline, lt_zone *zone);

/* Fills in the rest of the tracks, for chunks of at least this many ticks. */
lt_status lt_finish_timeline(lt_timeline *timeline, const lt_graph *first, int64_t ticks, lt_error *error);

/* Sets each track's `complete` and `length` for a recording that has got this far. */
void lt_advance_timeline(lt_timeline *timeline, int64_t ticks);

/* Sets each track's exact `length` for a recording that ends here. The graph's own length may differ from that by whole
 * periods. Fails if the frames that were taken to be complete are not those of this recording. */
lt_status lt_end_timeline(lt_timeline *timeline, int64_t ticks, lt_recording_graph ending, lt_error *error);

/* The most ticks by which a track's complete frames stay behind the input, once the recording is under way. */
int64_t lt_track_delay(lt_timeline *timeline, int track);

#endif
