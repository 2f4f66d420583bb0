/* What NVRTC gives every program, for g++. It comes before a kernel's source, and EMULATED_KERNEL comes after. */
#define LT_EMULATED 1

extern "C" {
#include "kernel_interface.h"
/* They are constant for as long as a thread runs, which spares them the tracking. */
extern const emulated_index threadIdx, blockIdx, blockDim, gridDim;
}

constexpr int warpSize = 32;
typedef __SIZE_TYPE__ size_t;

/* Only the kernel that is asked for is compiled, since the others are inline and unused. */
#define __global__ inline
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
/* A function's alignment is the one number that g++ lets it carry. It must be a power of 2, so this rounds up. */
#define __launch_bounds__(threads, ...) __attribute__((aligned(emulated::bound_as_alignment(threads))))

#define EMULATED_INTRINSIC inline __attribute__((always_inline))

namespace emulated {

constexpr unsigned bound_as_alignment(unsigned threads) {
    return threads <= 32 ? 32 : 2 * bound_as_alignment((threads + 1) / 2);
}

template <class To, class From> EMULATED_INTRINSIC To bits(From x) {
    return __builtin_bit_cast(To, x);
}

EMULATED_INTRINSIC int lane() {
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize;
}

template <class T> EMULATED_INTRINSIC T shuffle(unsigned mask, T x, int source) {
    if constexpr (sizeof x == 4)
        return bits<T>((unsigned)emulated_shuffle(mask, bits<unsigned>(x), source));
    else
        return bits<T>(emulated_shuffle(mask, bits<unsigned long long>(x), source));
}

template <class T> __attribute__((no_sanitize("thread"), noinline)) T exchange(T *at, T (*rule)(T, T), T x) {
    emulated_atomic(at, sizeof x);
    T old = *at;
    *at = rule(old, x);
    return old;
}

template <class T> struct same { typedef T type; };

constexpr size_t padded(size_t bytes) {
    return (bytes + EMULATED_PARAMETER_ALIGNMENT - 1) / EMULATED_PARAMETER_ALIGNMENT * EMULATED_PARAMETER_ALIGNMENT;
}

template <auto kernel, class... Pending> struct caller {
    template <class... Ready> static EMULATED_INTRINSIC void call(const char *, const Ready &...ready) {
        kernel(ready...);
    }
};

template <auto kernel, class Next, class... Pending> struct caller<kernel, Next, Pending...> {
    template <class... Ready> static EMULATED_INTRINSIC void call(const char *at, const Ready &...ready) {
        caller<kernel, Pending...>::call(at + padded(sizeof(Next)), ready..., *(const Next *)at);
    }
};

template <auto kernel, class... Parameters> void run_thread(const char *arguments) {
    caller<kernel, Parameters...>::call(arguments);
}

template <auto kernel, class... Parameters>
constexpr emulated_kernel describe(void (*)(Parameters...), unsigned bound) {
    return {run_thread<kernel, Parameters...>, bound ? bound : 1024, sizeof...(Parameters), {sizeof(Parameters)...}};
}

} // namespace emulated

#define EMULATED_BOUND(name, threads) (threads * __builtin_has_attribute(name, aligned(threads)))
#define EMULATED_KERNEL(name)                                                                                          \
    __attribute__((visibility("default"))) emulated_kernel emulated_entry = emulated::describe<name>(                  \
        name, EMULATED_BOUND(name, 32) + EMULATED_BOUND(name, 64) + EMULATED_BOUND(name, 128) +                        \
                  EMULATED_BOUND(name, 256) + EMULATED_BOUND(name, 512));

/* ---- Vectors ---- */

#define EMULATED_VECTORS(name, T)                                                                                      \
    struct alignas(2 * sizeof(T)) name##2 {                                                                            \
        T x, y;                                                                                                        \
    };                                                                                                                 \
    struct alignas(4 * sizeof(T)) name##4 {                                                                            \
        T x, y, z, w;                                                                                                  \
    };
EMULATED_VECTORS(float, float)
EMULATED_VECTORS(int, int)
EMULATED_VECTORS(uint, unsigned)

/* ---- Threads together ---- */

/* clang-format off */
EMULATED_INTRINSIC int __syncthreads_count(int predicate) {
    asm volatile("" ::: "memory");
    int count = emulated_barrier(predicate);
    asm volatile("" ::: "memory");
    return count;
}
EMULATED_INTRINSIC void __syncthreads() { __syncthreads_count(0); }
EMULATED_INTRINSIC int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
EMULATED_INTRINSIC int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
EMULATED_INTRINSIC void __syncwarp(unsigned mask = ~0u) {
    asm volatile("" ::: "memory");
    emulated_warp_barrier(mask);
    asm volatile("" ::: "memory");
}
EMULATED_INTRINSIC unsigned __ballot_sync(unsigned mask, int predicate) { return emulated_ballot(mask, predicate); }
EMULATED_INTRINSIC int __any_sync(unsigned mask, int predicate) { return emulated_ballot(mask, predicate) != 0; }
EMULATED_INTRINSIC int __all_sync(unsigned mask, int predicate) { return emulated_ballot(mask, !predicate) == 0; }
EMULATED_INTRINSIC void __trap() { emulated_trap(); }

/* `source` is the lane to read, in terms of this one, of `by`, and of the first lane of this one's `width`. */
#define EMULATED_SHUFFLE(name, source)                                                                                 \
    template <class T> EMULATED_INTRINSIC auto name(unsigned mask, T x, int by, int width = warpSize) {                \
        int self = emulated::lane(), first = self & -width;                                                            \
        return emulated::shuffle(mask, +x, source);                                                                    \
    }
