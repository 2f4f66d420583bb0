/* Parameters in a lowering for training: those that may change are read from slots, and running statistics move. */
#ifndef LT_PASSES_LOWERING_PARAMETERS_H
#define LT_PASSES_LOWERING_PARAMETERS_H

#include "passes/lowering/lowering.h"

/* The tensor of the parameter with this index, in the model's type for it. It comes from the parameter's slot, or else
 * from the model's own values. */
lt_node *lt_lower_parameter(lt_lowering *lowering, int parameter);

/* Gives a leaf to every parameter that has a slot, even if no layer reads it. */
void lt_add_parameter_leaves(lt_lowering *lowering);

/* The factors of an exponential moving average. */
typedef struct lt_blend {
    double running, observed;
} lt_blend;

/* The weighted sum of two vectors, neither of which is NULL. If `running` is a parameter that moves, the sum becomes
 * its value after the forward pass. A layer that is called several times moves it once for each call. */
lt_node *lt_move_statistic(lt_lowering *lowering, lt_node *running, lt_node *observed, lt_blend blend);

#endif
