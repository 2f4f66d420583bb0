/* Rewrites the idioms by which a model mentions the recording's length or its ends although its frames depend only on
 * their neighbours. The nodes keep their ids and values, so the graphs for several lengths can still be compared. */
#ifndef LT_PASSES_STREAM_IDIOMS_H
#define LT_PASSES_STREAM_IDIOMS_H

#include "graph/graph.h"

/* Failures stay in the graph. */
void lt_rewrite_idioms(lt_graph *graph);

#endif
