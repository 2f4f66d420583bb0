/* A stable merge sort of many lines at once. In each pass a thread finds the place of one entry, by counting the
 * entries that come before it. It needs the setting NUMBER. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/index/arguments.h"

constexpr u64 MIDDLE = 1ULL << 63;

/* An unsigned number that sorts as the value does. The two zeros are equal, and NaN is the largest. */
template <class T> INLINE u64 key_of(T x) {
    if constexpr (is_real<T>) {
        const u64 size = same<T, float> ? __float_as_uint((float)x) & 0x7fffffffU : __double_as_longlong(x) & ~MIDDLE;
        return x != x ? ~0ULL : x < 0 ? MIDDLE - size : MIDDLE + size;
    } else {
        return same<T, i64> ? MIDDLE + (u64)x : (u64)x;
    }
}

INLINE lt_cuda_ranked entry_at(const lt_cuda_sort_arguments &a, const char *line, i64 index) {
    const NUMBER x = load<NUMBER>(line + offset(a.values, a.axis, index), a.values.dtype);
    if (same<NUMBER, i64> && a.targets > 0)
        return {(u64)checked_index((i64)x, a.targets, a.reporter), index};
    return {a.descending ? ~key_of(x) : key_of(x), index};
}

INLINE bool precedes(const lt_cuda_ranked &x, const lt_cuda_ranked &y) {
    return x.key < y.key || (x.key == y.key && x.index < y.index);
}

KERNEL(sort_runs, lt_cuda_sort_arguments) {
    i64 line = thread_number();
    const i64 index = divide(line, a.length), first = index - index % LT_CUDA_FIRST_RUN;
    if (line >= a.lines.count)
        return;
    const char *values = address(a.values, a.lines, line);
    const lt_cuda_ranked own = entry_at(a, values, index);
    i64 place = first;
#pragma unroll 1
    for (i64 other = first; other < lesser(first + LT_CUDA_FIRST_RUN, a.length.value); other++)
        place += precedes(entry_at(a, values, other), own);
    a.to[line * a.length.value + place] = own;
}

KERNEL(merge_runs, lt_cuda_sort_arguments) {
    i64 line = thread_number();
    const i64 index = divide(line, a.length), first = index & -(a.run * LT_CUDA_MERGED_RUNS);
    if (line >= a.lines.count)
        return;
    const lt_cuda_ranked *entries = a.from + line * a.length.value, own = entries[index];
    i64 place = first;
    for (int run = 0; run < LT_CUDA_MERGED_RUNS; run++) {
        const i64 start = first + run * a.run;
        i64 lo = start, hi = lesser(start + a.run, a.length.value);
        if (index >= lo && index < hi)
            lo = hi = index;
        while (lo < hi) {
            const i64 middle = (lo + hi) / 2;
            if (precedes(entries[middle], own))
                lo = middle + 1;
            else
                hi = middle;
        }
        place += lo - start;
    }
    a.to[line * a.length.value + place] = own;
}
