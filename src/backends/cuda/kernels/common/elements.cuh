/* The types of elements, their casts, and their loads and stores. */
#include "backends/cuda/kernels/common/base.cuh"

struct f16 {
    u16 bits;
};

struct bf16 {
    u16 bits;
};

/* LT_BOOL. Any byte but 0 is true. */
struct flag {
    u8 bits;
};

template <class T> constexpr bool is_half = same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_real = same<T, float> || same<T, double> || is_half<T>;

INLINE float infinity() {
    return __uint_as_float(0x7f800000U);
}

template <class T> INLINE bool is_finite(T x) {
    return x > -(T)infinity() && x < (T)infinity();
}

/* ---- Casts. They do what lt_convert and lt_narrow do on the host. ---- */

#ifndef LT_EMULATED
INLINE float float_of_f16(u16 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

INLINE u16 f16_of_float(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

/* Turing has no instruction for this. */
INLINE u16 bf16_of_float(float x) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    const u32 bits = __float_as_uint(x);
    return (u16)((x != x ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
#endif
}

/* Rounds to odd, so that rounding the result to 16 bits is as good as rounding the number itself. */
template <class T> INLINE float sticky_float(T x) {
    if constexpr (same<T, float>) {
        return x;
    } else if constexpr (same<T, double>) {
        const float nearest = (float)x;
        if (nearest == x || x != x)
            return nearest;
        return __uint_as_float((__float_as_uint(nearest) - (fabs((double)nearest) > fabs(x))) | 1);
    } else {
        const bool negative = (T)-1 < (T)1 && (i64)x < 0;
        const u64 size = negative ? 0 - (u64)x : (u64)x, lost = 0x7ff;
        const double exact = (double)(size >> 53 && size & lost ? (size & ~lost) | (lost + 1) : size);
        return sticky_float(negative ? -exact : exact);
    }
}

/* Truncates a real, and limits it to the range of an integer type. NaN gives 0. */
template <class To, class From> INLINE To saturated(From x) {
    constexpr bool is_signed = (To)-1 < (To)1;
    constexpr u64 highest = ~0ULL >> (64 - 8 * sizeof(To) + is_signed);
    constexpr From above = (From)(highest / 2 + 1) * 2, lowest = is_signed ? -above : 0;
    return x >= above ? (To)highest : x != x ? (To)0 : (To)(x < lowest ? lowest : x);
}

template <class To, class From> INLINE To cast(From x) {
    if constexpr (same<From, flag>)
        return cast<To>((u8)(x.bits != 0));
    else if constexpr (same<To, From>)
        return x;
    else if constexpr (same<From, f16>)
        return cast<To>(float_of_f16(x.bits));
    else if constexpr (same<From, bf16>)
        return cast<To>(__uint_as_float((u32)x.bits << 16));
    else if constexpr (same<To, flag>)
        return flag{x != (From)0};
    else if constexpr (same<To, f16>)
        return f16{f16_of_float(sticky_float(x))};
    else if constexpr (same<To, bf16>)
        return bf16{bf16_of_float(sticky_float(x))};
    else if constexpr (is_real<From> && !is_real<To>)
        return saturated<To>(x);
    else
        return (To)x;
}

/* A cast that watches for a float32 that is too large for float16. */
template <class To, class From> INLINE To narrow(From x, const lt_cuda_reporter &reporter) {
    if constexpr (same<To, f16> && same<From, float>)
        if (fabsf(x) >= 65520.0F && is_finite(x) && reporter.overflows)
            report(reporter, LT_CUDA_OVERFLOW);
    return cast<To>(x);
}

/* ---- Lanes: a thread's neighbouring elements ---- */

template <class T, int N>
struct alignas(sizeof(T) * N < LT_CUDA_WORD_BYTES ? sizeof(T) * N : LT_CUDA_WORD_BYTES) lanes {
    T at[N];
};

template <class T> using quad = lanes<T, QUAD>;

template <class T, int N> INLINE bool is_vector(const char *first, i64 step, int count) {
    return count == N && step == (i64)sizeof(T) && (u64)first % alignof(lanes<T, N>) == 0;
}

/* Reads `count` elements that lie `step` bytes apart, as one vector if it can. The other lanes are 0, or under a
 * broadcast the same as the first. */
template <class T, int N> INLINE lanes<T, N> load_lanes(const char *first, i64 step, int count) {
    if (is_vector<T, N>(first, step, count))
        return *(const lanes<T, N> *)first;
    lanes<T, N> values;
    values.at[0] = count > 0 ? *(const T *)first : T{};
#pragma unroll
    for (int i = 1; i < N; i++)
        values.at[i] = i >= count ? T{} : step == 0 ? values.at[0] : *(const T *)(first + i * step);
    return values;
}

template <class T, int N> INLINE void store_lanes(char *first, i64 step, int count, const lanes<T, N> &values) {
    if (is_vector<T, N>(first, step, count)) {
        *(lanes<T, N> *)first = values;
        return;
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count)
            *(T *)(first + i * step) = values.at[i];
}

/* ---- Types that are known only when the kernel runs. All threads take the same branch. ---- */

/* Calls use(T{}) with the type T that `dtype` names. It knows the types that a kernel computes on as `Number`. */
template <class Number, class Use> INLINE void with_type(int dtype, Use use) {
    if constexpr (same<Number, float>)
        dtype == LT_F32 ? use(float{}) : dtype == LT_BF16 ? use(bf16{}) : use(f16{});
    else if constexpr (same<Number, int>)
        dtype == LT_I8 ? use(i8{}) : use(u8{});
    else if constexpr (same<Number, i64>)
        dtype == LT_I64   ? use(i64{})
        : dtype == LT_I32 ? use(int{})
        : dtype == LT_U32 ? use(u32{})
        : dtype == LT_I16 ? use(i16{})
        : dtype == LT_U16 ? use(u16{})
        : dtype == LT_I8  ? use(i8{})
        : dtype == LT_U8  ? use(u8{})
                          : use(flag{});
    else
        use(Number{});
}

template <class Number> INLINE Number load(const char *at, int dtype) {
    Number value;
    with_type<Number>(dtype, [&](auto stored) { value = cast<Number>(*(const decltype(stored) *)at); });
    return value;
}

template <class Number> INLINE void store(char *at, int dtype, Number value, const lt_cuda_reporter &reporter) {
    with_type<Number>(dtype, [&](auto stored) { *(decltype(stored) *)at = narrow<decltype(stored)>(value, reporter); });
}

template <class Number> INLINE quad<Number> load_quad(const char *first, i64 step, int count, int dtype) {
    quad<Number> values;
    with_type<Number>(dtype, [&](auto stored) {
        const auto raw = load_lanes<decltype(stored), QUAD>(first, step, count);
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            values.at[i] = cast<Number>(raw.at[i]);
    });
    return values;
}

template <class Number>
INLINE void store_quad(char *first, i64 step, int count, int dtype, const quad<Number> &values,
                       const lt_cuda_reporter &reporter) {
    with_type<Number>(dtype, [&](auto stored) {
        quad<decltype(stored)> raw;
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            raw.at[i] = narrow<decltype(stored)>(i < count ? values.at[i] : 0, reporter);
        store_lanes(first, step, count, raw);
    });
}

/* ---- Words: elements that are only moved ---- */

template <class Use> INLINE void with_word(int bytes, Use use) {
    bytes == 16  ? use(lanes<u64, 2>{})
    : bytes == 8 ? use(u64{})
    : bytes == 4 ? use(u32{})
    : bytes == 2 ? use(u16{})
                 : use(u8{});
}

INLINE void move_word(char *to, const char *from, int bytes) {
    with_word(bytes, [&](auto word) { *(decltype(word) *)to = *(const decltype(word) *)from; });
}

INLINE void fill_word(char *to, const lt_cuda_word &fill, int bytes) {
    with_word(bytes, [&](auto word) {
        if constexpr (sizeof word == LT_CUDA_WORD_BYTES)
            *(decltype(word) *)to = {{fill.halves[0], fill.halves[1]}};
        else
            *(decltype(word) *)to = (decltype(word))fill.halves[0];
    });
}
