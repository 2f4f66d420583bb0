/* The slots that a chunk's graph has beside those of the model: delay lines and cues. */
#ifndef LT_PASSES_STREAM_PORTS_H
#define LT_PASSES_STREAM_PORTS_H

#include "passes/stream/cue.h"

/* A ring of `depth` + 1 equal parts in a recording's state. Each chunk writes one part. */
typedef struct lt_delay_line {
    int64_t part_bytes, depth;
} lt_delay_line;

/* A slot that is a part of a delay line: the one that was written `age` chunks ago. */
typedef struct lt_line_port {
    int slot, line;
    int64_t age;
} lt_line_port;

typedef struct lt_chunk_ports {
    lt_delay_line *lines;
    lt_line_port *parts;
    lt_cue *cues;
    int line_count, part_count, cue_count;
    int slot_count;

    /* Padding at the start may put frames before the first input, and they take chunks of their own. So this is 0 or
     * less. It presumes that the delay lines start with zeros. */
    int64_t first_chunk;
} lt_chunk_ports;

typedef struct lt_chunk_request {
    const lt_graph *whole; /* The first graph of the timeline. */
    const lt_timeline *timeline;
    int first_free_slot;
    bool state_on_device;
    lt_zone *zone; /* For the lists of the ports. */
} lt_chunk_request;

#endif
