/* Operators that cut, join, pad or repeat. */
#include <string.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"

/* ONNX's rule: an index counts from the end if negative, and is then clamped. */
static lt_slice_axis clamped_range(int64_t size, int64_t start, int64_t end, int64_t step) {
    bool backwards = step < 0;
    start = lt_clamp(start < 0 ? start + size : start, 0, size - backwards);
    end = lt_clamp(end < 0 ? end + size : end, -backwards, size - backwards);
    int64_t length = backwards ? start - end : end - start;
    if (length <= 0)
        return (lt_slice_axis){.step = 1};
    step = lt_clamp(step, -length, length);
    int64_t count = lt_ceil_div(length, backwards ? -step : step);
    return (lt_slice_axis){count, start, count > 1 ? step : 1};
}

static void lower_slice(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list starts = lt_list_argument(op, "starts", 1), ends = lt_list_argument(op, "ends", 2);
    lt_list named = lt_list_argument(op, "axes", 3), steps = lt_list_argument(op, "steps", 4);
    lt_axes axes;
    if (!lt_checked_axes(op, named, x->shape.rank, &axes) ||
        !LT_REQUIRE(op, starts.values && ends.values, "starts or ends is missing") ||
        !LT_REQUIRE(op,
                    ends.count == starts.count && (!named.values || named.count == starts.count) &&
                        (!steps.values || steps.count == starts.count),
                    "starts, ends, axes and steps differ in length") ||
        !LT_REQUIRE(op, starts.count <= axes.count, "starts has %d values, but the input has the shape %s",
                    starts.count, LT_SHAPE_OF(x)))
        return;
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    for (int i = 0; i < starts.count; i++) {
        int64_t step = steps.values ? steps.values[i] : 1;
        if (!LT_REQUIRE(op, step != 0, "a step is 0"))
            return;
        attrs.axes[axes.at[i]] = clamped_range(x->shape.dims[axes.at[i]], starts.values[i], ends.values[i], step);
    }
    op->outputs[0] = lt_slice(op->graph, x, &attrs);
}

static void lower_split(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list sizes = lt_list_argument(op, "split", 1);
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), x->shape.rank), count = op->output_count;
    int64_t parts = sizes.count ? sizes.count : lt_attr_int(op, "num_outputs", count);
    if (axis < 0 || !LT_REQUIRE(op, parts == count, "there are %" PRId64 " parts for %d outputs", parts, count))
        return;
    int64_t total = x->shape.dims[axis], start = 0;
    int done = 0;
    for (; done < count; done++) {
        int64_t size = sizes.count ? sizes.values[done] : lt_min(lt_ceil_div(total, count), total - start);
        if (size < 0 || size > total - start)
            break;
        op->outputs[done] = lt_slice_along(op->graph, x, axis, (lt_slice_axis){size, start, 1});
        start += size;
    }
    if (done < count || start < total)
        lt_refuse(op, "the parts do not add up to the %" PRId64 " elements along axis %d", total, axis);
}

static void lower_concat(lt_operation *op) {
    if (!LT_REQUIRE(op, op->opset < 4 || lt_attr_present(op, "axis"), "axis is missing"))
        return;
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", 1), op->inputs[0]->shape.rank);
    for (int i = 1; axis >= 0 && i < op->input_count; i++)
        if (!LT_REQUIRE(op, op->inputs[i], "input %d is missing", i))
            return;
    if (axis >= 0)
        op->outputs[0] = lt_concat(op->graph, op->inputs, op->input_count, axis);
}

/* The element that constant padding holds. */
static void read_fill(lt_operation *op, unsigned char *fill) {
    lt_node *x = op->inputs[0], *value = lt_operand(op, 2);
    if (value && lt_shape_elements(&value->shape) > 0) {
        if (!LT_REQUIRE(op, lt_shape_elements(&value->shape) == 1 && (value->dtype == x->dtype || !value->varies),
                        "constant_value must be one %s, but is %s %s", lt_dtype_text(x->dtype), LT_SHAPE_OF(value),
                        lt_dtype_text(value->dtype)))
            return;
        value = lt_cast_like(op->graph, value, x);
    } else {
        value = lt_attr_present(op, "value") ? lt_scalar(op->graph, x->dtype, lt_attr_float(op, "value", 0)) : NULL;
    }
    const void *bytes = lt_ask_values(op, value);
    if (bytes)
        memcpy(fill, bytes, (size_t)lt_dtype_bytes(x->dtype));
}

/* Negative pads crop. The border modes repeat what is left after that, so for them the crop is a step of its own. */
static bool pad_axis(lt_operation *op, int axis, int64_t before, int64_t after, lt_slice_attrs *crop,
                     lt_slice_attrs *pad) {
    int64_t size = crop->axes[axis].size, limit = LT_MAX_ELEMENTS;
    if (!LT_REQUIRE(op, lt_max(before, after) <= limit && lt_min(before, after) >= -limit && before + size + after >= 0,
                    "cannot pad the %" PRId64 " elements along axis %d by %" PRId64 " and %" PRId64, size, axis, before,
                    after))
        return false;
    pad->axes[axis] = (lt_slice_axis){before + size + after, -before, 1};
    if (pad->border == LT_BORDER_FILL)
        return true;
    int64_t left = lt_max(size + lt_min(before, 0) + lt_min(after, 0), 0);
    crop->axes[axis] = (lt_slice_axis){left, lt_max(-before, 0), 1};
    pad->axes[axis].start = lt_min(-before, 0);
    return LT_REQUIRE(op, left > 0 || pad->axes[axis].size == 0, "axis %d has no elements to repeat", axis);
}

