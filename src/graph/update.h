/* The optimiser's pass over one weight, as a trainer asks it of a backend. It runs between the stages of a plan. */
#ifndef LT_GRAPH_UPDATE_H
#define LT_GRAPH_UPDATE_H

#include "base/hardware.h"
#include "graph/storage.h"

#define LT_MAX_MOMENTS 2

/* One formula covers SGD, Adam and AdamW. With g = gradient * scale + weight * decay, a weight becomes
 * weight * keep - rate * direction. The direction depends on the number of moments, m and v:
 *
 *     none    direction = g
 *     one     direction = m = m * first_keep + g
 *     two     m += (g - m) * first_gain
 *             v = v * second_keep + g * g * second_gain
 *             direction = m / (sqrt(v) * root_scale + epsilon) */
typedef struct lt_update_rule {
    int moments;
    float scale, decay, keep, rate;
    float first_keep, first_gain, second_keep, second_gain, root_scale, epsilon;
} lt_update_rule;

/* The operands of one pass. Each is `count` dense float32 elements, in memory or in a file. */
typedef struct lt_update {
    int64_t count;
    lt_storage gradient, weight, moments[LT_MAX_MOMENTS];
} lt_update;

#define LT_UPDATE_BUFFER_BYTES (128 * LT_KIB)

/* What a backend may use for a pass. It allocates nothing else. */
typedef struct lt_updater {
    const lt_hardware *hardware;
    lt_threads *threads;

    /* LT_UPDATE_BUFFER_BYTES for each thread, through which operands in files pass. Unused if all are in memory. */
    float *buffers;

    const lt_device *device; /* The backend's. Operands may lie on it too. */
} lt_updater;

#endif
