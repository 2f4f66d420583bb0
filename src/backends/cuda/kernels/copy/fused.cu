/* A fused copy. Each thread follows the position of its first lane through the steps. The host has made sure that the
 * other lanes take the same way, and end up evenly spaced. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/copy/arguments.h"

using arguments = lt_cuda_fused_copy_arguments;

INLINE int take_digit(u32 &position, const lt_cuda_digit &digit) {
    const u32 whole = position;
    position = (__umulhi(whole, digit.multiplier) + whole) >> digit.shift;
    return (int)(whole - position * digit.size);
}

/* Returns false if the element is filled. */
INLINE bool remap(const arguments &a, const lt_cuda_step &step, u32 &position) {
    u32 rest = position;
    position = 0;
    for (int i = step.first_digit; i < step.first_digit + step.digit_count; i++) {
        const lt_cuda_digit &digit = a.digits[i];
        const u32 index = digit.start + take_digit(rest, digit) * digit.step;
        if (index >= (u32)digit.limit)
            return false;
        position += index * (u32)digit.stride;
    }
    return true;
}

/* Returns the next step. */
INLINE int choose(const arguments &a, const lt_cuda_step &step, u32 &position) {
    const int inner = take_digit(position, a.digits[step.first_digit]);
    const int along = take_digit(position, a.digits[step.first_digit + 1]);
    int number = step.first_digit + 2;
    while (along >= a.digits[number].limit)
        number++;
    const lt_cuda_digit &part = a.digits[number];
    position = (position * (part.limit - part.start) + (along - part.start)) * a.digits[step.first_digit].size + inner;
    return part.step;
}

/* `from` is NULL where the step fills the elements. */
struct route {
    char *to;
    const char *from;
    int step, lanes;
};

INLINE route route_of(const arguments &a) {
    route r = {a.to.data, nullptr, 0, 0};
    u32 position = a.first;
    r.lanes = walk(a.box, thread_number(), [&](int axis, i64 index) {
        r.to += offset(a.to, axis, index);
        position += (u32)index * a.places[axis];
    });
    while (a.steps[r.step].kind != LT_CUDA_READ) {
        const lt_cuda_step &step = a.steps[r.step];
        if (step.kind == LT_CUDA_REMAP && !remap(a, step, position))
            return r;
        r.step = step.kind == LT_CUDA_REMAP ? step.next : choose(a, step, position);
    }
    const lt_cuda_step &input = a.steps[r.step];
    r.from = input.data;
    for (int i = input.first_digit; i < input.first_digit + input.digit_count; i++) {
        const int index = take_digit(position, a.digits[i]);
        r.from += index * a.digits[i].stride - (index >= a.digits[i].start ? input.wrap_bytes : 0);
    }
    return r;
}

template <class T, int N> INLINE void move_lanes(const arguments &a, const route &r) {
    lanes<T, N> values;
    if (r.from)
        values = load_lanes<T, N>(r.from, a.steps[r.step].lane_stride, r.lanes);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (!r.from)
            values.at[i] = (T)a.steps[r.step].fill;
    store_lanes(r.to, a.to.stride[a.box.rank - 1], r.lanes, values);
}

template <class T> INLINE void move_elements(const arguments &a, const route &r) {
    constexpr int WORD = LT_CUDA_WORD_BYTES / sizeof(T);
    if (WORD > QUAD && a.box.lanes <= QUAD)
        move_lanes<T, QUAD>(a, r);
    else
        move_lanes<T, WORD>(a, r);
}

KERNEL(copy_through, lt_cuda_fused_copy_arguments) {
    if (thread_number() >= a.box.count)
        return;
    const route r = route_of(a);
    const lt_cuda_step &step = a.steps[r.step];
    if (r.from && step.dtype != a.to.dtype)
        store_quad(r.to, a.to.stride[a.box.rank - 1], r.lanes, a.to.dtype,
                   load_quad<float>(r.from, step.lane_stride, r.lanes, step.dtype), a.reporter);
    else if (a.element_bytes == 2)
        move_elements<u16>(a, r);
    else if (a.element_bytes == 4)
        move_elements<u32>(a, r);
    else if (a.element_bytes == 8)
        move_elements<u64>(a, r);
    else
        move_elements<u8>(a, r);
}
