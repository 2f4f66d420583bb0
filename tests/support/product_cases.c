#include "support/product_cases.h"

#include <math.h>

#include "support/literals.h"

lt_node *uniform_literal(fixture *f, const lt_shape *shape, double bound) {
    return random_literal(&f->graph, &f->random, LT_F32, shape, -bound, bound);
}

lt_epilogue random_epilogue(fixture *f, const lt_node *plain) {
    assert_non_null(plain);
    rng *random = &f->random;
    lt_epilogue epilogue = {.slope = 0.25F, .low = -0.5F, .high = 0.75F};
    epilogue.leaky = random_chance(random, 0.3);
    epilogue.clamped = random_chance(random, 0.3);
    if (random_chance(random, 0.6))
        epilogue.bias = uniform_literal(f, SHAPE(plain->shape.dims[plain->shape.rank - 1]), 1);
    if (random_chance(random, 0.4))
        epilogue.residual = uniform_literal(f, &plain->shape, 1);
    return epilogue;
}

conv_layer same_layer(int axes, int64_t size, int64_t taps, int64_t inputs, int64_t outputs) {
    conv_layer l = {.axes = axes, .samples = 1, .groups = 1, .inputs = inputs, .outputs = outputs};
    for (int i = 0; i < axes; i++) {
        l.size[i] = size;
        l.taps[i] = taps;
        l.attrs.stride[i] = l.attrs.dilation[i] = 1;
        l.attrs.pad_before[i] = l.attrs.pad_after[i] = taps / 2;
    }
    return l;
}

conv_layer random_layer(rng *random, int64_t most_stride) {
    conv_layer l = {.axes = (int)random_int(random, 1, LT_CONV_MAX_AXES), .groups = 1};
    l.samples = random_int(random, 1, 2);
    for (int i = 0; i < l.axes; i++) {
        l.taps[i] = l.axes == 3 && i == 0 ? random_int(random, 1, 3) : PICK(random, 1, 2, 3, 3, 3, 4, 5, 5);
        l.attrs.stride[i] = random_int(random, 1, most_stride);
        l.attrs.dilation[i] = l.axes == 3 ? PICK(random, 1, 1, 2) : PICK(random, 1, 1, 2, 3);
        l.attrs.pad_before[i] = random_int(random, 0, l.axes == 3 ? 2 : 4);
        l.attrs.pad_after[i] = random_int(random, 0, 2);
        int64_t least = (l.taps[i] - 1) * l.attrs.dilation[i] + 1 - l.attrs.pad_before[i] - l.attrs.pad_after[i];
        l.size[i] = lt_max(1, least + random_int(random, 0, l.axes == 1 ? 70 : l.axes == 2 ? 12 : 4));
    }
    return l;
}

lt_conv_spec spec_for(fixture *f, const conv_layer *l) {
    lt_shape input = {l->axes + 2, {l->samples}}, weights = {l->axes + 2, {l->groups * l->outputs, l->inputs}};
    int64_t terms = l->inputs;
    for (int i = 0; i < l->axes; i++) {
        input.dims[i + 1] = l->size[i];
        terms *= weights.dims[i + 2] = l->taps[i];
    }
    input.dims[l->axes + 1] = l->groups * l->inputs;
    lt_conv_spec spec = {.input = uniform_literal(f, &input, 1), .attrs = l->attrs};
    spec.weights = uniform_literal(f, &weights, 2 / sqrt((double)terms + 1));
    spec.attrs.groups = l->groups;
    return spec;
}
