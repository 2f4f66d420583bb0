/* The optimiser's passes. Operands that are not on the card go through its workspace, a chunk at a time. lt_backend and
 * lt_device have the contracts of these functions. */
#ifndef LT_BACKENDS_CUDA_TRAINING_H
#define LT_BACKENDS_CUDA_TRAINING_H

#include "graph/update.h"

lt_status lt_cuda_update_weight(const lt_updater *updater, const lt_update_rule *rule, const lt_update *update,
                                bool *finite, lt_error *error);
lt_status lt_cuda_sum_squares(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                              lt_error *error);
lt_traffic lt_cuda_update_traffic(int64_t count, int moments, int on_host);

#endif
