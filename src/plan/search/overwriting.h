/* A stage may store a result in the memory of an input that no later stage reads. The input's readers then take it
 * through rings, which run ahead of the result. This file pairs such tensors in a draft, by a typical tile. The dry run
 * has the last word. */
#ifndef LT_PLAN_SEARCH_OVERWRITING_H
#define LT_PLAN_SEARCH_OVERWRITING_H

#include "plan/search/analysis.h"

#define LT_MOST_OVERWRITERS 4

/* A stored result that streams upwards, and writes only its share in each tile. */
typedef struct lt_overwriter {
    const lt_node *node;
    const lt_node *input; /* The tensor that it overwrites, or NULL. */
    lt_region region;     /* What it writes in a typical tile. */
    int axis, sweep;      /* The sweep is numbered as in the draft. */
} lt_overwriter;

typedef struct lt_overwriters {
    lt_overwriter items[LT_MOST_OVERWRITERS];
    int count;
} lt_overwriters;

/* How one task reads an input in a typical tile. */
typedef struct lt_reading {
    const lt_node *reader, *input;
    const lt_region *region;
    int axis, sweep; /* `axis` is LT_NO_AXIS unless it reads the input upwards, in several steps. */
} lt_reading;

/* The copies into the rings are only cheap in the host's caches. A training step's search has no time to spare. */
static inline bool lt_may_overwrite(const lt_analysis *analysis) {
    return analysis->machine->backend->arena_space == &lt_host_space && !lt_graph_has_backward_pass(analysis->graph);
}

static inline void lt_add_overwriter(lt_overwriters *list, const lt_overwriter *overwriter) {
    if (list->count < LT_MOST_OVERWRITERS)
        list->items[list->count++] = *overwriter;
}

/* True if the reader would have each slice before the overwriter gets there. */
bool lt_reads_ahead(const lt_overwriter *overwriter, const lt_reading *reading);

/* These return NULL if there is none. */
lt_overwriter *lt_free_overwriter(lt_overwriters *list, const lt_reading *reading);
lt_overwriter *lt_overwriter_of(lt_overwriters *list, const lt_node *input);

/* The tensor that a node overwrites, or NULL. */
const lt_node *lt_overwritten_by(const lt_overwriters *list, const lt_node *node);

#endif
