/* What the primitives share that copy a tensor, and fail the run at an element that breaks their rule. */
#ifndef LT_OPS_CHECKED_COPY_H
#define LT_OPS_CHECKED_COPY_H

#include "base/elements.h"
#include "graph/backend.h"

/* The index of the first of some widened elements that breaks the node's rule, or `count`. */
typedef int64_t (*lt_rule)(const lt_node *node, const lt_number *numbers, int64_t count);

/* Copies the call's region. Returns false, and one of the elements in `misfit`, if any breaks the rule. */
bool lt_checked_copy(const lt_call *call, lt_rule rule, lt_number *misfit);

/* An element for a message, with all the digits that its type has. */
typedef struct lt_number_string {
    char text[32];
} lt_number_string;
lt_number_string lt_number_text(lt_dtype dtype, lt_number number);

lt_status lt_checked_copy_infer(lt_node *node, lt_error *error);
void lt_checked_copy_needs(const lt_node *node, const lt_region *region, int input, lt_region *need);
bool lt_checked_copy_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost);
lt_node *lt_checked_copy_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);
bool lt_checked_copy_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs);

/* The members of a descriptor that these fill. */
#define LT_CHECKED_COPY_MEMBERS                                                                                        \
    .infer = lt_checked_copy_infer, .needs = lt_checked_copy_needs, .grad = lt_checked_copy_grad,                      \
    .reorder = lt_checked_copy_reorder

#endif
