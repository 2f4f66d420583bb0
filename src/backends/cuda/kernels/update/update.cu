/* The optimiser's pass over a weight, and the sum of squares for clipping. They round as the CPU's kernels do. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/update/arguments.h"

INLINE quad<float> read_quad(const float *values, i64 first, i64 count) {
    return load_lanes<float, QUAD>((const char *)(values + first), sizeof(float),
                                   (int)lesser<i64>(count - first, QUAD));
}

INLINE void write_quad(float *values, i64 first, i64 count, const quad<float> &written) {
    store_lanes((char *)(values + first), sizeof(float), (int)lesser<i64>(count - first, QUAD), written);
}

/* Updates the moments, and returns the direction of the step. */
INLINE float direction(const lt_cuda_update_arguments &a, float g, float &m, float &v) {
    if (a.moment_count == 0)
        return g;
    if (a.moment_count == 1)
        return m = fmaf(m, a.first_keep, g);
    m = fmaf(g - m, a.first_gain, m);
    v = fmaf(g * a.second_gain, g, v * a.second_keep);
    return m / fmaf(sqrtf(v), a.root_scale, a.epsilon);
}

KERNEL(update, lt_cuda_update_arguments) {
    const i64 first = thread_number() * QUAD;
    if (first >= a.count)
        return;
    const quad<float> gradient = read_quad(a.gradient, first, a.count);
    quad<float> w = read_quad(a.weight, first, a.count), m = {}, v = {};
    if (a.moment_count > 0)
        m = read_quad(a.first_moment, first, a.count);
    if (a.moment_count > 1)
        v = read_quad(a.second_moment, first, a.count);
    bool finite = true;
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        const float g = fmaf(w.at[i], a.decay, gradient.at[i] * a.scale);
        w.at[i] = fmaf(-a.rate, direction(a, g, m.at[i], v.at[i]), w.at[i] * a.keep);
        finite &= first + i >= a.count || (is_finite(w.at[i]) && is_finite(v.at[i]));
    }
    write_quad(a.weight, first, a.count, w);
    if (a.moment_count > 0)
        write_quad(a.first_moment, first, a.count, m);
    if (a.moment_count > 1)
        write_quad(a.second_moment, first, a.count, v);
    if (!finite)
        atomicOr(a.not_finite, 1U);
}

/* Only thread 0 gets the sum. */
INLINE double block_sum(double x) {
    __shared__ double warps[THREADS / WARP];
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        x += __shfl_xor_sync(WHOLE_WARP, x, distance);
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = x;
    __syncthreads();
    for (int warp = 1; warp < THREADS / WARP && threadIdx.x == 0; warp++)
        x += warps[warp];
    return x;
}

/* A single block adds its sum to the total itself. */
KERNEL(sum_squares, lt_cuda_squares_arguments) {
    double sum = 0;
    for (i64 first = thread_number() * QUAD; first < a.count; first += a.blocks * THREADS * QUAD) {
        const quad<float> x = read_quad(a.values, first, a.count);
        sum += fmaf(x.at[0], x.at[0], x.at[1] * x.at[1]) + fmaf(x.at[2], x.at[2], x.at[3] * x.at[3]);
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0 && a.blocks > 1)
        a.partials[blockIdx.x] = sum;
    else if (threadIdx.x == 0)
        *a.sum += sum;
}

KERNEL(add_partials, lt_cuda_squares_arguments) {
    double sum = 0;
    for (i64 block = threadIdx.x; block < a.blocks; block += THREADS)
        sum += a.partials[block];
    sum = block_sum(sum);
    if (threadIdx.x == 0)
        *a.sum += sum;
}
