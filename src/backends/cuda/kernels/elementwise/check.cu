/* Copies elements, and reports one that breaks an lt_check_rule. It needs the setting NUMBER. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/elementwise/arguments.h"

/* Returns the element as the bits of an lt_number, and says whether it keeps the rule. */
template <class T> INLINE i64 judged(const lt_cuda_check_arguments &a, T element, bool &keeps) {
    if constexpr (is_real<T>) {
        const double x = element;
        keeps = is_finite(x) ? x >= a.low && x <= a.high && (!a.whole || x == floor(x)) : a.infinite;
        return __double_as_longlong(x);
    } else {
        keeps = same<T, u64> ? (u64)element <= a.highest : (i64)element >= a.lowest && (i64)element <= (i64)a.highest;
        keeps |= a.also_held != 0 && (u64)element == a.also_held;
        return (i64)element;
    }
}

KERNEL(check, lt_cuda_check_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.output.data, *in = a.input.data;
    const int last = a.box.rank - 1, count = walk(a.box, thread_number(), [&](int axis, i64 index) {
                                         out += offset(a.output, axis, index);
                                         in += offset(a.input, axis, index);
                                     });
    const quad<NUMBER> values = load_quad<NUMBER>(in, a.input.stride[last], count, a.input.dtype);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
        bool keeps;
        const i64 number = judged(a, values.at[i], keeps);
        if (i < count && !keeps)
            report(a.reporter, LT_CUDA_BAD_VALUE, number);
    }
    store_quad(out, a.output.stride[last], count, a.output.dtype, values, a.reporter);
}
