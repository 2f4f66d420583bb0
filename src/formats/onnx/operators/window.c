#include "formats/onnx/operators/window.h"

#include "formats/onnx/operators/arguments.h"

/* The product of two such values, and sums of a few products, fit in int64. */
#define LARGEST (INT64_C(1) << 30)

static bool in_range(lt_operation *op, const char *name, int64_t value, int64_t lowest) {
    return LT_REQUIRE(op, value >= lowest && value <= LARGEST,
                      "%s has the value %" PRId64 ", which is not between %" PRId64 " and 2^30", name, value, lowest);
}

bool lt_sliding_list(lt_operation *op, const char *name, int count, int64_t lowest, int64_t *values) {
    lt_list list = lt_list_argument(op, name, LT_NO_INPUT);
    if (lt_stopped(op) || !LT_REQUIRE(op, list.count == 0 || list.count == count,
                                      "%s has %d values, but the input calls for %d", name, list.count, count))
        return false;
    for (int i = 0; i < count; i++) {
        values[i] = list.count ? list.values[i] : lowest;
        if (!in_range(op, name, values[i], lowest))
            return false;
    }
    return true;
}

static bool read_kernel(lt_operation *op, int count, const int64_t *taps, lt_shape *kernel) {
    kernel->rank = count;
    if (!lt_sliding_list(op, "kernel_shape", count, 1, kernel->dims))
        return false;
    bool stated = lt_list_argument(op, "kernel_shape", LT_NO_INPUT).count > 0;
    for (int i = 0; taps && i < count; i++) {
        if (!LT_REQUIRE(op, !stated || kernel->dims[i] == taps[i], "kernel_shape is %s, but the weights are %s",
                        lt_shape_text(kernel).text, LT_SHAPE_OF(op->inputs[1])) ||
            !in_range(op, "the kernel's shape", taps[i], 1))
            return false;
        kernel->dims[i] = taps[i];
    }
    return true;
}

bool lt_sliding_read(lt_operation *op, int count, const int64_t *taps, lt_sliding *sliding) {
    static const char *const auto_pads[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    *sliding = (lt_sliding){.count = count, .auto_pad = (lt_auto_pad)lt_choice(op, "auto_pad", auto_pads)};
    lt_shape kernel;
    int64_t strides[LT_MAX_RANK], dilations[LT_MAX_RANK], pads[2 * LT_MAX_RANK];
    if (!read_kernel(op, count, taps, &kernel) || !lt_sliding_list(op, "strides", count, 1, strides) ||
        !lt_sliding_list(op, "dilations", count, 1, dilations) || !lt_sliding_list(op, "pads", 2 * count, 0, pads))
        return false;
    for (int i = 0; i < count; i++) {
        lt_window *window = &sliding->axes[i];
        *window = (lt_window){.taps = kernel.dims[i], .stride = strides[i], .dilation = dilations[i]};
        if (sliding->auto_pad == LT_PAD_AS_GIVEN) {
            window->pad_before = pads[i];
            window->pad_after = pads[count + i];
        }
        if (!in_range(op, "the dilated kernel's size", lt_window_span(window), 1))
            return false;
    }
    return true;
}

void lt_sliding_split_padding(lt_auto_pad auto_pad, int64_t total, lt_window *window) {
    window->pad_before = auto_pad == LT_PAD_SAME_UPPER ? lt_floor_div(total, 2) : lt_ceil_div(total, 2);
    window->pad_after = total - window->pad_before;
}

static void place(lt_auto_pad auto_pad, int64_t size, bool ceil_mode, lt_window *window) {
    int64_t extent = lt_window_span(window);
    if (auto_pad >= LT_PAD_SAME_UPPER) {
        window->size = lt_ceil_div(size, window->stride);
        lt_sliding_split_padding(auto_pad, lt_max((window->size - 1) * window->stride + extent - size, 0), window);
        return;
    }
    int64_t room = window->pad_before + size + window->pad_after - extent;
    window->size = lt_floor_div(room, window->stride) + 1;
    /* Rounding up adds a window, unless that one would start past the input. */
    if (ceil_mode && auto_pad == LT_PAD_AS_GIVEN) {
        window->size = lt_ceil_div(room, window->stride) + 1;
        window->size -= (window->size - 1) * window->stride >= window->pad_before + size;
    }
}

bool lt_sliding_place(lt_operation *op, const int64_t *sizes, bool ceil_mode, lt_sliding *sliding) {
    for (int i = 0; i < sliding->count; i++) {
        lt_window *window = &sliding->axes[i];
        place(sliding->auto_pad, sizes[i], ceil_mode, window);
        if (!LT_REQUIRE(op, window->size > 0 || sizes[i] == 0,
                        "the input %s is too small: the kernel spans %" PRId64 " along spatial axis %d, and the input "
                        "with its padding only %" PRId64,
                        LT_SHAPE_OF(op->inputs[0]), lt_window_span(window), i,
                        window->pad_before + sizes[i] + window->pad_after))
            return false;
        window->size = lt_max(window->size, 0);
    }
    return true;
}

void lt_sliding_as_conv(const lt_sliding *sliding, lt_conv_attrs *attrs) {
    for (int i = 0; i < sliding->count; i++) {
        const lt_window *window = &sliding->axes[i];
        attrs->stride[i] = window->stride;
        attrs->dilation[i] = window->dilation;
        attrs->pad_before[i] = window->pad_before;
        attrs->pad_after[i] = window->pad_after;
    }
}
