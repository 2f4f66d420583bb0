/* Instruction scheduling: orders the nodes so that few bytes are live at once. The order matters because the planner
 * cuts the list of nodes into stages, and must store every tensor that is live at a cut.
 *
 * The pass also drops dead nodes, gives every output a node of its own, and repeats the preparation of a weight for
 * each of its readers. A prepared weight then never outlives its one use:
 *
 *   p = pack(w)              p = pack(w)
 *   a = conv(x, p)    ->     a = conv(x, p)
 *   b = conv(a, p)           q = pack(w)
 *                            b = conv(a, q)
 *
 * Filters that a backend has left unpacked stay shared. Plans that are short of memory prepare them in each round.
 *
 * It runs last, and establishes the guarantees about order that passes/optimise.h lists. */
#ifndef LT_PASSES_ORDER_H
#define LT_PASSES_ORDER_H

#include "passes/rewrite.h"

void lt_order(lt_rewrite *rewrite);

#endif
