/* The check of the inputs that gather and scatter share. */
#ifndef LT_OPS_INDEX_INDICES_H
#define LT_OPS_INDEX_INDICES_H

#include "ops/index/index.h"

/* Fails unless the node's axis exists, and its second input holds int64 indices with the rank of its first input. */
lt_status lt_check_indices(const lt_node *node, lt_error *error);

#endif