/* Padding that wraps around needs both ends of its operand at once, and so holds all that lies between them. Ends that
 * are cut out and concatenated can be computed apart. This does that on the axes where `pad` wraps at most once, and
 * leaves the other axes in `pad`. */
static lt_node *joined_to_its_ends(lt_graph *graph, lt_node *x, lt_slice_attrs *pad) {
    for (int axis = x ? x->shape.rank - 1 : -1; x && axis >= 0; axis--) {
        lt_slice_axis *range = &pad->axes[axis];
        int64_t size = x->shape.dims[axis], before = -range->start, after = range->size - size - before;
        if (before + after == 0 || lt_min(before, after) < 0 || lt_max(before, after) > size)
            continue;
        lt_node *parts[] = {lt_slice_along(graph, x, axis, (lt_slice_axis){before, size - before, 1}), x,
                            lt_slice_along(graph, x, axis, (lt_slice_axis){after, 0, 1})};
        x = lt_concat(graph, parts, LT_COUNT(parts), axis);
        range->start = 0;
    }
    return x;
}

static void lower_pad(lt_operation *op) {
    static const char *const modes[] = {[LT_BORDER_FILL] = "constant",
                                        [LT_BORDER_EDGE] = "edge",
                                        [LT_BORDER_REFLECT] = "reflect",
                                        [LT_BORDER_WRAP] = "wrap",
                                        NULL};
    lt_node *x = op->inputs[0];
    lt_slice_attrs crop = lt_slice_whole(&x->shape), pad = crop;
    pad.border = (lt_border)lt_choice(op, "mode", modes);
    lt_list pads = lt_list_argument(op, op->opset < 2 ? "paddings" : "pads", 1);
    lt_list named = lt_list_argument(op, "axes", 3);
    if (pad.border == LT_BORDER_FILL) {
        read_fill(op, pad.fill);
    } else {
        lt_attr_ignore(op, "value");
        lt_operand_ignore(op, 2);
    }
    lt_axes axes;
    if (!lt_checked_axes(op, named, x->shape.rank, &axes) ||
        !LT_REQUIRE(op, pads.count == 2 * axes.count, "pads has %d values for %d axes", pads.count, axes.count))
        return;
    for (int i = 0; i < axes.count; i++)
        if (!pad_axis(op, axes.at[i], pads.values[i], pads.values[axes.count + i], &crop, &pad))
            return;
    x = lt_slice(op->graph, x, &crop);
    if (pad.border == LT_BORDER_WRAP)
        x = joined_to_its_ends(op->graph, x, &pad);
    op->outputs[0] = lt_slice(op->graph, x, &pad);
}

static void lower_center_crop_pad(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_shape sizes;
    lt_axes axes;
    if (!lt_shape_input(op, 1, &sizes) ||
        !lt_checked_axes(op, lt_list_argument(op, "axes", LT_NO_INPUT), x->shape.rank, &axes) ||
        !LT_REQUIRE(op, sizes.rank == axes.count, "the shape has %d values for %d axes", sizes.rank, axes.count))
        return;
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    for (int i = 0; i < axes.count; i++)
        attrs.axes[axes.at[i]] = (lt_slice_axis){sizes.dims[i], (x->shape.dims[axes.at[i]] - sizes.dims[i]) / 2, 1};
    op->outputs[0] = lt_slice(op->graph, x, &attrs);
}

static void lower_tile(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_shape repeats;
    if (!lt_shape_input(op, 1, &repeats) ||
        !LT_REQUIRE(op, repeats.rank == x->shape.rank, "repeats has %d values, but the input has the shape %s",
                    repeats.rank, LT_SHAPE_OF(x)))
        return;
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    attrs.border = LT_BORDER_WRAP;
    for (int axis = 0; axis < repeats.rank; axis++) {
        attrs.axes[axis].size = lt_capped_product(x->shape.dims[axis], repeats.dims[axis]);
        if (x->shape.dims[axis] == 1 && repeats.dims[axis] > 1)
            attrs.axes[axis].step = 0;
    }
    op->outputs[0] = lt_slice(op->graph, x, &attrs);
}

/* The shape broadcasts too: where it has 1 or no axis, the input's size stays. */
static void lower_expand(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_shape given;
    if (!lt_shape_input(op, 1, &given))
        return;
    lt_shape shape = given.rank > x->shape.rank ? given : x->shape;
    for (int back = 1; back <= lt_min(given.rank, x->shape.rank); back++) {
        int64_t size = given.dims[given.rank - back];
        shape.dims[shape.rank - back] = size == 1 ? x->shape.dims[x->shape.rank - back] : size;
    }
    if (lt_require_broadcast(op, x, "the input", &shape))
        op->outputs[0] = lt_broadcast(op->graph, x, &shape);
}

static const lt_operator entries[] = {
    LT_OPERATOR("CenterCropPad", 18, 2, 2, lower_center_crop_pad, 0, NULL),
    LT_OPERATOR("Concat", 1, 1, LT_ANY_COUNT, lower_concat, 0, NULL),
    LT_OPERATOR("Expand", 8, 2, 2, lower_expand, 0, NULL),
    LT_OPERATOR("Pad", 1, 1, 4, lower_pad, 0, NULL),
    LT_OPERATOR("Slice", 1, 1, 5, lower_slice, 0, NULL),
    LT_OPERATOR("Split", 1, 1, 2, lower_split, 0, NULL),
    LT_OPERATOR("Tile", 6, 2, 2, lower_tile, 0, NULL),
};

const lt_family lt_family_slicing = {entries, LT_COUNT(entries)};
