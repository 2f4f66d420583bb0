#include "backends/cpu/limit.h"

#include "backends/cpu/kernels/limit.h"

#define ROUNDS 10
#define ITEMS_PER_THREAD 32
#define REPEATS 100000

static void spin(void *context, int64_t item, int thread) {
    (void)item, (void)thread;
    const lt_limit_kernels *kernels = context;
    volatile float result = kernels->spin(REPEATS, 0.5F);
    (void)result;
}

double lt_cpu_multiply_add_limit(const lt_hardware *hardware, lt_threads *threads) {
    lt_limit_kernels kernels = *LT_TABLE_FOR(lt_limit, hardware->isa);
    int64_t items = (int64_t)ITEMS_PER_THREAD * hardware->threads;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = lt_now();
        lt_parallel_for(threads, items, spin, &kernels);
        double rate = (double)(items * REPEATS * kernels.multiply_adds) / (lt_now() - start);
        best = rate > best ? rate : best;
    }
    return best;
}
