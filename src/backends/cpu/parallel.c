#include "backends/cpu/parallel.h"

#define CALL_SECONDS 0.3e-6
#define FORK_SECONDS 1.5e-6
#define THREAD_SECONDS 0.25e-6 /* What each thread adds to a fork, since they all get and return a cache line. */
#define PART_SECONDS 4e-6      /* The least work that is worth handing to another thread. */
#define CUT_ROW_SECONDS 2.5e-9
#define MISS_SECONDS 60e-9 /* To start reading or writing at an address that the processor has not foreseen. */
#define PARTS_PER_THREAD 4

static int64_t parts_for(const lt_machine *machine, double seconds) {
    if (machine->hardware.threads <= 1 || seconds < 2 * PART_SECONDS)
        return 1;
    int most = machine->hardware.threads * PARTS_PER_THREAD;
    if (seconds >= most * PART_SECONDS)
        return most;
    int parts = (int)(seconds / PART_SECONDS);
    return parts < machine->hardware.threads ? parts : parts - parts % machine->hardware.threads;
}

double lt_call_seconds(const lt_machine *machine, double seconds) {
    int64_t busy = lt_min(parts_for(machine, seconds), machine->hardware.threads);
    return CALL_SECONDS + (busy > 1 ? FORK_SECONDS + THREAD_SECONDS * (double)busy + seconds / (double)busy : seconds);
}

double lt_cut_rows_seconds(const lt_machine *machine, const lt_shape *whole, const lt_shape *extent) {
    int last = extent->rank - 1, cut = last;
    while (cut > 0 && extent->dims[cut] >= whole->dims[cut])
        cut--;
    double runs = 1;
    for (int axis = 0; axis < cut; axis++)
        runs *= (double)extent->dims[axis];
    if (runs <= 1)
        return 0;
    double bytes = (double)lt_shape_elements(whole) * sizeof(float);
    double missed = bytes / (bytes + lt_cache_bytes(&machine->hardware));
    return runs * (CUT_ROW_SECONDS + (cut < last ? missed * MISS_SECONDS / machine->hardware.threads : 0));
}

int lt_call_threads(const lt_machine *machine, double seconds) {
    return parts_for(machine, seconds) > 1 ? machine->hardware.threads : 1;
}

int64_t lt_part_count(const lt_call *call, double seconds) {
    return call->threads ? parts_for(call->machine, seconds) : 1;
}

lt_division lt_divide(const lt_region *region, unsigned axes, int64_t count) {
    lt_division division = {.region = region, .count = 1};
    for (int axis = 0; axis < region->rank && division.count < count; axis++) {
        int64_t most = axes >> axis & 1 ? region->hi[axis] - region->lo[axis] : 1;
        division.pieces[axis] = lt_max(lt_min(lt_ceil_div(count, division.count), most), 1);
        division.count *= division.pieces[axis];
    }
    return division;
}

/* Returns the start of a piece, when `extent` is cut into `pieces` nearly equal pieces. */
static int64_t piece_start(int64_t extent, int64_t pieces, int64_t piece) {
    return extent / pieces * piece + extent % pieces * piece / pieces;
}

lt_region lt_division_part(const lt_division *division, int64_t number) {
    lt_region part = *division->region;
    for (int axis = part.rank - 1; axis >= 0; axis--) {
        int64_t pieces = division->pieces[axis];
        if (pieces <= 1)
            continue;
        int64_t lo = part.lo[axis], extent = part.hi[axis] - lo, piece = number % pieces;
        part.lo[axis] = lo + piece_start(extent, pieces, piece);
        part.hi[axis] = lo + piece_start(extent, pieces, piece + 1);
        number /= pieces;
    }
    return part;
}

typedef struct shared_work {
    lt_division division;
    lt_part_work work;
    void *context;
} shared_work;

static void run_part(void *context, int64_t item, int thread) {
    const shared_work *shared = context;
    lt_region part = lt_division_part(&shared->division, item);
    shared->work(shared->context, &part, thread);
}

void lt_for_parts(lt_threads *threads, const lt_region *region, unsigned axes, int64_t count, lt_part_work work,
                  void *context) {
    shared_work shared = {lt_divide(region, axes, count), work, context};
    if (shared.division.count == 1)
        work(context, region, 0);
    else
        lt_parallel_for(threads, shared.division.count, run_part, &shared);
}
