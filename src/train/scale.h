/* The factor on the loss that keeps gradients inside float16's range. It falls where a gradient overflows, and rises
 * again after many steps without one. It is a power of two, so scaling rounds nothing. */
#ifndef LT_TRAIN_SCALE_H
#define LT_TRAIN_SCALE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define LT_FIRST_SCALE_EXPONENT 16
#define LT_MOST_SCALE_EXPONENT 40 /* and the least is its negative */
#define LT_STEPS_AT_ONE_SCALE 2000
#define LT_MOST_SCALE_FALL 4 /* of the exponent, from one step to the next */

typedef struct lt_loss_scale {
    bool used;
    int exponent;
    int64_t steps; /* since it changed */
} lt_loss_scale;

static inline float lt_scale_factor(const lt_loss_scale *scale) {
    return scale->used ? ldexpf(1, scale->exponent) : 1;
}

/* False where it can fall no further. */
static inline bool lt_scale_lower(lt_loss_scale *scale) {
    if (!scale->used || scale->exponent - 2 < -LT_MOST_SCALE_EXPONENT)
        return false;
    scale->exponent -= 2;
    return true;
}

/* `taken` is the scale at which the step succeeded. Since the scale rises slowly, following one outlier all the way
 * down would make the gradients of thousands of steps vanish. */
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
