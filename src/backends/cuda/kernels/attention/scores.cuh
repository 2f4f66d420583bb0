/* One tile of attention's scores, which a block computes in registers and never stores. A tile's rows are the tokens
 * that the block computes results for, and its columns are the tokens that it sums over. */
#include "backends/cuda/kernels/attention/arguments.h"
#include "backends/cuda/kernels/common/random.cuh"
#include "backends/cuda/kernels/product/tile.cuh"

using arguments = lt_cuda_attention_arguments;
using range = lt_cuda_range;

#define EACH_SCORE _Pragma("unroll") for (int i = 0; i < QUAD; i++) _Pragma("unroll") for (int j = 0; j < QUAD; j++)

struct shared_panels {
    panel<float> left, right;
    panel<float, TILE> weights;
};

/* One head's matrix within a tensor. */
struct matrix {
    const arguments &a;
    const lt_cuda_view &view;
    char *base;

    INLINE matrix(const arguments &all, const lt_cuda_view &of, i64 head)
        : a(all), view(of), base(address(of, all.heads, head)) {}

    INLINE i64 step() const {
        return view.stride[a.heads.rank - 1];
    }

    INLINE char *at(i64 token, i64 column) const {
        return base + offset(view, a.token_axis, token) + column * step();
    }

    INLINE float element(i64 token, i64 column) const {
        return load<float>(at(token, column), view.dtype);
    }

    /* What lies beyond the two ends is 0. */
    INLINE quad<float> quad_at(i64 token, i64 end_token, i64 column, i64 end_column) const {
        return load_quad<float>(at(token, column), step(), token < end_token ? lanes_before(column, end_column) : 0,
                                view.dtype);
    }
};

struct tile {
    i64 head;
    range rows, columns; /* Each starts where the tile does, and may end beyond it. */
    bool rows_are_keys;

    INLINE bool has(int i, int j) const {
        return rows.lo + own_row() + i < rows.hi && columns.lo + own_column() + j < columns.hi;
    }

    /* Whether all its keys lie further than `reach` after all its queries. */
    INLINE bool is_hidden(i64 reach) const {
        return rows_are_keys ? rows.lo - columns.lo - (TILE - 1) > reach : columns.lo - rows.lo - (TILE - 1) > reach;
    }
    INLINE i64 query(int i, int j) const {
        return rows_are_keys ? columns.lo + own_column() + j : rows.lo + own_row() + i;
    }

    INLINE i64 key(int i, int j) const {
        return rows_are_keys ? rows.lo + own_row() + i : columns.lo + own_column() + j;
    }
};

/* The products of the features of an input that has a row for each query, and one that has a row for each key. */
INLINE square<float> dot_products(const arguments &a, shared_panels &shared, const tile &t, int of_queries, int of_keys,
                                  i64 features) {
    const matrix rows(a, a.inputs[t.rows_are_keys ? of_keys : of_queries], t.head);
    const matrix columns(a, a.inputs[t.rows_are_keys ? of_queries : of_keys], t.head);
    square<float> sums = {};
    for (i64 first = 0; first < features; first += STEP) {
        const i64 line = shared.left.line(), feature = first + shared.left.term_quad() * QUAD;
        shared.left.put_along(rows.quad_at(t.rows.lo + line, t.rows.hi, feature, features));
        shared.right.put_along(columns.quad_at(t.columns.lo + line, t.columns.hi, feature, features));
        multiply_panels(shared.left, 0, shared.right, sums);
    }
    return sums;
}

/* Returns a bit for each of the thread's scores, which is the edit's bool operand, or whether dropout keeps it. */
INLINE u32 truths_of(const arguments &a, const tile &t, const lt_cuda_edit &edit) {
    const matrix operand(a, a.inputs[edit.input], t.head), positions(a, a.positions, t.head);
    const u64 stream = edit.action == LT_EDIT_DROP ? random_stream(*(const i64 *)operand.base, a.stream) : 0;
    u32 truths = 0;
#pragma unroll 1
    for (int n = 0; n < QUAD * QUAD; n++) {
        const i64 query = t.query(n / QUAD, n % QUAD), key = t.key(n / QUAD, n % QUAD);
        bool truth = key - query > edit.offset;
        if (edit.action == LT_EDIT_DROP)
            truth = edit.value <= uniform(stream, a.first_position + (i64)positions.at(query, key));
        else if (edit.input)
            truth = t.has(n / QUAD, n % QUAD) && *operand.at(query, key) != 0;
        truths |= (u32)truth << n;
    }
    return truths;
}

/* What a run of edits has done to the thread's scores, a bit for each. A mask replaces a number, but dropout multiplies
 * it by 0, which leaves NaN as it is. */
struct erasures {
    u32 masked, dropped;

    INLINE float applied(float x, int i, int j) const {
        return masked >> (i * QUAD + j) & 1 ? 0 : dropped >> (i * QUAD + j) & 1 ? x * 0 : x;
    }
};

INLINE erasures erasures_of(const arguments &a, const tile &t) {
    erasures found = {};
    for (int number = a.score_edits; number < a.edit_count; number++) {
        const lt_cuda_edit &edit = a.edits[number];
        const u32 truths = truths_of(a, t, edit);
        found.dropped |= edit.action == LT_EDIT_DROP ? ~truths : 0;
        found.masked |= edit.action == LT_EDIT_HIDE ? truths : edit.action == LT_EDIT_KEEP ? ~truths : 0;
    }
    return found;
}

