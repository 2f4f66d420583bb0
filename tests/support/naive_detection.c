#include <math.h>

#include "ops/detection/detection.h"
#include "support/naive.h"

static void ends_of(const double *box, int axis, bool centred, double *lo, double *hi) {
    *lo = centred ? box[axis] - box[axis + 2] / 2 : fmin(box[axis], box[axis + 2]);
    *hi = centred ? box[axis] + box[axis + 2] / 2 : fmax(box[axis], box[axis + 2]);
}

static double intersection_over_union(const double *a, const double *b, bool centred) {
    double shared = 1, area_a = 1, area_b = 1;
    for (int axis = 0; axis < 2; axis++) {
        double lo_a, hi_a, lo_b, hi_b;
        ends_of(a, axis, centred, &lo_a, &hi_a);
        ends_of(b, axis, centred, &lo_b, &hi_b);
        shared *= fmax(fmin(hi_a, hi_b) - fmax(lo_a, lo_b), 0);
        area_a *= hi_a - lo_a;
        area_b *= hi_b - lo_b;
    }
    return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

static void suppress_class(const lt_suppress_attrs *attrs, const double *boxes, const double *scores, int64_t count,
                           double *out) {
    bool *gone = test_calloc((size_t)count + 1, sizeof *gone);
    for (int64_t place = 0; place < attrs->limit; place++) {
        int64_t best = -1;
        for (int64_t i = 0; i < count; i++)
            if (!gone[i] && scores[i] > attrs->score && (best < 0 || scores[i] > scores[best]))
                best = i;
        out[place] = (double)best;
        for (int64_t i = 0; i < count && best >= 0; i++)
            gone[i] |= i == best ||
                       (float)intersection_over_union(boxes + 4 * best, boxes + 4 * i, attrs->centred) > attrs->overlap;
    }
    test_free(gone);
}

void naive_suppress(const lt_node *node, double *const *values, double *out) {
    const int64_t *dims = node->inputs[1]->shape.dims;
    for (int64_t line = 0; line < dims[0] * dims[1]; line++)
        suppress_class(node->attrs, values[node->inputs[0]->id] + line / dims[1] * dims[2] * 4,
                       values[node->inputs[1]->id] + line * dims[2], dims[2], out + line * node->shape.dims[2]);
}

/* Returns the sum or the maximum of the four weighted corners around a point. `index` gives the sample and the
 * channel. */
static double sample_at(const lt_node *node, double *const *values, int64_t *index, const double *point) {
    const lt_node *features = node->inputs[0];
    bool maximum = ((const lt_roi_align_attrs *)node->attrs)->maximum;
    double result = maximum ? -INFINITY : 0;
    for (int corner = 0; corner < 4; corner++) {
        double weight = 1;
        for (int axis = 0; axis < 2; axis++) {
            double size = (double)features->shape.dims[1 + axis], at = fmin(fmax(point[axis], 0), size - 1);
            if (point[axis] < -1 || point[axis] > size)
                return 0;
            bool upper = corner >> axis & 1;
            index[1 + axis] = (int64_t)fmin(floor(at) + upper, size - 1);
            weight *= upper ? at - floor(at) : 1 - (at - floor(at));
        }
        double term = weight * naive_at(values, features, index);
        result = maximum ? fmax(result, term) : result + term;
    }
    return result;
}

static double pool_bin(const lt_node *node, double *const *values, const int64_t *bin) {
    const lt_roi_align_attrs *attrs = node->attrs;
    const double *box = values[node->inputs[1]->id] + 4 * bin[0];
    double start[2], spacing[2];
    int64_t samples[2], index[LT_MAX_RANK] = {(int64_t)values[node->inputs[2]->id][bin[0]], 0, 0, bin[3]};
    for (int axis = 0; axis < 2; axis++) {
        double length = (box[3 - axis] - box[1 - axis]) * attrs->scale;
        double bin_size = (attrs->half_pixel ? length : fmax(length, 1)) / (double)node->shape.dims[1 + axis];
        samples[axis] = attrs->samples ? attrs->samples : (int64_t)ceil(bin_size);
        if (samples[axis] <= 0)
            return 0;
        start[axis] = box[1 - axis] * attrs->scale - (attrs->half_pixel ? 0.5 : 0) + (double)bin[1 + axis] * bin_size;
        spacing[axis] = bin_size / (double)samples[axis];
    }
    double sum = 0, largest = -INFINITY;
    for (int64_t y = 0; y < samples[0]; y++)
        for (int64_t x = 0; x < samples[1]; x++) {
            double point[] = {start[0] + ((double)y + 0.5) * spacing[0], start[1] + ((double)x + 0.5) * spacing[1]};
            double value = sample_at(node, values, index, point);
            sum += value;
            largest = fmax(largest, value);
        }
    return attrs->maximum ? largest : sum / (double)(samples[0] * samples[1]);
}

void naive_roi_align(const lt_node *node, double *const *values, double *out) {
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t bin[LT_MAX_RANK];
        naive_index(&node->shape, i, bin);
        out[i] = pool_bin(node, values, bin);
    }
}

/* RoI align is linear, and treats all channels alike. So pooling a one-channel image with a single 1 shows how much
 * each bin takes from that pixel. */
void naive_roi_align_gradient(const lt_node *node, double *const *values, double *out) {
    const lt_node *gradient = node->inputs[0];
    int64_t channels = node->shape.dims[3], pixels = lt_shape_elements(&node->shape) / channels;
    int64_t bins = lt_shape_elements(&gradient->shape) / channels;
    lt_node image = {.shape = node->shape}, boxes = {.id = 1}, owners = {.id = 2},
            *inputs[] = {&image, &boxes, &owners};
    lt_node forward = {
        .attrs = &((const lt_roi_gradient_attrs *)node->attrs)->sampling, .inputs = inputs, .shape = gradient->shape};
    image.shape.dims[3] = forward.shape.dims[3] = 1;
    double *unit = test_calloc((size_t)(pixels + bins), sizeof *unit), *weights = unit + pixels;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        unit[pixel] = 1;
        naive_roi_align(&forward, (double *[]){unit, values[node->inputs[1]->id], values[node->inputs[2]->id]},
                        weights);
        unit[pixel] = 0;
        for (int64_t i = 0; i < bins * channels; i++)
            out[pixel * channels + i % channels] += weights[i / channels] * values[gradient->id][i];
    }
    test_free(unit);
}
