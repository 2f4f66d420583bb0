/* The gradient of attention. A block computes one part's rows and sums over the other tokens itself, so it needs no
 * atomics, and computes its own scores again. The setting WIDE is the number of tiles in a strip. */
#include "backends/cuda/kernels/attention/scores.cuh"

/* The gradients of the softmax's weights. */
INLINE square<float> weight_gradients(const arguments &a, shared_panels &shared, const tile &t,
                                      const erasures &erased) {
    square<float> gradients = dot_products(a, shared, t, a.given, LT_VALUES, a.width);
    EACH_SCORE {
        gradients.rows[i].at[j] = t.has(i, j) ? erased.applied(gradients.rows[i].at[j], i, j) * a.weight_scale : 0;
    }
    return gradients;
}

/* Computes the two inputs that only long attention is given, for all the queries that the region depends on. */
KERNEL(find_statistics, lt_cuda_attention_arguments) {
    __shared__ shared_panels shared;
    tile t = {blockIdx.x, a.queries, a.keys, false};
    t.rows.lo += divide(t.head, a.row_tiles) * TILE;
    float largest[QUAD] = {-infinity(), -infinity(), -infinity(), -infinity()}, sum[QUAD] = {}, mean[QUAD] = {};
    for (; t.columns.lo < t.columns.hi; t.columns.lo += TILE) {
        square<float> powers = scores_of(a, shared, t).values;
        const square<float> gradients = weight_gradients(a, shared, t, erasures_of(a, t));
        EACH_SCORE {
            if (j == 0)
                mean[i] *= advance_softmax(powers.rows[i], largest[i], sum[i]);
            mean[i] = fmaf(powers.rows[i].at[j], gradients.rows[i].at[j], mean[i]);
        }
    }
    const matrix statistics(a, a.inputs[a.given + LT_SAVED_STATISTICS], t.head);
    const matrix products(a, a.inputs[a.given + LT_RESULT_PRODUCTS], t.head);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        const float powers = row_sum(sum[i]), weighted = row_sum(mean[i]);
        const i64 query = t.rows.lo + own_row() + i;
        if (own_column() == 0 && query < t.rows.hi) {
            *(float *)statistics.at(query, LT_LARGEST_SCORE) = largest[i];
            *(float *)statistics.at(query, LT_SUM_OF_POWERS) = powers;
            *(float *)products.at(query, 0) = weighted / powers;
        }
    }
}

struct query_facts {
    float largest, factor, mean;
    bool is_void;
};

/* Of the thread's rows, or of its columns if those are the queries. */
INLINE void read_facts(const arguments &a, const tile &t, query_facts *facts) {
    const matrix statistics(a, a.inputs[a.given + LT_SAVED_STATISTICS], t.head);
    const matrix products(a, a.inputs[a.given + LT_RESULT_PRODUCTS], t.head);
#pragma unroll
    for (int n = 0; n < QUAD; n++) {
        const i64 query = lesser(t.query(n, n), (t.rows_are_keys ? t.columns.hi : t.rows.hi) - 1);
        const float sum = statistics.element(query, LT_SUM_OF_POWERS);
        facts[n] = {statistics.element(query, LT_LARGEST_SCORE), 1 / sum, products.element(query, 0), is_void(a, sum)};
    }
}

/* Returns the factors of the rows that a part sums: the edited weights for the values, and otherwise the gradients of
 * the products. The part of the scores sums nothing, and gets its own elements. */
INLINE square<float> factors_of(const arguments &a, shared_panels &shared, const tile &t, int part) {
    const scores s = scores_of(a, shared, t);
    const erasures erased = erasures_of(a, t);
    square<float> factors = {};
    if (part != LT_OF_VALUES)
        factors = weight_gradients(a, shared, t, erased);
    query_facts facts[QUAD];
    read_facts(a, t, facts);
    EACH_SCORE {
        const query_facts of_row = facts[i], of_column = facts[j], own = t.rows_are_keys ? of_column : of_row;
        const float weight = own.is_void ? 0 : power_of(s.values.rows[i].at[j], own.largest) * own.factor;
        float &x = factors.rows[i].at[j];
        x = s.later.applied(own.is_void ? 0 : weight * (x - own.mean), i, j);
        if (part == LT_OF_VALUES)
            x = erased.applied(weight, i, j) * a.weight_scale;
        else if (part != LT_OF_SCORES)
            x = s.earlier.applied(x, i, j) * s.slopes.rows[i].at[j];
    }
    return factors;
}

/* A hidden weight is 0 unless its query's softmax is NaN. A hidden score gets no gradient in any case. */
INLINE bool has_zero_factors(const arguments &a, const tile &t, int part) {
    if (part != LT_OF_VALUES)
        return true;
    query_facts facts[QUAD];
    read_facts(a, t, facts);
    bool ordinary = true;
#pragma unroll
    for (int n = 0; n < QUAD; n++)
        ordinary &= facts[n].is_void || (is_finite(facts[n].largest) && is_finite(facts[n].factor));
    return ordinary;
}

/* The rows beyond a part's own tokens get zeros. */
INLINE void write_strip(const arguments &a, const tile &t, i64 first, range strip, const square<float> *sums) {
    const matrix out(a, a.output, t.head);
#pragma unroll
    for (int part = 0; part < WIDE; part++) {
        EACH_SCORE {
            const i64 row = t.rows.lo + own_row() + i, column = strip.lo + part * TILE + own_column() + j;
            if (row >= a.rows.hi || column >= strip.hi)
                continue;
            float *at = (float *)out.at(row - a.rows.lo, first + column - a.columns.lo);
            *at = (a.starts ? 0 : *at) + (row < t.rows.hi ? sums[part].rows[i].at[j] : 0);
        }
    }
}

KERNEL(pass_back, lt_cuda_attention_arguments) {
    __shared__ shared_panels shared;
    i64 head = blockIdx.x, number = divide(head, a.strips);
    const i64 first_row = a.rows.lo + divide(head, a.row_tiles) * TILE;
    int part = 0;
    while (number >= a.parts[part].strip_end)
        part++;
    const bool of_keys = part == LT_OF_KEYS || part == LT_OF_VALUES;
    const i64 width = part == LT_OF_SCORES ? TILE : WIDE * TILE;
    range strip = a.parts[part].columns;
    strip.lo += (number - (part > 0 ? a.parts[part - 1].strip_end : 0)) * width;
    strip.hi = lesser(strip.hi, strip.lo + width);

    const range rows = {first_row, lesser(a.rows.hi, of_keys ? a.key_count : a.query_count)};
    tile t = {head, rows, part == LT_OF_SCORES ? strip : of_keys ? a.queries : a.keys, of_keys};
    const matrix operand(a,
                         a.inputs[part == LT_OF_QUERIES ? LT_KEYS
                                  : part == LT_OF_KEYS  ? LT_QUERIES
                                                        : a.given],
                         head);
    square<float> sums[WIDE] = {};
    for (; t.columns.lo < t.columns.hi && rows.lo < rows.hi; t.columns.lo += TILE) {
        if (part != LT_OF_SCORES && t.is_hidden(a.reach) &&
            adds_only_zeros(t, operand, strip, has_zero_factors(a, t, part)))
            continue;
        const square<float> factors = factors_of(a, shared, t, part);
        if (part == LT_OF_SCORES)
            sums[0] = factors;
        else
            add_weighted(shared, t, factors, operand, strip, sums);
    }
    write_strip(a, t, a.parts[part].first, strip, sums);
}