struct scores {
    square<float> values; /* After their edits. Those beyond the tile's tokens are minus infinity. */
    square<float> slopes; /* The derivative of a score before its edits, by its product. */
    erasures earlier, later;
};

INLINE void edit_scores(const arguments &a, const tile &t, int number, scores &s) {
    const lt_cuda_edit &edit = a.edits[number];
    if (edit.action == LT_EDIT_ADD) {
        const matrix addends(a, a.inputs[edit.input], t.head);
        EACH_SCORE {
            s.values.rows[i].at[j] += t.has(i, j) ? addends.element(t.query(i, j), t.key(i, j)) : 0;
        }
        return;
    }
    const u32 truths = truths_of(a, t, edit);
    const u32 masked = edit.action == LT_EDIT_HIDE ? truths : edit.action == LT_EDIT_KEEP ? ~truths : 0;
    s.earlier.masked |= number < a.earlier_edits ? masked : 0;
    s.later.masked |= number < a.earlier_edits ? 0 : masked;
    EACH_SCORE {
        float &x = s.values.rows[i].at[j];
        if (edit.action == LT_EDIT_ADD_EITHER)
            x += truths >> (i * QUAD + j) & 1 ? edit.value : edit.fill;
        x = masked >> (i * QUAD + j) & 1 ? edit.fill : x;
    }
}

INLINE scores scores_of(const arguments &a, shared_panels &shared, const tile &t) {
    scores s = {dot_products(a, shared, t, LT_QUERIES, LT_KEYS, a.depth)};
    EACH_SCORE {
        float &x = s.values.rows[i].at[j];
        x *= a.scale;
        s.slopes.rows[i].at[j] = a.scale;
        if (a.cap != 0) {
            x = tanhf(x);
            s.slopes.rows[i].at[j] *= a.cap * (1 - x * x);
            x *= a.cap;
        }
    }
    for (int number = 0; number < a.score_edits; number++)
        edit_scores(a, t, number, s);
    EACH_SCORE {
        s.values.rows[i].at[j] = t.has(i, j) ? s.values.rows[i].at[j] : -infinity();
    }
    return s;
}

/* ---- The softmax ---- */

/* Combines a number from each of a row's threads, and gives them all the result. The whole warp must call it. */
template <class Combine> INLINE float across_row(float x, Combine combine) {
#pragma unroll
    for (int distance = TILE_QUADS / 2; distance > 0; distance /= 2)
        x = combine(x, __shfl_xor_sync(WHOLE_WARP, x, distance));
    return x;
}

INLINE float row_sum(float x) {
    return across_row(x, [](float own, float other) { return own + other; });
}

INLINE float power_of(float score, float largest) {
    return expf(score - (largest == -infinity() ? 0 : largest));
}

/* Turns a row's next scores into powers, and returns the factor that rescales what was summed before them. `sum` covers
 * only the thread's own columns. */
INLINE float advance_softmax(quad<float> &row, float &largest, float &sum) {
    const float before = largest, own = fmaxf(fmaxf(row.at[0], row.at[1]), fmaxf(row.at[2], row.at[3]));
    largest = fmaxf(before, across_row(own, [](float x, float y) { return fmaxf(x, y); }));
    const float decay = power_of(before, largest);
    sum *= decay;
#pragma unroll
    for (int j = 0; j < QUAD; j++)
        sum += row.at[j] = power_of(row.at[j], largest);
    return decay;
}

INLINE bool is_void(const arguments &a, float sum) {
    return a.void_rows != LT_VOID_NONE && (sum == 0 || (a.void_rows == LT_VOID_IF_NAN && sum != sum));
}

/* Adds to each row's sums its weights times the tile's columns' rows of `operand`, over a strip of that one's columns.
 */
INLINE void add_weighted(shared_panels &shared, const tile &t, const square<float> &weights, const matrix &operand,
                         range strip, square<float> *sums) {
    EACH_SCORE {
        shared.weights.terms[own_column() + j][own_row() / QUAD].at[i] = t.has(i, j) ? weights.rows[i].at[j] : 0;
    }
    for (int first = 0; first < TILE && t.columns.lo + first < t.columns.hi; first += STEP) {
#pragma unroll
        for (int part = 0; part < WIDE; part++) {
            if (strip.lo + part * TILE >= strip.hi)
                continue;
            shared.right.put_across(operand.quad_at(t.columns.lo + first + shared.right.term(), t.columns.hi,
                                                    strip.lo + part * TILE + own_column(), strip.hi));
            multiply_panels(shared.weights, first, shared.right, sums[part]);
        }
    }
}

/* Whether add_weighted would add nothing for weights of 0, which do not hide NaN or infinity. A thread may rule that
 * out with `may`. The whole block must call it, and gets one answer. */
INLINE bool adds_only_zeros(const tile &t, const matrix &operand, range strip, bool may) {
    for (i64 token = t.columns.lo + panel<float>::term(); token < t.columns.lo + TILE; token += STEP) {
#pragma unroll
        for (int part = 0; part < WIDE; part++) {
            const quad<float> x = operand.quad_at(token, t.columns.hi, strip.lo + part * TILE + own_column(), strip.hi);
            may &= is_finite(x.at[0]) && is_finite(x.at[1]) && is_finite(x.at[2]) && is_finite(x.at[3]);
        }
    }
    return __syncthreads_and(may);
}
