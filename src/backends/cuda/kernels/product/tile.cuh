/* A block's product of two tiles through shared memory. Each thread keeps QUAD by QUAD sums in registers. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/product/arguments.h"

constexpr int TILE = LT_CUDA_TILE, TILE_QUADS = TILE / QUAD;
constexpr int STEP = THREADS / TILE_QUADS; /* The terms of each sum that the block takes at once. */
static_assert(TILE_QUADS * TILE_QUADS == THREADS, "each thread has one square of sums");

INLINE float multiply_add(float a, float b, float c) {
    return fmaf(a, b, c);
}

INLINE double multiply_add(double a, double b, double c) {
    return fma(a, b, c);
}

INLINE int multiply_add(int a, int b, int c) {
    return (int)((u32)a * (u32)b + (u32)c);
}

/* The first row and column of the thread's sums. A row's threads are one half of a warp. */
INLINE int own_row() {
    return threadIdx.x / TILE_QUADS * QUAD;
}

INLINE int own_column() {
    return threadIdx.x % TILE_QUADS * QUAD;
}

template <class T> struct square { quad<T> rows[QUAD]; };

/* TERMS terms for each of a tile's rows, or for each of its columns. The spare quad spreads it over the banks. */
template <class T, int TERMS = STEP> struct panel {
    quad<T> terms[TERMS][TILE_QUADS + 1];

    /* For an operand that is dense along its terms. The thread gives a quad of the terms of one line. */
    static INLINE int line() {
        return threadIdx.x / (STEP / QUAD);
    }

    static INLINE int term_quad() {
        return threadIdx.x % (STEP / QUAD);
    }

    INLINE void put_along(const quad<T> &values) {
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            terms[term_quad() * QUAD + i][line() / QUAD].at[line() % QUAD] = values.at[i];
    }

    /* For one that is dense across them. The thread gives one term of the lines from own_column(). */
    static INLINE int term() {
        return threadIdx.x / TILE_QUADS;
    }

    INLINE void put_across(const quad<T> &values) {
        terms[term()][own_column() / QUAD] = values;
    }
};

/* Adds STEP terms, those from `first` on in `rows`, between two barriers. They are summed apart first, which keeps a
 * long sum more accurate. */
template <class T, int TERMS>
INLINE void multiply_panels(const panel<T, TERMS> &rows, int first, const panel<T> &columns, square<T> &sums) {
    square<T> step = {};
    __syncthreads();
#pragma unroll
    for (int term = 0; term < STEP; term++) {
        const quad<T> left = rows.terms[first + term][own_row() / QUAD],
                      right = columns.terms[term][own_column() / QUAD];
#pragma unroll
        for (int i = 0; i < QUAD * QUAD; i++)
            step.rows[i / QUAD].at[i % QUAD] =
                multiply_add(left.at[i / QUAD], right.at[i % QUAD], step.rows[i / QUAD].at[i % QUAD]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < QUAD * QUAD; i++)
        sums.rows[i / QUAD].at[i % QUAD] =
            multiply_add(step.rows[i / QUAD].at[i % QUAD], (T)1, sums.rows[i / QUAD].at[i % QUAD]);
}

/* How many of a quad's lanes, from `first` on, come before `end`. */
INLINE int lanes_before(i64 first, i64 end) {
    return (int)clamped<i64>(end - first, 0, QUAD);
}
