/* Reductions over any axes, in an order that depends only on the region. Its settings are METHOD, which is one of the
 * accumulators; NUMBER; and STORED and RESULT, the types of the input and of an output that is no index. */
#include "backends/cuda/kernels/reduce/accumulators.cuh"

static_assert(sizeof(METHOD) <= LT_CUDA_ACCUMULATOR_BYTES, "the carry has room for an accumulator");

constexpr int BATCH = 4;       /* The loads that a thread has under way at once. */
constexpr int QUICK_RUN = 256; /* The most terms for one quick accumulator. */

/* A thread's part in its block's work. */
struct role {
    int turn, place; /* Its number among the threads of its position, and that position's within the block. */
    int outputs;     /* The position's lanes, or 0 if it lies beyond the box. */
    i64 slab;
    char *at[LT_CUDA_REDUCE_VIEWS];
};

INLINE role role_of(const rules &a, bool has_slabs) {
    const int place_bits = __popc(THREADS - 1) - a.term_bits, inner = threadIdx.x & ((1 << a.inner_bits) - 1);
    role r;
    r.place = threadIdx.x >> a.inner_bits & ((1 << place_bits) - 1);
    r.turn = threadIdx.x >> (a.inner_bits + place_bits) << a.inner_bits | inner;
    i64 group = blockIdx.x;
    r.slab = has_slabs ? divide(group, a.slabs) : 0;
    const i64 position = (group << place_bits) + r.place;
#pragma unroll
    for (int i = 0; i < LT_CUDA_REDUCE_VIEWS; i++)
        r.at[i] = a.views[i].data;
    r.outputs = position >= a.outputs.count ? 0 : walk(a.outputs, position, [&](int axis, i64 index) {
#pragma unroll
        for (int i = 0; i < LT_CUDA_REDUCE_VIEWS; i++)
            r.at[i] += offset(a.views[i], axis, index);
    });
    return r;
}

INLINE char *lane_at(const rules &a, const role &r, int view, int lane) {
    return r.at[view] + lane * a.views[view].stride[a.outputs.rank - 1];
}

/* Adds the thread's positions of the terms, from `first` to before `end`, each lane to its own accumulator. */
template <class Accumulator> INLINE void gather(const rules &a, const role &r, i64 first, i64 end, Accumulator *into) {
    const bool along_terms = a.terms.lanes > 1;
    const i64 step =
        along_terms ? a.term_offsets.stride[a.terms.rank - 1] : a.views[LT_CUDA_FIRST_TERMS].stride[a.outputs.rank - 1];
    for (; first < end; first += BATCH << a.term_bits) {
        quad<STORED> terms[BATCH];
        int counts[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const i64 position = first + (i << a.term_bits);
            char *at = r.at[LT_CUDA_FIRST_TERMS];
            const int count =
                walk(a.terms, position, [&](int axis, i64 index) { at += offset(a.term_offsets, axis, index); });
            counts[i] = position >= end ? 0 : along_terms ? count : r.outputs;
            terms[i] = load_lanes<STORED, QUAD>(at, step, counts[i]);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const i64 index = a.first_index + (first + (i << a.term_bits)) * a.terms.lanes;
#pragma unroll
            for (int lane = 0; lane < QUAD; lane++)
                if (lane < counts[i])
                    into[lane].add(a, cast<NUMBER>(terms[i].at[lane]), index + (along_terms ? lane : 0));
        }
    }
}

/* A run whose quick sums are not finite is taken again in double precision, where they may be. */
template <class Accumulator> INLINE void gather_slab(const rules &a, const role &r, Accumulator *into) {
    using Quick = typename Accumulator::Quick;
    const i64 start = r.slab * a.slab_terms, end = lesser(start + a.slab_terms, a.terms.count);
    if constexpr (same<NUMBER, float> && !same<Quick, void>) {
        for (i64 first = start + r.turn; first < end; first += QUICK_RUN << a.term_bits) {
            const i64 stop = lesser(first + (QUICK_RUN << a.term_bits), end);
            Quick quick[QUAD] = {};
            Accumulator run[QUAD];
            gather(a, r, first, stop, quick);
            bool finite = true;
#pragma unroll
            for (int lane = 0; lane < QUAD; lane++)
                finite &= quick[lane].finish(run[lane]);
            if (!finite)
                gather(a, r, first, stop, into);
#pragma unroll
            for (int lane = 0; lane < QUAD; lane++)
                if (finite)
                    into[lane].merge(a, run[lane]);
        }
    } else {
        gather(a, r, start + r.turn, end, into);
    }
}

/* Merges the threads of each position in a tree, into the one whose turn is 0. All the block's threads must call it. */
INLINE void merge_turns(const rules &a, const role &r, METHOD *own) {
    __shared__ METHOD given[QUAD][THREADS];
    const int places = THREADS >> a.term_bits;
    for (int half = 1 << a.term_bits >> 1; half > 0; half /= 2) {
#pragma unroll
        for (int lane = 0; lane < QUAD; lane++)
            if (lane < r.outputs && r.turn >= half && r.turn < 2 * half)
                given[lane][r.turn * places + r.place] = own[lane];
        __syncthreads();
#pragma unroll
        for (int lane = 0; lane < QUAD; lane++)
            if (lane < r.outputs && r.turn < half)
                own[lane].merge(a, given[lane][(r.turn + half) * places + r.place]);
    }
}

template <class Accumulator> INLINE void write_result(const rules &a, const Accumulator &whole, char *out) {
    if constexpr (same<Accumulator, extreme>) {
        if (a.finds_index) {
            *(i64 *)out = whole.index;
            return;
        }
    }
    if (whole.count == 0)
        fill_word(out, a.identity, sizeof(RESULT));
    else
        *(RESULT *)out = cast<RESULT>(whole.result(a));
}

INLINE void finish(const rules &a, const role &r, int lane, const METHOD &own) {
    METHOD *carry = (METHOD *)lane_at(a, r, LT_CUDA_CARRIED, lane), whole = {};
    if (!a.starts)
        whole = *carry;
    whole.merge(a, own);
    if (a.ends)
        write_result(a, whole, lane_at(a, r, LT_CUDA_RESULTS, lane));
    else
        *carry = whole;
}

KERNEL(reduce, lt_cuda_reduce_arguments) {
    const role r = role_of(a, true);
    METHOD own[QUAD] = {};
    if (r.outputs > 0)
        gather_slab(a, r, own);
#pragma unroll
    for (int lane = 1; lane < QUAD; lane++)
        if (a.terms.lanes > 1)
            own[0].merge(a, own[lane]);
    merge_turns(a, r, own);
#pragma unroll
    for (int lane = 0; lane < QUAD; lane++) {
        if (r.turn > 0 || lane >= r.outputs)
            continue;
        if (a.slabs.value > 1)
            *(METHOD *)(lane_at(a, r, LT_CUDA_PARTIALS, lane) + r.slab * a.slab_bytes) = own[lane];
        else
            finish(a, r, lane, own[lane]);
    }
}

/* Here the terms are the slabs' partial results, and the outputs have no lanes. */
KERNEL(merge_slabs, lt_cuda_reduce_arguments) {
    const role r = role_of(a, false);
    METHOD own[QUAD] = {};
    for (i64 slab = r.turn; slab < a.slabs.value && r.outputs > 0; slab += 1 << a.term_bits)
        own[0].merge(a, *(const METHOD *)(r.at[LT_CUDA_PARTIALS] + slab * a.slab_bytes));
    merge_turns(a, r, own);
    if (r.turn == 0 && r.outputs > 0)
        finish(a, r, 0, own[0]);
}
