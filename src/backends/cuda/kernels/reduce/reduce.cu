/* Reduces the results of a formula over any axes, in an order that depends only on the region. Its settings are those
 * of formula/code.h; NUMBER; and QUICK, which is 1 if all the accumulators have their quick forms. */
#include "backends/cuda/kernels/common/functions.cuh"
#include "backends/cuda/kernels/reduce/accumulators.cuh"

constexpr int BATCH = INPUTS > 1 ? 2 : 4; /* The positions whose loads a thread has under way at once. */
constexpr int VIEWS = LT_CUDA_FIRST_TERMS + INPUTS;

/* The partial results of one output. */
struct partials {
#define MEMBER(number, type, value, accumulator)                                                                       \
    accumulator of##number;                                                                                            \
    static_assert(sizeof(accumulator) <= LT_CUDA_ACCUMULATOR_BYTES, "the carry has room for it");
    EACH_RESULT(MEMBER)

    INLINE void merge(const rules &a, const partials &other) {
#define MERGE(number, type, value, accumulator) of##number.merge(a, other.of##number);
        EACH_RESULT(MERGE)
    }
};

/* A thread's part in its block's work. */
struct role {
    int turn, place; /* Its number among the threads of its position, and that position's within the block. */
    int outputs;     /* The position's lanes, or 0 if it lies beyond the box. */
    i64 slab;
    char *at[VIEWS];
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
    for (int i = 0; i < VIEWS; i++)
        r.at[i] = a.views[i].data;
    r.outputs = position >= a.outputs.count ? 0 : walk(a.outputs, position, [&](int axis, i64 index) {
#pragma unroll
        for (int i = 0; i < VIEWS; i++)
            r.at[i] += offset(a.views[i], axis, index);
    });
    return r;
}

INLINE char *lane_at(const rules &a, const role &r, int view, int lane) {
    return r.at[view] + lane * a.views[view].stride[a.outputs.rank - 1];
}

INLINE i64 lane_step(const rules &a, int input) {
    return a.terms.lanes > 1 ? a.views[VIEWS + input].stride[a.terms.rank - 1]
                             : a.views[LT_CUDA_FIRST_TERMS + input].stride[a.outputs.rank - 1];
}

/* An input that is steady has the same value for all of an output's terms, and so is loaded once. */
#define LOAD_STEADY(number, type, steady)                                                                              \
    quad<type> input##number[steady ? 1 : BATCH];                                                                      \
    if (steady)                                                                                                        \
        input##number[0] = load_lanes<type, QUAD>(r.at[LT_CUDA_FIRST_TERMS + number], lane_step(a, number), most);
#define START(number, type, steady) const char *at##number = r.at[LT_CUDA_FIRST_TERMS + number];
#define ADVANCE(number, type, steady) at##number += steady ? 0 : offset(a.views[VIEWS + number], axis, index);
#define LOAD(number, type, steady)                                                                                     \
    if (!steady)                                                                                                       \
        input##number[steady ? 0 : i] = load_lanes<type, QUAD>(at##number, lane_step(a, number), counts[i]);
#define PICK(number, type, steady) const type x##number = input##number[steady ? 0 : i].at[lane];
#define TAKE(number, type, value, accumulator) into[lane].of##number.add(a, cast<NUMBER>(value), index);

/* Adds the thread's positions of the terms, from `first` to before `end`, each lane to its own accumulators. */
template <class Partials> INLINE void gather(const rules &a, const role &r, i64 first, i64 end, Partials *into) {
    const bool along_terms = a.terms.lanes > 1;
    const int most = along_terms ? QUAD : r.outputs;
    EACH_INPUT(LOAD_STEADY)
    for (; first < end; first += BATCH << a.term_bits) {
        int counts[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const i64 position = first + (i << a.term_bits);
            EACH_INPUT(START)
            const int count = walk(a.terms, position, [&](int axis, i64 index) { EACH_INPUT(ADVANCE) });
            counts[i] = position >= end ? 0 : along_terms ? count : r.outputs;
            EACH_INPUT(LOAD)
        }
#pragma unroll
        for (int n = 0; n < BATCH * QUAD; n++) {
            const int i = n / QUAD, lane = n % QUAD;
            if (lane < counts[i]) {
                const i64 index =
                    a.first_index + (first + (i << a.term_bits)) * a.terms.lanes + (along_terms ? lane : 0);
                EACH_INPUT(PICK)
                TERMS
                EACH_RESULT(TAKE)
            }
        }
    }
}

#if QUICK
constexpr int QUICK_RUN = 256; /* The most terms for one quick accumulator. */

struct quick_partials {
#define QUICK_MEMBER(number, type, value, accumulator) accumulator::Quick of##number;
    EACH_RESULT(QUICK_MEMBER)
};

