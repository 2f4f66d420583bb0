/* cmocka, with the headers that it expects before it, and seeded random numbers. */
#ifndef LT_TESTS_TESTING_H
#define LT_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A random generator. Initialise one as `(rng){seed}`. */
typedef struct rng {
    uint64_t state;
} rng;

/* From `lo` to `hi`, both included. */
int64_t random_int(rng *random, int64_t lo, int64_t hi);
double random_real(rng *random, double lo, double hi);
bool random_chance(rng *random, double probability);

/* How many seeded cases to try: `count`, or LOWTIDE_TEST_PERCENT of it, rounded up. */
int case_count(int count);

/* Skips the test if LOWTIDE_TEST_PERCENT is below 25. It is for the few tests whose only case takes minutes under
 * emulation. */
void skip_if_quick(void);

#endif
