#include "backends/cpu/kernels/accumulator.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"

void lt_accumulate_each(lt_reducer reducer, const char *terms, int64_t stride, int64_t count,
                        lt_accumulator *accumulators) {
    lt_number numbers[LT_ACCUMULATOR_BATCH];
    if (stride == lt_dtype_bytes(reducer.dtype))
        lt_widen(reducer.dtype, terms, numbers, count);
    else
        for (int64_t i = 0; i < count; i++)
            lt_widen(reducer.dtype, terms + i * stride, &numbers[i], 1);
    if (reducer.reduction == LT_REDUCE_VARIANCE)
        lt_convert(reducer.dtype, LT_F64, numbers, count);
    for (int64_t i = 0; i < count; i++) {
        accumulators[i] = (lt_accumulator){.value = numbers[i], .count = 1};
        if (reducer.reduction == LT_REDUCE_VARIANCE && !isfinite(numbers[i].real))
            accumulators[i].detail.real = NAN;
    }
}

/* The pairwise update of a variance by Chan, Golub and LeVeque. It avoids catastrophic cancellation. */
static void merge_moments(lt_accumulator *into, const lt_accumulator *from) {
    double gap = from->value.real - into->value.real;
    double share = (double)from->count / (double)(into->count + from->count);
    into->value.real += gap * share;
    into->detail.real += from->detail.real + gap * gap * share * (double)into->count;
}

static bool is_more_extreme(lt_reducer reducer, lt_number a, lt_number b) {
    bool least = lt_reduction_seeks_least(reducer.reduction);
    if (!lt_dtype_is_float(reducer.dtype))
        return least ? lt_integer_less(reducer.dtype, a, b) : lt_integer_less(reducer.dtype, b, a);
    return !isnan(b.real) && !(least ? a.real >= b.real : a.real <= b.real);
}

static void merge_extremes(lt_reducer reducer, lt_accumulator *into, const lt_accumulator *from) {
    bool wins_tie = lt_reduction_finds_index(reducer.reduction) &&
                    (from->detail.integer > into->detail.integer) == lt_reduction_prefers_last(reducer.reduction);
    if (wins_tie ? !is_more_extreme(reducer, into->value, from->value)
                 : is_more_extreme(reducer, from->value, into->value)) {
        into->value = from->value;
        into->detail = from->detail;
    }
}

static inline void merge_values(lt_reducer reducer, lt_accumulator *into, const lt_accumulator *from) {
    switch (reducer.reduction) {
    case LT_REDUCE_SUM:
    case LT_REDUCE_MEAN:
        if (lt_dtype_is_float(reducer.dtype))
            into->value.real += from->value.real;
        else
            into->value.bits += from->value.bits;
        break;
    case LT_REDUCE_PRODUCT:
        if (lt_dtype_is_float(reducer.dtype))
            into->value.real *= from->value.real;
        else
            into->value.bits *= from->value.bits;
        break;
    case LT_REDUCE_VARIANCE:
        merge_moments(into, from);
        break;
    default:
        merge_extremes(reducer, into, from);
    }
}

void lt_merge_accumulators(lt_reducer reducer, lt_accumulator *into, int64_t step, const lt_accumulator *from,
                           int64_t count, int64_t first_index) {
    uint64_t shift = lt_reduction_finds_index(reducer.reduction) ? (uint64_t)first_index : 0;
    for (int64_t i = 0; i < count; i++) {
        lt_accumulator *target = &into[i * step], next = from[i];
        next.detail.bits += shift;
        if (target->count == 0) {
            *target = next;
            continue;
        }
        merge_values(reducer, target, &next);
        target->count += next.count;
    }
}

static lt_number mean_of(lt_dtype dtype, const lt_accumulator *accumulator) {
    if (lt_dtype_is_float(dtype))
        return (lt_number){.real = accumulator->value.real / (double)accumulator->count};
    if (dtype == LT_U64)
        return (lt_number){.bits = accumulator->value.bits / (uint64_t)accumulator->count};
    return (lt_number){.integer = accumulator->value.integer / accumulator->count};
}

static void finish_batch(lt_reducer reducer, const lt_accumulator *accumulators, int64_t count, void *results) {
    lt_number numbers[LT_ACCUMULATOR_BATCH];
    bool finds_index = lt_reduction_finds_index(reducer.reduction);
    if (reducer.reduction == LT_REDUCE_MEAN) {
        for (int64_t i = 0; i < count; i++)
            numbers[i] = mean_of(reducer.dtype, &accumulators[i]);
    } else if (reducer.reduction == LT_REDUCE_VARIANCE) {
        for (int64_t i = 0; i < count; i++)
            numbers[i].real = accumulators[i].detail.real / (double)accumulators[i].count;
        lt_convert(LT_F64, reducer.dtype, numbers, count);
    } else {
        for (int64_t i = 0; i < count; i++)
            numbers[i] = finds_index ? accumulators[i].detail : accumulators[i].value;
    }
    lt_narrow(finds_index ? LT_I64 : reducer.dtype, numbers, results, count);
}

void lt_finish_accumulators(lt_reducer reducer, const lt_accumulator *accumulators, int64_t count, void *results) {
    int64_t bytes = lt_dtype_bytes(lt_reduction_finds_index(reducer.reduction) ? LT_I64 : reducer.dtype);
    if (accumulators[0].count == 0)
        for (int64_t i = 0; i < count; i++)
            lt_store_identity(reducer.reduction, reducer.dtype, (char *)results + i * bytes);
    else
        for (int64_t i = 0; i < count; i += LT_ACCUMULATOR_BATCH)
            finish_batch(reducer, accumulators + i, lt_min(count - i, LT_ACCUMULATOR_BATCH),
                         (char *)results + i * bytes);
}
