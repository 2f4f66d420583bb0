/* Measures the processor's multiply-add limit, against which a profile is read. */
#include "backends/cpu/kernels/limit.h"
#include "session/session.h"

#define ROUNDS 10
#define ITEMS_PER_THREAD 32
#define REPEATS 100000

static void spin(void *context, int64_t item, int thread) {
    (void)item, (void)thread;
    const lt_limit_kernels *kernels = context;
    volatile float result = kernels->spin(REPEATS, 0.5F);
    (void)result;
}

double lt_session_multiply_add_limit(lt_session *session) {
    if (!session)
        return 0;
    lt_limit_kernels kernels = *LT_TABLE_FOR(lt_limit, session->machine.hardware.isa);
    int64_t items = ITEMS_PER_THREAD * session->machine.hardware.threads;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = lt_now();
        lt_parallel_for(session->threads, items, spin, &kernels);
        double rate = (double)(items * REPEATS * kernels.multiply_adds) / (lt_now() - start);
        best = rate > best ? rate : best;
    }
    return best;
}
