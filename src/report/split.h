/* Divides a plan's memory by kind and by layer, using the lifetimes by which its buffers were laid out. */
#ifndef LT_REPORT_SPLIT_H
#define LT_REPORT_SPLIT_H

#include "plan/plan.h"

/* `plan` is the one that was added last. `running_bytes` is all the memory that the session holds while the plan runs,
 * and `carried_bytes` is the part of that in tensors which pass from one phase to another. */
lt_status lt_report_split(lt_report *report, const lt_plan *plan, int64_t running_bytes, int64_t carried_bytes,
                          lt_error *error);

#endif
