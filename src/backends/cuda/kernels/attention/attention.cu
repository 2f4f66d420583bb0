/* Attention with a running softmax, without tensor cores. The setting WIDE is the number of tiles in a strip. */
#include "backends/cuda/kernels/attention/scores.cuh"

/* The carry of one element. */
struct carried {
    float weighted, largest, sum, unmasked;
};

/* The state of the thread's rows. Until the last key, `sum` and `unmasked` cover only the thread's own columns. */
struct progress {
    square<float> weighted[WIDE];
    float largest[QUAD], sum[QUAD], unmasked[QUAD];
};

/* Calls use(i, weighted sum, row, column) for the thread's elements of the region, with the last two from its corner.
 */
template <class Use> INLINE void for_elements(const arguments &a, const tile &t, i64 first, progress &p, Use use) {
#pragma unroll
    for (int part = 0; part < WIDE; part++) {
        EACH_SCORE {
            const i64 row = t.rows.lo + own_row() + i, column = first + part * TILE + own_column() + j;
            if (row < a.rows.hi && column < a.columns.hi)
                use(i, p.weighted[part].rows[i].at[j], row - a.rows.lo, column - a.columns.lo);
        }
    }
}

INLINE void resume(const arguments &a, const tile &t, i64 first, progress &p) {
    const matrix carry(a, a.carry, t.head);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        if (t.rows.lo + own_row() + i >= a.rows.hi)
            continue;
        const carried *row = (const carried *)carry.at(t.rows.lo + own_row() + i - a.rows.lo, first - a.columns.lo);
        p.largest[i] = row->largest;
        p.sum[i] = own_column() == 0 ? row->sum : 0;
        p.unmasked[i] = row->unmasked;
    }
    for_elements(a, t, first, p, [&](int, float &weighted, i64 row, i64 column) {
        weighted = ((const carried *)carry.at(row, column))->weighted;
    });
}

INLINE void take_keys(const arguments &a, shared_panels &shared, const tile &t, range strip, progress &p) {
    square<float> weights = scores_of(a, shared, t).values;
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        const float decay = advance_softmax(weights.rows[i], p.largest[i], p.sum[i]);
#pragma unroll
        for (int n = 0; n < WIDE * QUAD; n++)
            p.weighted[n / QUAD].rows[i].at[n % QUAD] *= decay;
    }
    const erasures erased = erasures_of(a, t);
    EACH_SCORE {
        weights.rows[i].at[j] = erased.applied(weights.rows[i].at[j], i, j);
        p.unmasked[i] = t.has(i, j) && !(erased.masked >> (i * QUAD + j) & 1) ? 1 : p.unmasked[i];
    }
    add_weighted(shared, t, weights, matrix(a, a.inputs[LT_VALUES], t.head), strip, p.weighted);
}

/* A row whose weights all end up as 0 is 0 times the values, even if its scores held NaN. */
INLINE float result_of(const arguments &a, const progress &p, int i, float weighted) {
    if (is_void(a, p.sum[i]) || (a.masks_weights && p.unmasked[i] == 0))
        return p.sum[i] != p.sum[i] ? 0 : weighted * 0;
    return weighted * (1 / p.sum[i] * a.weight_scale);
}

KERNEL(attend, lt_cuda_attention_arguments) {
    __shared__ shared_panels shared;
    tile t = {blockIdx.x, a.rows, a.keys, false};
    const i64 first = a.columns.lo + divide(t.head, a.strips) * (WIDE * TILE);
    t.rows.lo += divide(t.head, a.row_tiles) * TILE;
    progress p = {};
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        p.largest[i] = -infinity();
    if (!a.starts)
        resume(a, t, first, p);
    const range strip = {first, lesser(a.columns.hi, a.width)};
    for (; t.columns.lo < t.columns.hi; t.columns.lo += TILE)
        if (!t.is_hidden(a.reach) || !adds_only_zeros(t, matrix(a, a.inputs[LT_VALUES], t.head), strip, true))
            take_keys(a, shared, t, strip, p);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        p.sum[i] = row_sum(p.sum[i]);
        p.unmasked[i] = row_sum(p.unmasked[i]) != 0;
    }
    const matrix out(a, a.ends ? a.output : a.carry, t.head);
    for_elements(a, t, first, p, [&](int i, float &weighted, i64 row, i64 column) {
        const i64 statistic = a.columns.lo + column - a.width;
        const float result = statistic < 0                   ? result_of(a, p, i, weighted)
                             : statistic == LT_LARGEST_SCORE ? p.largest[i]
                                                             : p.sum[i];
        if (a.ends)
            store(out.at(row, column), a.output.dtype, result, a.reporter);
        else
            *(carried *)out.at(row, column) = {weighted, p.largest[i], p.sum[i], p.unmasked[i]};
    });
}
