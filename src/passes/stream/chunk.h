/* Rewrites a model's graph so that one run computes one chunk of a live stream. This is called pulsing in tract.
 *
 * Every tensor gains a fixed number of frames in each chunk. What a window or a join reads of earlier chunks comes from
 * a delay line, whose old parts are inputs of the new graph and whose newest part is an output. The same graph serves
 * from the first chunk to the last: small inputs, called cues, tell it where the recording begins and ends. Frames that
 * lie outside the recording, or whose inputs have not come yet, are computed too, and no real frame reads them.
 *
 * The streamed inputs and the outputs keep their slots, and get their time axis first. */
#ifndef LT_PASSES_STREAM_CHUNK_H
#define LT_PASSES_STREAM_CHUNK_H

#include "passes/stream/ports.h"

/* `graph` is initialised and empty. After a failure, its `layer` is the one that failed. */
lt_status lt_make_chunk_graph(const lt_chunk_request *request, lt_graph *graph, lt_chunk_ports *ports, lt_error *error);

#endif
