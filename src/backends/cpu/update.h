/* The optimiser's pass on the CPU. The threads take a tensor in chunks, which they read and write back if it is in a
 * file. lt_backend has the contracts of these two functions. */
#ifndef LT_BACKENDS_CPU_UPDATE_H
#define LT_BACKENDS_CPU_UPDATE_H

#include "graph/update.h"

lt_status lt_cpu_update(const lt_updater *updater, const lt_update_rule *rule, const lt_update *update, bool *finite,
                        lt_error *error);
lt_status lt_cpu_add_squares(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                             lt_error *error);

#endif