/* A run whose quick sums are not finite is taken again in double precision, where they may be. */
INLINE void gather_slab(const rules &a, const role &r, i64 first, i64 end, partials *into) {
    for (; first < end; first += QUICK_RUN << a.term_bits) {
        const i64 stop = lesser(first + (QUICK_RUN << a.term_bits), end);
        quick_partials quick[QUAD] = {};
        partials run[QUAD];
        gather(a, r, first, stop, quick);
        bool finite = true;
#define WIDEN(number, type, value, accumulator) finite &= quick[lane].of##number.finish(run[lane].of##number);
#pragma unroll
        for (int lane = 0; lane < QUAD; lane++) {
            EACH_RESULT(WIDEN)
        }
        if (!finite) {
            gather(a, r, first, stop, into);
            continue;
        }
#pragma unroll
        for (int lane = 0; lane < QUAD; lane++)
            into[lane].merge(a, run[lane]);
    }
}
#else
INLINE void gather_slab(const rules &a, const role &r, i64 first, i64 end, partials *into) {
    gather(a, r, first, end, into);
}
#endif

/* Merges the threads of each position in a tree, into the one whose turn is 0. All the block's threads must call it. */
INLINE void merge_turns(const rules &a, const role &r, partials &own) {
    __shared__ partials given[THREADS];
    const int places = THREADS >> a.term_bits;
    for (int half = 1 << a.term_bits >> 1; half > 0; half /= 2) {
        if (r.turn >= half && r.turn < 2 * half)
            given[r.turn * places + r.place] = own;
        __syncthreads();
        if (r.turn < half)
            own.merge(a, given[(r.turn + half) * places + r.place]);
        if (half == 1)
            __syncthreads();
    }
}

template <class Result, class Accumulator>
INLINE void write_result(const rules &a, const lt_cuda_reduced &rule, const Accumulator &whole, char *out) {
    if constexpr (same<Accumulator, extreme>) {
        if (a.finds_index) {
            *(i64 *)out = whole.index;
            return;
        }
    }
    if (whole.count == 0)
        fill_word(out, rule.identity, sizeof(Result));
    else
        *(Result *)out = cast<Result>(whole.result(rule));
}

template <class Result, class Accumulator>
INLINE void finish_one(const rules &a, const role &r, int lane, const lt_cuda_reduced &rule, const Accumulator &own) {
    if (!rule.wanted)
        return;
    Accumulator *carry = (Accumulator *)(lane_at(a, r, LT_CUDA_CARRIED, lane) + rule.carry_offset), whole = {};
    if (!a.starts)
        whole = *carry;
    whole.merge(a, own);
    if (a.ends)
        write_result<Result>(a, rule, whole, lane_at(a, r, LT_CUDA_RESULTS, lane) + rule.result_offset);
    else
        *carry = whole;
}

INLINE void finish(const rules &a, const role &r, int lane, const partials &own) {
#define FINISH(number, type, value, accumulator) finish_one<type>(a, r, lane, a.results[number], own.of##number);
    EACH_RESULT(FINISH)
}

KERNEL(reduce, lt_cuda_reduce_arguments) {
    const role r = role_of(a, true);
    const i64 start = r.slab * a.slab_terms;
    partials own[QUAD] = {};
    if (r.outputs > 0)
        gather_slab(a, r, start + r.turn, lesser(start + a.slab_terms, a.terms.count), own);
#pragma unroll
    for (int lane = 1; lane < QUAD; lane++)
        if (a.terms.lanes > 1)
            own[0].merge(a, own[lane]);
            /* Each lane in turn moves to the front, so that the array stays in registers. */
#pragma unroll 1
    for (int lane = 0; lane < lesser<i64>(a.outputs.lanes, a.outputs.width); lane++) {
        merge_turns(a, r, own[0]);
        if (r.turn == 0 && lane < r.outputs && a.slabs.value > 1)
            *(partials *)(lane_at(a, r, LT_CUDA_PARTIALS, lane) + r.slab * a.slab_bytes) = own[0];
        else if (r.turn == 0 && lane < r.outputs)
            finish(a, r, lane, own[0]);
#pragma unroll
        for (int i = 1; i < QUAD; i++)
            own[i - 1] = own[i];
    }
}

/* Here the terms are the slabs' partial results, and the outputs have no lanes. */
KERNEL(merge_slabs, lt_cuda_reduce_arguments) {
    const role r = role_of(a, false);
    partials own = {};
    for (i64 slab = r.turn; slab < a.slabs.value && r.outputs > 0; slab += 1 << a.term_bits)
        own.merge(a, *(const partials *)(r.at[LT_CUDA_PARTIALS] + slab * a.slab_bytes));
    merge_turns(a, r, own);
    if (r.turn == 0 && r.outputs > 0)
        finish(a, r, 0, own);
}
