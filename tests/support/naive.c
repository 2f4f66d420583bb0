#include "support/naive.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/evaluate.h"

/* The 16-bit floats, by the width of their fraction. */
enum { F16_FRACTION = 10, BF16_FRACTION = 7, SIGN_BIT = 0x8000 };

static double decode_half(unsigned bits, int fraction_bits) {
    int top = (1 << (15 - fraction_bits)) - 1, one = 1 << fraction_bits;
    int exponent = (int)(bits >> fraction_bits) & top, fraction = (int)bits & (one - 1);
    double size = ldexp(exponent ? one + fraction : 2 * fraction, exponent - top / 2 - fraction_bits);
    if (exponent == top)
        size = fraction ? NAN : INFINITY;
    return bits & SIGN_BIT ? -size : size;
}

static uint16_t encode_half(double value, int fraction_bits) {
    int top = (1 << (15 - fraction_bits)) - 1, bias = top / 2, infinity = top << fraction_bits;
    int bits = isnan(value) ? infinity | 1 << (fraction_bits - 1) : infinity;
    if (isfinite(value)) {
        int exponent = (int)lt_max(ilogb(value), 1 - bias);
        int steps = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
        bits = (int)lt_min(((exponent + bias - 1) << fraction_bits) + steps, infinity);
    }
    return (uint16_t)(signbit(value) ? bits | SIGN_BIT : bits);
}

#define PLAIN_TYPES(X)                                                                                                 \
    X(LT_F32, float)                                                                                                   \
    X(LT_F64, double)                                                                                                  \
    X(LT_I8, int8_t)                                                                                                   \
    X(LT_I16, int16_t)                                                                                                 \
    X(LT_I32, int32_t)                                                                                                 \
    X(LT_I64, int64_t)                                                                                                 \
    X(LT_U8, uint8_t)                                                                                                  \
    X(LT_U16, uint16_t)                                                                                                \
    X(LT_U32, uint32_t)                                                                                                \
    X(LT_U64, uint64_t)                                                                                                \
    X(LT_BOOL, uint8_t)

double naive_load(lt_dtype dtype, const void *array, int64_t position) {
#define LOAD(name, type)                                                                                               \
    case name:                                                                                                         \
        return (double)((const type *)array)[position];
    switch (dtype) {
        PLAIN_TYPES(LOAD)
    default:
        return decode_half(((const uint16_t *)array)[position], dtype == LT_F16 ? F16_FRACTION : BF16_FRACTION);
    }
}

void naive_store(lt_dtype dtype, void *array, int64_t position, double value) {
#define STORE(name, type)                                                                                              \
    case name:                                                                                                         \
        ((type *)array)[position] = (type)value;                                                                       \
        break;
    switch (dtype) {
        PLAIN_TYPES(STORE)
    default:
        ((uint16_t *)array)[position] = encode_half(value, dtype == LT_F16 ? F16_FRACTION : BF16_FRACTION);
    }
}

double naive_round(lt_dtype dtype, double value) {
    if (dtype == LT_F16 || dtype == LT_BF16) {
        int fraction_bits = dtype == LT_F16 ? F16_FRACTION : BF16_FRACTION;
        return decode_half(encode_half(value, fraction_bits), fraction_bits);
    }
    return dtype == LT_F32 ? (float)value : value;
}

int64_t naive_position(const lt_shape *shape, const int64_t *index) {
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        position = position * shape->dims[axis] + (shape->dims[axis] == 1 ? 0 : index[axis]);
    return position;
}

void naive_index(const lt_shape *shape, int64_t position, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index[axis] = position % shape->dims[axis];
        position /= shape->dims[axis];
    }
}

static void read_leaf(const lt_node *node, const double *const *slots, lt_zone *zone, double *out) {
    const lt_source *source = lt_node_source(node);
    int64_t count = lt_shape_elements(&node->shape);
    if (source->port.slot != LT_NO_SLOT) {
        memcpy(out, slots[source->port.slot], (size_t)count * sizeof *out);
        return;
    }
    void *elements;
    lt_error error;
    if (lt_evaluate_node(node, NULL, zone, &elements, &error) != LT_OK)
        fail_msg("%s", error.message);
    for (int64_t i = 0; i < count; i++)
        out[i] = naive_load(node->dtype, elements, i);
}

static void compute(const lt_node *node, double *const *values, double *out) {
#define NAIVE(primitive)                                                                                               \
    if (strcmp(node->op->name, #primitive) == 0) {                                                                     \
        naive_##primitive(node, values, out);                                                                          \
        return;                                                                                                        \
    }
#include "support/naive_table.h"
    fail_msg("%s has no line in naive_table.h", node->op->name);
}

double *naive_evaluate(const lt_graph *graph, const lt_node *node, const double *const *slots, lt_zone *zone) {
    double **values = LT_NEW(zone, double *, node->id + 1);
    bool *wanted = LT_NEW(zone, bool, node->id + 1);
    assert_true(values && wanted);
    wanted[node->id] = true;
    for (int id = node->id; id >= 0; id--)
        for (int i = 0; wanted[id] && i < graph->nodes[id]->input_count; i++)
            wanted[graph->nodes[id]->inputs[i]->id] = true;

    for (int id = 0; id <= node->id; id++) {
        const lt_node *next = graph->nodes[id];
        if (!wanted[id] || next->op->packs)
            continue;
        values[id] = LT_NEW(zone, double, lt_shape_elements(&next->shape));
        assert_non_null(values[id]);
        if (lt_node_source(next))
            read_leaf(next, slots, zone, values[id]);
        else
            compute(next, values, values[id]);
    }
    return values[node->id];
}
