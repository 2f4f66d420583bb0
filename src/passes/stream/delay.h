/* The part of the rewrite for chunks that gives a node the frames of earlier chunks. Failures stay in the graph. */
#ifndef LT_PASSES_STREAM_DELAY_H
#define LT_PASSES_STREAM_DELAY_H

#include "passes/stream/ports.h"

/* The frames of a track, as one reader wants them. */
typedef struct lt_frame_source {
    const lt_track *track;
    lt_node *chunk;   /* Those of the present chunk. */
    int64_t earliest; /* The first frame that the reader needs in chunk 0. */
    bool fixed_order; /* True if the reader cannot take the axes in another order. */
} lt_frame_source;

/* What the new graph has of one delay line. */
typedef struct lt_line_nodes {
    lt_node *source;        /* The chunk whose frames go into the line. */
    int64_t length;         /* The frames in each part, which are the latest at the time. */
    int order[LT_MAX_RANK]; /* The parts are stored transposed by this. */
} lt_line_nodes;

typedef struct lt_chunker {
    lt_chunk_request request;
    const lt_track *tracks;
    lt_graph *graph;
    lt_chunk_ports *ports;
    lt_zone scratch;
    lt_node **chunks;      /* By track: the new node with the frames of the present chunk. */
    lt_line_nodes *lines;  /* Beside the ports' `lines`. */
    lt_node **part_leaves; /* Beside the ports' `parts`. NULL for a part that is written. */
    int line_capacity, line_node_capacity, part_capacity, leaf_capacity, cue_capacity;
} lt_chunker;

/* Returns the cue as a leaf, laid along one axis of a tensor of this rank. */
lt_node *lt_add_cue(lt_chunker *chunker, lt_cue cue, int axis, int rank);

/* The frames may begin in earlier chunks, but end no later than the present one. */
lt_node *lt_read_frames(lt_chunker *chunker, const lt_frame_source *source, lt_frame_range frames);

/* A loop from one chunk to the next. The first returns what the second was given in the chunk before, or zeros. */
lt_node *lt_open_loop(lt_chunker *chunker, lt_dtype dtype, const lt_shape *shape, int *line);
void lt_close_loop(lt_chunker *chunker, int line, lt_node *value);

#endif
