#include "backends/cuda/products/problem.h"

/* Tensor cores take channels in units of this many bytes. */
#define CHANNEL_UNIT 16
/* Engines keep tables of offsets and locks in their workspace, and round each of its parts up. */
#define SMALL_WORKSPACE (256 * LT_KIB)
/* A filter's gradient has few elements, so it keeps a card busy only if its sums are split into parts. */
#define SPLIT_PARTS 48
#define MOST_SPLIT_BYTES (16 * LT_MIB)

static int64_t volume(const int64_t *sizes) {
    return sizes[0] * sizes[1] * sizes[2];
}

int64_t lt_conv_elements(const lt_conv_problem *p, lt_conv_tensor tensor) {
    int64_t columns = p->groups * p->outputs;
    return tensor == LT_CONV_X      ? p->samples * volume(p->input) * p->groups * p->inputs
           : tensor == LT_CONV_W    ? columns * volume(p->taps) * p->inputs
           : tensor == LT_CONV_BIAS ? columns
                                    : p->samples * volume(p->output) * columns;
}

double lt_conv_multiply_adds(const lt_conv_problem *p) {
    return (double)lt_conv_elements(p, LT_CONV_Y) * (double)(volume(p->taps) * p->inputs);
}

static lt_conv_problem with_whole_units(const lt_conv_problem *p) {
    lt_conv_problem padded = *p;
    int64_t unit = CHANNEL_UNIT / lt_dtype_bytes(p->dtype);
    /* Narrow groups are joined instead. */
    if (p->tensor_cores && (p->groups == 1 || p->inputs >= unit)) {
        padded.inputs = lt_round_up(p->inputs, unit);
        padded.outputs = lt_round_up(p->outputs, unit);
    }
    return padded;
}

/* The bytes of the tensors that engines for tensor cores copy into their workspace. They pad channels to whole units,
 * and except on Hopper and the Blackwell cards for data centres, they round their operands to TF32 beforehand. */
static int64_t copied_bytes(const lt_cuda_profile *profile, const lt_conv_problem *p) {
    lt_conv_problem padded = with_whole_units(p);
    bool rounds = p->tensor_cores && p->dtype == LT_F32 && (profile->capability < 90 || profile->capability >= 120);
    int64_t elements = 0;
    for (int tensor = LT_CONV_X; tensor <= LT_CONV_Y; tensor++) {
        int64_t own = lt_conv_elements(&padded, tensor);
        elements += own != lt_conv_elements(p, tensor) || (rounds && tensor != p->result) ? own : 0;
    }
    return elements * lt_dtype_bytes(p->dtype);
}

static int64_t allowance(const lt_cuda_profile *profile, const lt_conv_problem *p) {
    int64_t filter_bytes = lt_conv_elements(p, LT_CONV_W) * (int64_t)sizeof(float);
    int64_t splits = p->result == LT_CONV_W ? lt_min(SPLIT_PARTS * filter_bytes, MOST_SPLIT_BYTES) : 0;
    return SMALL_WORKSPACE + splits + copied_bytes(profile, p);
}

double lt_conv_seconds(const lt_cuda_device *device, const lt_conv_problem *p) {
    const lt_cuda_profile *profile = &device->profile;
    const double *speeds = profile->multiply_adds_per_second;
    lt_cuda_math math = !p->tensor_cores ? LT_CUDA_FP32 : p->dtype == LT_F32 ? LT_CUDA_TF32 : LT_CUDA_HALF;
    /* Too few channels leave a part of each engine's tile idle, but no engine is slower than the plain kernel. */
    double filled = (double)lt_min(p->inputs, 8) / 8 * (double)lt_min(p->outputs, 16) / 16;
    double speed = speeds[math] * filled > speeds[LT_CUDA_PLAIN] ? speeds[math] * filled : speeds[LT_CUDA_PLAIN];
    return lt_conv_multiply_adds(p) / speed + 2 * (double)copied_bytes(profile, p) / profile->bytes_per_second;
}

static void set_axis(lt_conv_problem *p, int at, const lt_product_axis *axis, const int64_t input[2],
                     const int64_t output[2]) {
    p->input[at] = input[1] - input[0];
    p->output[at] = output[1] - output[0];
    p->taps[at] = axis->taps;
    p->stride[at] = axis->stride;
    p->dilation[at] = axis->dilation;
    p->pad_before[at] = input[0] - lt_product_source(axis, output[0], 0);
    p->pad_after[at] = lt_product_source(axis, output[1] - 1, axis->taps - 1) + 1 - input[1];
}

lt_conv_problem lt_conv_problem_of(const lt_cuda_device *device, const lt_product *product, const lt_region *input,
                                   const lt_region *output, lt_conv_tensor result, lt_dtype dtype) {
    int last = product->axes;
    int64_t columns = output->hi[last] - output->lo[last];
    lt_conv_problem p = {.result = result, .tensors = LT_CONV_BIAS, .dtype = dtype};
    p.samples = output->hi[0] - output->lo[0];
    p.groups = product->groups > 1 ? columns / product->outputs : 1;
    p.inputs = (input->hi[last] - input->lo[last]) / p.groups;
    p.outputs = columns / p.groups;
    /* Tensor cores would pad a depthwise filter with zeros, through which a NaN reaches other channels. */
    bool depthwise = p.groups > 1 && p.inputs == 1;
    p.tensor_cores = !depthwise && (dtype != LT_F32 || lt_takes_tf32(device, product));
    for (int at = 0; at < LT_CONV_MAX_AXES; at++) {
        int axis = at + last - LT_CONV_MAX_AXES;
        if (axis < 1)
            set_axis(&p, at, &(lt_product_axis){1, 1, 1, 0}, (int64_t[]){0, 1}, (int64_t[]){0, 1});
        else
            set_axis(&p, at, &product->axis[axis], (int64_t[]){input->lo[axis], input->hi[axis]},
                     (int64_t[]){output->lo[axis], output->hi[axis]});
    }
    p.workspace_bytes = allowance(&device->profile, &p);
    return p;
}
