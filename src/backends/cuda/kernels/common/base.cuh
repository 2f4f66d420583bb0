/* Types, indices and addresses, for all the kernels. NVRTC has no standard headers, so none is used. */
#include "backends/cuda/kernels/common/arguments.h"

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

#define INLINE __device__ __forceinline__
#define RARE __device__ __noinline__

/* The arguments stay in constant memory, where they can be indexed and passed by reference without a copy. */
#define KERNEL(name, type)                                                                                             \
    extern "C" __global__ void __launch_bounds__(LT_CUDA_THREADS) name(const __grid_constant__ type a)

#define THREADS LT_CUDA_THREADS
#define WARP LT_CUDA_WARP
#define QUAD LT_CUDA_QUAD
#define WHOLE_WARP 0xffffffffU

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <bool FIRST, class A, class B> struct choice { using type = A; };
template <class A, class B> struct choice<false, A, B> { using type = B; };
template <bool FIRST, class A, class B> using either = typename choice<FIRST, A, B>::type;

template <class T> INLINE T lesser(T a, T b) {
    return a < b ? a : b;
}

template <class T> INLINE T greater(T a, T b) {
    return a > b ? a : b;
}

/* NaN stays NaN. */
template <class T> INLINE T clamped(T x, T low, T high) {
    return x < low ? low : x > high ? high : x;
}

INLINE i64 thread_number() {
    return (i64)blockIdx.x * THREADS + threadIdx.x;
}

/* ---- Indices ---- */

RARE i64 long_quotient(i64 number, i64 divisor) {
    return number / divisor;
}

/* Leaves the quotient in `number`, which is not negative, and returns the remainder. */
INLINE i64 divide(i64 &number, const lt_cuda_divisor &by) {
    const i64 whole = number;
    number = whole >> 31 ? long_quotient(whole, by.value)
                         : (i64)((__umulhi((u32)whole, by.multiplier) + (u32)whole) >> by.shift);
    return whole - number * by.value;
}

INLINE i64 quotient(i64 number, const lt_cuda_divisor &by) {
    divide(number, by);
    return number;
}

/* Calls visit(axis, index) for each axis of a position, from the last to the first. So addresses are summed in
 * registers, and no thread keeps an array of indices. Returns the number of the position's lanes. */
template <class Visit> INLINE int walk(const lt_cuda_box &box, i64 position, Visit visit) {
    int lanes = 1;
#pragma unroll 1
    for (int axis = box.rank - 1; axis >= 0; axis--) {
        i64 index = axis > 0 ? divide(position, box.size[axis]) : position;
        if (axis == box.rank - 1) {
            index *= box.lanes;
            lanes = (int)lesser<i64>(box.lanes, box.width - index);
        }
        visit(axis, index);
    }
    return lanes;
}

INLINE i64 index_along(const lt_cuda_box &box, i64 position, int wanted) {
    i64 found = 0;
    walk(box, position, [&](int axis, i64 index) { found = axis == wanted ? index : found; });
    return found;
}

/* The bytes that an index on one axis adds to an address. */
INLINE i64 offset(const lt_cuda_view &view, int axis, i64 index) {
    return index * view.stride[axis] - (axis == view.ring_axis && index >= view.wrap_at ? view.wrap_bytes : 0);
}

INLINE char *address(const lt_cuda_view &view, const lt_cuda_box &box, i64 position) {
    char *at = view.data;
    walk(box, position, [&](int axis, i64 index) { at += offset(view, axis, index); });
    return at;
}

/* ---- Faults ---- */

RARE void record_fault(lt_cuda_fault *fault, int node, u32 kind, i64 first, i64 second) {
    if (atomicCAS(&fault->kind, 0U, kind) != 0)
        return;
    fault->node = node;
    fault->values[0] = first;
    fault->values[1] = second;
}

INLINE void report(const lt_cuda_reporter &to, u32 kind, i64 first = 0, i64 second = 0) {
    record_fault(to.fault, to.node, kind, first, second);
}

/* Returns the index counted from the start of its axis. If it is out of range, reports that and returns -1. */
INLINE i64 checked_index(i64 index, i64 size, const lt_cuda_reporter &reporter) {
    if (index >= -size && index < size)
        return index < 0 ? index + size : index;
    report(reporter, LT_CUDA_BAD_INDEX, index, size);
    return -1;
}
