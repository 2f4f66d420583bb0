/* Recomputes by direct sums the outputs that winograd/guard.h has found to be spoiled. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_REPAIR_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_REPAIR_H

#include "backends/cpu/conv/winograd/guard.h"

/* The least scratch for a repair. With more scratch, a repair computes more outputs at a time. */
#define LT_REPAIR_FLOATS (7 * LT_KIB)

typedef struct lt_repair {
    const lt_tiles *tiles;
    const lt_spoiled_tile *spoiled;
    int64_t count;
    int64_t first_column, end_column;
    float *scratch;
    int64_t scratch_floats;
} lt_repair;

void lt_repair_outputs(const lt_repair *repair);

#endif
