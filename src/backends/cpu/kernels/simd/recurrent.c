/* The operations of recurrent layers in float32. */
#include "backends/cpu/kernels/recurrent.h"

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd/vec_math.h"

_Static_assert(LT_UNIT_PANEL == LT_PANEL, "the kernel of matrix products reads the packed weights");

/* The independent sums of a product with one row. They are enough to hide the latency of a multiply-add. */
#define ROW_SUMS 8

static inline float *row_of(lt_cell_rows matrix, int64_t row) {
    return matrix.data ? (float *)(matrix.data + row * matrix.stride) : NULL;
}

static void combine(const lt_cell_operation *o) {
    for (int64_t row = 0, columns = o->columns; row < o->rows; row++) {
        const float *a = row_of(o->a, row), *b = row_of(o->b, row), *c = row_of(o->c, row);
        float *out = row_of(o->out, row);
        for (int64_t i = 0; i < columns; i += VEC_LANES) {
            int64_t left = columns - i;
            vec x = vec_fma(vec_load_upto(a + i, left), b ? vec_load_upto(b + i, left) : vec_set(1),
                            c ? vec_load_upto(c + i, left) : vec_zero());
            vec_store_upto(out + i, x, left);
        }
    }
}

/* It keeps NaN. */
VEC_INLINE vec clamped(vec x, float low, float high) {
    return vec_min(vec_set(high), vec_max(vec_set(low), x));
}

VEC_INLINE vec activated(lt_gate_function function, vec alpha, vec beta, vec x) {
    switch (function) {
    case LT_GATE_SIGMOID:
        return vec_gated(vec_set(1), x);
    case LT_GATE_TANH:
        return vec_tanh(x);
    case LT_GATE_RELU:
        return vec_max(vec_zero(), x);
    case LT_GATE_AFFINE:
        return vec_fma(alpha, x, beta);
    case LT_GATE_LEAKY_RELU:
        return vec_select(vec_lt(vec_zero(), x), x, vec_mul(alpha, x));
    case LT_GATE_THRESHOLDED_RELU:
        return vec_select(vec_le(x, alpha), vec_zero(), x);
    case LT_GATE_SCALED_TANH:
        return vec_mul(alpha, vec_tanh(vec_mul(beta, x)));
    case LT_GATE_HARD_SIGMOID:
        return clamped(vec_fma(alpha, x, beta), 0, 1);
    case LT_GATE_ELU:
        return vec_select(vec_lt(vec_zero(), x), x, vec_mul(alpha, vec_expm1(x)));
    case LT_GATE_SOFTSIGN:
        return vec_div(x, vec_add(vec_set(1), vec_abs(x)));
    default:
        return vec_softplus(x);
    }
}

/* The two usual functions get loops of their own, without branches and with their constants in registers. */
VEC_INLINE int64_t activate_plainly(lt_gate_function function, float *out, const float *a, const float *c,
                                    int64_t columns) {
    int64_t i = 0;
    for (; i + VEC_LANES <= columns; i += VEC_LANES) {
        vec x = c ? vec_add(vec_load(a + i), vec_load(c + i)) : vec_load(a + i);
        vec_store(out + i, activated(function, vec_zero(), vec_zero(), x));
    }
    return i;
}

static void activate(const lt_cell_operation *o, const lt_gate_activation *activation, float clip) {
    lt_gate_function function = activation->function;
    for (int64_t row = 0, columns = o->columns; row < o->rows; row++) {
        const float *a = row_of(o->a, row), *c = row_of(o->c, row);
        float *out = row_of(o->out, row);
        int64_t i = clip > 0                      ? 0
                    : function == LT_GATE_SIGMOID ? activate_plainly(LT_GATE_SIGMOID, out, a, c, columns)
                    : function == LT_GATE_TANH    ? activate_plainly(LT_GATE_TANH, out, a, c, columns)
                                                  : 0;
        for (; i < columns; i += VEC_LANES) {
            int64_t left = columns - i;
            vec x = vec_add(vec_load_upto(a + i, left), c ? vec_load_upto(c + i, left) : vec_zero());
            if (clip > 0)
                x = clamped(x, -clip, clip);
            vec_store_upto(out + i, activated(function, vec_set(activation->alpha), vec_set(activation->beta), x),
                           left);
        }
    }
}

/* Computes ROW_SUMS vectors of one row, from the column `first` on. Those past the last column repeat the last vector.
 * Each sum runs along the depth in order, as in the kernel for several rows, so both give the same bits. */
static void multiply_columns(const lt_cell_product *p, int64_t first) {
    const float *weights[ROW_SUMS], *source = row_of(p->sources, 0);
    vec sums[ROW_SUMS];
    VEC_UNROLL
    for (int v = 0; v < ROW_SUMS; v++) {
        int64_t column = lt_min(first + (int64_t)v * VEC_LANES, p->columns - VEC_LANES);
        weights[v] = (const float *)p->weights + column / LT_PANEL * LT_PANEL * p->depth + column % LT_PANEL;
        sums[v] = vec_zero();
    }
    for (int64_t k = 0, depth = p->depth; k < depth; k++) {
        vec value = vec_set(source[k]);
        VEC_UNROLL
        for (int v = 0; v < ROW_SUMS; v++)
            sums[v] = vec_fma(value, vec_load(weights[v] + k * LT_PANEL), sums[v]);
    }
    float *out = row_of(p->out, 0) + first;
    VEC_UNROLL
    for (int64_t v = 0; v < ROW_SUMS; v++)
        if (first + v * VEC_LANES < p->columns)
            vec_store(out + v * VEC_LANES, p->adds ? vec_add(sums[v], vec_load(out + v * VEC_LANES)) : sums[v]);
}

static void multiply_rows(const lt_cell_product *p) {
    const float *sources[LT_MOST_CELL_ROWS + LT_TILE_ROWS];
    float *outputs[LT_MOST_CELL_ROWS + LT_TILE_ROWS];
    for (int64_t row = 0; row < lt_tiled_rows(p->rows); row++) {
        sources[row] = row_of(p->sources, lt_min(row, p->rows - 1));
        outputs[row] = row_of(p->out, lt_min(row, p->rows - 1));
    }
    lt_gemm gemm = {
        .rows = p->rows,
        .sources = sources,
        .segments = 1,
        .length = p->depth,
        .weights = {.data = p->weights, .stride = p->depth * LT_PANEL, .columns = p->columns},
        .upcoming = p->weights,
        .outputs = outputs,
        .addends = p->adds ? (const float *const *)outputs : NULL,
        .output_type = {LT_F32, NULL},
        .addend_type = LT_F32,
    };
    LT_THIS_ISA(lt_gemm_kernels).multiply(&gemm);
}

static void multiply(const lt_cell_product *p) {
    if (p->rows > 1) {
        multiply_rows(p);
        return;
    }
    int64_t width = (int64_t)ROW_SUMS * VEC_LANES, count = lt_ceil_div(p->columns, width);
    for (int64_t i = 0; i < count; i++)
        multiply_columns(p, (p->backwards ? count - 1 - i : i) * width);
}

const lt_cell_kernels LT_THIS_ISA(lt_cell_kernels) = {combine, activate, multiply};
