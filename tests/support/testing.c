#include "support/testing.h"

#include <stdlib.h>

/* SplitMix64. */
static uint64_t next_bits(rng *random) {
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

int64_t random_int(rng *random, int64_t lo, int64_t hi) {
    return lo + (int64_t)(next_bits(random) % (uint64_t)(hi - lo + 1));
}

double random_real(rng *random, double lo, double hi) {
    return lo + (hi - lo) * (double)(next_bits(random) >> 11) * 0x1p-53;
}

bool random_chance(rng *random, double probability) {
    return random_real(random, 0, 1) < probability;
}

int case_count(int count) {
    const char *text = getenv("LOWTIDE_TEST_PERCENT");
    int64_t percent = text && *text ? strtol(text, NULL, 10) : 100;
    assert_in_range(percent, 1, 10000);
    return (int)((count * percent + 99) / 100);
}

void skip_if_quick(void) {
    if (case_count(100) < 25)
        skip();
}
