/* Follows channel and spatial axes through a lowered graph, from the layers that show which they are. */
#ifndef LT_PASSES_PROCESSING_AXIS_TRACE_H
#define LT_PASSES_PROCESSING_AXIS_TRACE_H

#include "passes/lowering/lowering.h"
#include "passes/processing/axis_roles.h"

typedef struct lt_axis_trace {
    lt_lowering *lowering;
    struct lt_traced *nodes; /* One for each node. */
    int count;
} lt_axis_trace;

/* Traces the nodes that the lowering has made so far. False without memory. */
bool lt_trace_axes(lt_axis_trace *trace, lt_lowering *lowering, lt_zone *zone);

/* Marks a tensor with roles that are known from elsewhere, unless the trace has reached it. lt_trace_spread then
 * propagates all such marks. */
void lt_trace_add(lt_axis_trace *trace, const lt_node *node, lt_axis_roles roles);
void lt_trace_spread(lt_axis_trace *trace);

/* Returns false if the graph says nothing of the tensor, or `node` is NULL. The roles are unknown if the graph allows
 * several readings, as after the channels are split into two axes. */
bool lt_traced_roles(const lt_axis_trace *trace, const lt_node *node, lt_axis_roles *roles);

#endif
