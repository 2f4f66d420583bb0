/* Divides a call's region among threads, and models the time that this takes. */
#ifndef LT_BACKENDS_CPU_PARALLEL_H
#define LT_BACKENDS_CPU_PARALLEL_H

#include "backends/cpu/kernels/convert.h"
#include "graph/backend.h"

#define LT_ALL_AXES (~0U)

/* Returns the time of a call whose work would take `seconds` on one thread. It includes the overheads, and assumes that
 * the work is divided as lt_part_count says. */
double lt_call_seconds(const lt_machine *machine, double seconds);

/* Returns the extra time of a region that covers only part of an inner axis of `whole`. It then lies in memory as many
 * runs, and each is fetched and handled separately. */
double lt_cut_rows_seconds(const lt_machine *machine, const lt_shape *whole, const lt_shape *extent);

/* The fraction of a vector operation's time that falls on one element. */
static inline double lt_vector_share(const lt_machine *machine) {
    return machine->hardware.isa == LT_ISA_AVX512 ? 0.09
           : machine->hardware.isa == LT_ISA_AVX2 ? 0.125
           : machine->hardware.isa == LT_ISA_NEON ? 0.25
                                                  : 0.8;
}

/* The type in which a call stores its results, with the flag for overflows. */
static inline lt_narrowing lt_narrowing_of(const lt_call *call) {
    return (lt_narrowing){call->node->dtype, call->overflowed};
}

/* Returns an upper bound on the threads that a call uses, if its work takes at most `seconds` on one thread. It is 1 if
 * waking other threads does not pay. Use it to size the scratch. */
int lt_call_threads(const lt_machine *machine, double seconds);

/* Returns the number of parts into which to divide work that takes `seconds` on one thread. */
int64_t lt_part_count(const lt_call *call, double seconds);

/* A region that is cut into a grid of `count` parts, with `pieces[i]` of them along axis i. The parts are numbered in
 * row-major order. */
typedef struct lt_division {
    const lt_region *region;
    int64_t count, pieces[LT_MAX_RANK];
} lt_division;

/* Cuts a region into about `count` parts, along the outermost axes first. It cuts axis i only if bit i of `axes` is
 * set. If those axes are long enough, every part is less than twice as large as an even share. */
lt_division lt_divide(const lt_region *region, unsigned axes, int64_t count);
lt_region lt_division_part(const lt_division *division, int64_t number);

typedef void (*lt_part_work)(void *context, const lt_region *part, int thread);

/* Runs `work` in parallel on the parts that lt_divide gives. A single part runs on the calling thread, as thread 0. */
void lt_for_parts(lt_threads *threads, const lt_region *region, unsigned axes, int64_t count, lt_part_work work,
                  void *context);

#endif
