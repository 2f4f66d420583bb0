/* What the primitives that are bound by memory share: dividing a region among threads, and walking it through
 * several views at once in rows that are as long as the views allow. */
#ifndef LT_BACKENDS_CPU_PARALLEL_H
#define LT_BACKENDS_CPU_PARALLEL_H

#include "backends/cpu/kernels/convert.h"
#include "graph/backend.h"

#define LT_ALL_AXES (~0U)

/* The time of a call whose work takes `seconds` on one thread, if it is divided as lt_part_count says. */
double lt_call_seconds(const lt_machine *machine, double seconds);

/* What to add to that where `extent` cuts the last axis of `whole`: rows then seldom adjoin, and each is fetched and
 * handled by itself. */
double lt_cut_rows_seconds(const lt_shape *whole, const lt_shape *extent);

/* The part of a vector operation's time that falls on one element. */
static inline double lt_vector_share(const lt_machine *machine) {
    return machine->hardware.isa == LT_ISA_AVX512 ? 0.09
           : machine->hardware.isa == LT_ISA_AVX2 ? 0.125
           : machine->hardware.isa == LT_ISA_NEON ? 0.25
                                                  : 0.8;
}

/* How a call stores its results. */
static inline lt_narrowing lt_narrowing_of(const lt_call *call) {
    return (lt_narrowing){call->node->dtype, call->overflowed};
}

/* How many threads a call with that much work may use, or would with less: 1 where waking others does not pay. */
int lt_call_threads(const lt_machine *machine, double seconds);

/* Into how many parts to divide that much work. */
int64_t lt_part_count(const lt_call *call, double seconds);

/* A region in `count` parts, numbered in row-major order. None is twice as large as was asked for, if `axes` allow. */
typedef struct lt_division {
    const lt_region *region;
    int64_t count, pieces[LT_MAX_RANK];
} lt_division;

/* About `count` parts, cut only along `axes` (bit i for axis i), outermost first. */
lt_division lt_divide(const lt_region *region, unsigned axes, int64_t count);
lt_region lt_division_part(const lt_division *division, int64_t number);

typedef void (*lt_part_work)(void *context, const lt_region *part, int thread);

/* Runs `work` on the parts that lt_divide gives. A single part runs on the caller, as thread 0. */
void lt_for_parts(lt_threads *threads, const lt_region *region, unsigned axes, int64_t count, lt_part_work work,
                  void *context);

#endif
