/* Prefix sums along one axis, in two passes: the first sums each chunk, and the second starts each chunk from the sums
 * of those before it. It needs the setting NUMBER. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/reduce/arguments.h"

using wide = either<is_real<NUMBER>, double, u64>;

/* A team lies all inside the box or all outside it, so a warp that shuffles is always whole. */
struct team {
    int member, size;
    i64 line, chunk, first, end;
    char *in, *out;
};

INLINE bool find_team(const lt_cuda_scan_arguments &a, team &t) {
    t.size = 1 << a.team_bits;
    t.member = threadIdx.x & (t.size - 1);
    t.chunk = thread_number() >> a.team_bits;
    t.line = divide(t.chunk, a.line_count);
    t.first = t.chunk * a.chunk_length;
    t.end = lesser(t.first + a.chunk_length, a.length);
    t.in = a.input.data;
    t.out = a.output.data;
    walk(a.lines, t.line, [&](int axis, i64 index) {
        t.in += axis == a.axis ? 0 : offset(a.input, axis, index);
        t.out += axis == a.axis ? 0 : offset(a.output, axis, index);
    });
    return t.chunk < a.chunks;
}

/* Every member gets the same bits. */
INLINE wide team_sum(const team &t, wide x) {
    for (int distance = t.size / 2; distance > 0; distance /= 2)
        x += __shfl_xor_sync(WHOLE_WARP, x, distance);
    return x;
}

INLINE wide term_at(const lt_cuda_scan_arguments &a, const team &t, i64 index) {
    return index < t.end ? (wide)load<NUMBER>(t.in + offset(a.input, a.axis, index), a.input.dtype) : 0;
}

INLINE wide sum_of_chunks(const lt_cuda_scan_arguments &a, const team &t, i64 count) {
    wide sum = 0;
    for (i64 chunk = a.starts + t.member; chunk <= count; chunk += t.size)
        sum += ((const wide *)a.totals)[chunk * a.lines.count + t.line];
    return team_sum(t, sum);
}

/* Calls use(index, term, the sum up to and including it) for each of the chunk's terms, and returns the last sum. */
template <class Use> INLINE wide scan_chunk(const lt_cuda_scan_arguments &a, const team &t, Use use) {
    wide before = sum_of_chunks(a, t, t.chunk);
    for (i64 start = t.first; start < t.end; start += t.size) {
        const wide term = term_at(a, t, start + t.member);
        wide sum = term;
        for (int distance = 1; distance < t.size; distance *= 2) {
            const wide earlier = __shfl_up_sync(WHOLE_WARP, sum, distance);
            sum += t.member >= distance ? earlier : 0;
        }
        sum += before;
        if (start + t.member < t.end)
            use(start + t.member, term, sum);
        before = t.size > 1 ? __shfl_sync(WHOLE_WARP, sum, WARP - 1) : sum;
    }
    return before;
}

template <class T> INLINE void write_at(const lt_cuda_scan_arguments &a, const team &t, i64 index, T value) {
    if (index >= a.first && index < a.end)
        *(T *)(t.out + offset(a.output, a.axis, index - a.first)) = value;
}

KERNEL(sum_chunks, lt_cuda_scan_arguments) {
    team t;
    if (!find_team(a, t))
        return;
    wide sum = 0;
    for (i64 index = t.first + t.member; index < t.end; index += t.size)
        sum += term_at(a, t, index);
    sum = team_sum(t, sum);
    if (t.member == 0)
        ((wide *)a.totals)[(t.chunk + 1) * a.lines.count + t.line] = sum;
    if (t.member == 0 && t.chunk == 0 && !a.starts)
        ((wide *)a.totals)[t.line] = ((const wide *)a.carry)[t.line];
}

KERNEL(cumulative_sum, lt_cuda_scan_arguments) {
    team t;
    if (!find_team(a, t))
        return;
    const wide last = scan_chunk(a, t, [&](i64 index, wide, wide sum) { write_at(a, t, index, (NUMBER)sum); });
    if (a.carry && t.member == 0 && t.chunk == a.chunks - 1)
        ((wide *)a.carry)[t.line] = last;
}

/* A true element knows its place from the count up to it. The places beyond the count of all get -1. */
KERNEL(true_positions, lt_cuda_scan_arguments) {
    team t;
    if (!find_team(a, t))
        return;
    const i64 count = (i64)sum_of_chunks(a, t, a.chunks);
    scan_chunk(a, t, [&](i64 index, wide is_true, wide sum) {
        if (is_true)
            write_at(a, t, (i64)sum - 1, index);
        if (index >= count)
            write_at(a, t, index, (i64)-1);
    });
}
