/* The executor runs a plan on the plan's backend. It allocates nothing. */
#ifndef LT_EXEC_EXECUTE_H
#define LT_EXEC_EXECUTE_H

#include "exec/execution.h"

lt_status lt_execute(const lt_plan *plan, lt_execution *execution, lt_error *error);

/* Goes through the steps of a plan for a device without carrying them out, and adds up what they come to in a run that
 * finds the kept tensors in place. */
lt_traffic lt_count_traffic(const lt_plan *plan);

#endif