EMULATED_SHUFFLE(__shfl_sync, first + (by & (width - 1)))
EMULATED_SHUFFLE(__shfl_up_sync, self - by < first ? self : self - by)
EMULATED_SHUFFLE(__shfl_down_sync, self + by >= first + width ? self : self + by)
EMULATED_SHUFFLE(__shfl_xor_sync, (self ^ by) >= first + width ? self : self ^ by)

#define EMULATED_ATOMIC(name, result)                                                                                  \
    template <class T> inline T name(T *at, typename emulated::same<T>::type operand) {                                \
        return emulated::exchange<T>(at, [](T old, T x) -> T { return result; }, operand);                             \
    }
EMULATED_ATOMIC(atomicAdd, old + x)
EMULATED_ATOMIC(atomicExch, x)
EMULATED_ATOMIC(atomicOr, old | x)
EMULATED_ATOMIC(atomicAnd, old & x)
EMULATED_ATOMIC(atomicMin, x < old ? x : old)
EMULATED_ATOMIC(atomicMax, x > old ? x : old)
template <class T> inline T atomicCAS(T *at, typename emulated::same<T>::type expected, typename emulated::same<T>::type x) {
    T old = atomicOr(at, 0);
    return old == expected ? atomicExch(at, x) : old;
}

/* ---- Arithmetic ---- */

template <class T> EMULATED_INTRINSIC T __ldg(const T *at) { return *at; }
EMULATED_INTRINSIC unsigned __float_as_uint(float x) { return emulated::bits<unsigned>(x); }
EMULATED_INTRINSIC int __float_as_int(float x) { return emulated::bits<int>(x); }
EMULATED_INTRINSIC float __uint_as_float(unsigned x) { return emulated::bits<float>(x); }
EMULATED_INTRINSIC float __int_as_float(int x) { return emulated::bits<float>(x); }
EMULATED_INTRINSIC long long __double_as_longlong(double x) { return emulated::bits<long long>(x); }
EMULATED_INTRINSIC double __longlong_as_double(long long x) { return emulated::bits<double>(x); }
EMULATED_INTRINSIC int __popc(unsigned x) { return __builtin_popcount(x); }
EMULATED_INTRINSIC int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
EMULATED_INTRINSIC int __ffs(int x) { return __builtin_ffs(x); }
EMULATED_INTRINSIC int __clz(int x) { return x ? __builtin_clz(x) : 32; }
EMULATED_INTRINSIC int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
EMULATED_INTRINSIC unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
EMULATED_INTRINSIC unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
EMULATED_INTRINSIC float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
EMULATED_INTRINSIC double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
template <class T> EMULATED_INTRINSIC bool isnan(T x) { return __builtin_isnan(x); }
template <class T> EMULATED_INTRINSIC bool isinf(T x) { return __builtin_isinf(x); }
template <class T> EMULATED_INTRINSIC bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> EMULATED_INTRINSIC bool signbit(T x) { return __builtin_signbit(x); }
/* The remainder keeps these to integers: for reals, a card's treat NaN as fmin and fmax do. */
template <class A, class B> EMULATED_INTRINSIC auto min(A a, B b) -> decltype(a % b) { return b < a ? b : a; }
template <class A, class B> EMULATED_INTRINSIC auto max(A a, B b) -> decltype(a % b) { return a < b ? b : a; }

#define EMULATED_UNARY(name) float name##f(float); double name(double);
#define EMULATED_BINARY(name) float name##f(float, float); double name(double, double);
extern "C" {
#pragma GCC visibility push(default)
EMULATED_UNARY(fabs) EMULATED_UNARY(sqrt) EMULATED_UNARY(cbrt) EMULATED_UNARY(exp) EMULATED_UNARY(exp2)
EMULATED_UNARY(expm1) EMULATED_UNARY(log) EMULATED_UNARY(log2) EMULATED_UNARY(log10) EMULATED_UNARY(log1p)
EMULATED_UNARY(sin) EMULATED_UNARY(cos) EMULATED_UNARY(tan) EMULATED_UNARY(asin) EMULATED_UNARY(acos)
EMULATED_UNARY(atan) EMULATED_UNARY(sinh) EMULATED_UNARY(cosh) EMULATED_UNARY(tanh) EMULATED_UNARY(asinh)
EMULATED_UNARY(acosh) EMULATED_UNARY(atanh) EMULATED_UNARY(erf) EMULATED_UNARY(erfc) EMULATED_UNARY(lgamma)
EMULATED_UNARY(tgamma) EMULATED_UNARY(floor) EMULATED_UNARY(ceil) EMULATED_UNARY(trunc) EMULATED_UNARY(round)
EMULATED_UNARY(rint) EMULATED_UNARY(nearbyint)
EMULATED_BINARY(pow) EMULATED_BINARY(fmod) EMULATED_BINARY(remainder) EMULATED_BINARY(fmin) EMULATED_BINARY(fmax)
EMULATED_BINARY(atan2) EMULATED_BINARY(hypot) EMULATED_BINARY(copysign) EMULATED_BINARY(nextafter)
float fmaf(float, float, float); double fma(double, double, double);
float ldexpf(float, int); double ldexp(double, int);
float frexpf(float, int *); double frexp(double, int *);
void *memcpy(void *, const void *, size_t);
#pragma GCC visibility pop
}
/* clang-format on */

/* ---- The two instructions that lowtide's kernels write in PTX ---- */

#if defined(__aarch64__)
typedef __fp16 emulated_half;
#else
typedef _Float16 emulated_half;
#endif

EMULATED_INTRINSIC float float_of_f16(unsigned short bits) {
    return emulated::bits<emulated_half>(bits);
}

EMULATED_INTRINSIC unsigned short f16_of_float(float x) {
    return emulated::bits<unsigned short>((emulated_half)x);
}
