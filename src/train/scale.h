/* Dynamic loss scaling: a factor on the loss keeps the gradients inside float16's range. It falls when a gradient
 * overflows, and rises again after many steps without an overflow. It is a power of two, so scaling rounds nothing. */
#ifndef LT_TRAIN_SCALE_H
#define LT_TRAIN_SCALE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define LT_FIRST_SCALE_EXPONENT 16
#define LT_MOST_SCALE_EXPONENT 40 /* The least exponent is the negative of this. */
#define LT_STEPS_AT_ONE_SCALE 2000
#define LT_MOST_SCALE_FALL 4 /* The most that the exponent falls from one step to the next. */

typedef struct lt_loss_scale {
    bool used; /* False until a graph has float16. The factor is 1 until then. */
    int exponent;
    int64_t steps; /* The number of steps since the exponent last changed. */
} lt_loss_scale;

static inline float lt_scale_factor(const lt_loss_scale *scale) {
    return scale->used ? ldexpf(1, scale->exponent) : 1;
}

/* Returns false if the scale can fall no further. */
static inline bool lt_scale_lower(lt_loss_scale *scale) {
    if (!scale->used || scale->exponent - 2 < -LT_MOST_SCALE_EXPONENT)
        return false;
    scale->exponent -= 2;
    return true;
}

/* Adjusts the scale after a step that succeeded at the scale `taken`. The fall is limited because the scale rises
 * slowly: following one outlier all the way down would make the gradients of thousands of steps underflow. */
static inline void lt_scale_count_step(lt_loss_scale *scale, const lt_loss_scale *taken) {
    int fall = scale->exponent - taken->exponent;
    if (fall > 0)
        scale->exponent -= fall < LT_MOST_SCALE_FALL ? fall : LT_MOST_SCALE_FALL;
    else if (scale->used && ++scale->steps >= LT_STEPS_AT_ONE_SCALE)
        scale->exponent += scale->exponent < LT_MOST_SCALE_EXPONENT;
    else
        return;
    scale->steps = 0;
}

#endif
