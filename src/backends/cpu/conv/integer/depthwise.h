/* An integer product in which each column has one input channel of its own.
 *
 * A work item goes down a strip of the output, for a group of channels. Its window has a row of floats for each segment
 * of the filter. A row that the next line of outputs reads again stays where it is, so each input is widened once. */
#ifndef LT_BACKENDS_CPU_CONV_INTEGER_DEPTHWISE_H
#define LT_BACKENDS_CPU_CONV_INTEGER_DEPTHWISE_H

#include "backends/cpu/conv/integer/plan.h"

void lt_integer_depthwise_cost(const lt_integer_plan *plan, const lt_machine *machine, const lt_shape *extent,
                               lt_cost *cost);
void lt_integer_depthwise_run(const lt_integer_plan *plan, const lt_call *call);

#endif
