/* Turns a product's sums into its output. The setting ACTIVATION, if there is one, names a function of reals. */
#include "backends/cuda/kernels/common/functions.cuh"
#include "backends/cuda/kernels/product/arguments.h"

/* Where one row lies in the output and in the residual. */
struct row_places {
    char *output, *residual;

    INLINE void advance(const lt_cuda_epilogue &e, int axis, i64 index) {
        output += offset(e.output, axis, index);
        residual += offset(e.residual, axis, index);
    }
};

/* Each of these writes `count` columns of a row, from `column` on. `axis` is the columns'. */
INLINE void finish(const lt_cuda_epilogue &e, row_places row, int axis, i64 column, int count, quad<float> sums) {
    row.advance(e, axis, column);
    quad<float> biases = {}, residuals = {};
    if (e.biases)
        biases = load_lanes<float, QUAD>((const char *)(e.biases + column), sizeof(float), count);
    if (e.has_residual)
        residuals = load_quad<float>(row.residual, e.residual.stride[axis], count, e.residual.dtype);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        float x = sums.at[i] + biases.at[i] + residuals.at[i];
#ifdef ACTIVATION
        x = reals::ACTIVATION(x) * e.gain + e.offset;
#endif
        x = e.leaky && x < 0 ? x * e.slope : x;
        sums.at[i] = e.clamped ? reals::MIN(reals::MAX(x, e.low), e.high) : x;
    }
    store_quad(row.output, e.output.stride[axis], count, e.output.dtype, sums, e.reporter);
}

INLINE void finish(const lt_cuda_epilogue &e, row_places row, int axis, i64 column, int count, quad<double> sums) {
    store_lanes(row.output + offset(e.output, axis, column), e.output.stride[axis], count, sums);
}

/* NaN gives the lower bound, as on the CPU. */
INLINE float rounded_within(float x, float low, float high) {
    return rintf(fminf(fmaxf(x, low), high));
}

INLINE void finish_integer(const lt_cuda_epilogue &e, row_places at, i64 column, int sum) {
    float x = fmaf((float)sum, e.scales ? e.scales[column] : 1, e.biases ? e.biases[column] : 0);
    if (e.output.dtype == LT_I32 || e.output.dtype == LT_F32) {
        *(u32 *)at.output = e.output.dtype == LT_I32 ? (u32)sum : __float_as_uint(x);
        return;
    }
    x = rounded_within(x, e.low, e.high);
    if (e.has_residual) {
        const float residual = (float)load<int>(at.residual, e.residual.dtype) - e.residual_zero;
        x = rounded_within(fmaf(x, e.own_scale, residual * e.residual_scale), e.sum_low, e.sum_high);
    }
    *(u8 *)at.output = (u8)((int)x + e.zero);
}

INLINE void finish(const lt_cuda_epilogue &e, row_places row, int axis, i64 column, int count, quad<int> sums) {
    row.advance(e, axis, column);
#pragma unroll
    for (int i = 0; i < QUAD; i++, row.advance(e, axis, 1))
        if (i < count)
            finish_integer(e, row, column + i, sums.at[i]);
}
