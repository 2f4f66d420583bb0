/* The partial results of the reductions. One of all zeros has no terms. Each takes terms of the type NUMBER by `add`,
 * and other partial results by `merge`. A sum and a variance have a faster form, `Quick`, for a short run of floats. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/reduce/arguments.h"

using rules = lt_cuda_reduce_arguments;
using wide = either<is_real<NUMBER>, double, u64>; /* Integers wrap around. */

/* Most cards are 64 times slower in double precision. So float terms are summed as pairs of floats, whose second
 * collects the rounding errors of the first (Knuth's two-sum). */
struct pair {
    float high, low;

    INLINE void add(float term, float error = 0) {
        const float sum = high + term, share = sum - high;
        low += (high - (sum - share)) + (term - share) + error;
        high = sum;
    }

    INLINE double value() const {
        return (double)high + low;
    }
};

struct sum {
    wide total;
    i64 count;

    INLINE void merge(const rules &, const sum &other) {
        total += other.total;
        count += other.count;
    }

    INLINE void add(const rules &a, NUMBER term, i64) {
        merge(a, {(wide)term, 1});
    }

    INLINE auto result(const lt_cuda_reduced &rule) const {
        using number = either<is_real<NUMBER>, double, NUMBER>;
        return rule.averages ? (number)total / (number)count : (number)total;
    }

    struct Quick {
        pair total;
        int count;

        INLINE void add(const rules &, float term, i64) {
            total.add(term);
            count++;
        }

        INLINE bool finish(sum &whole) const {
            whole = {(wide)total.value(), count};
            return is_finite(total.low);
        }
    };
};

struct product {
    wide total;
    i64 count;

    INLINE void merge(const rules &, const product &other) {
        total = count == 0 ? other.total : other.count == 0 ? total : total * other.total;
        count += other.count;
    }

    INLINE void add(const rules &a, NUMBER term, i64) {
        merge(a, {(wide)term, 1});
    }

    INLINE wide result(const lt_cuda_reduced &) const {
        return total;
    }
};

struct variance {
    double mean, squares;
    i64 count;

    /* The pairwise update of Chan, Golub and LeVeque. */
    INLINE void merge(const rules &, const variance &other) {
        if (count == 0 || other.count == 0) {
            *this = count == 0 ? other : *this;
            return;
        }
        const double gap = other.mean - mean, share = (double)other.count / (double)(count + other.count);
        mean += gap * share;
        squares += other.squares + gap * gap * share * (double)count;
        count += other.count;
    }

    /* A term that is not finite makes the squares NaN. */
    INLINE void add(const rules &a, NUMBER term, i64) {
        merge(a, {(double)term, (double)term - (double)term, 1});
    }

    INLINE double result(const lt_cuda_reduced &) const {
        return squares / (double)count;
    }

    /* It sums the deviations from its first term, and their squares, each with its rounding error. */
    struct Quick {
        pair deviations, squares;
        float origin;
        int count;

        INLINE void add(const rules &, float term, i64) {
            origin = count++ == 0 ? term : origin;
            pair deviation = {term, 0};
            deviation.add(-origin);
            const float square = deviation.high * deviation.high;
            deviations.add(deviation.high, deviation.low);
            squares.add(square, fmaf(2 * deviation.high, deviation.low, fmaf(deviation.high, deviation.high, -square)));
        }

        INLINE bool finish(variance &whole) const {
            const double total = deviations.value(), shift = count ? total / count : 0;
            whole = {origin + shift, greater(squares.value() - total * shift, 0.0), count};
            return is_finite(squares.low);
        }
    };
};

/* NaN beats every number. Equal values are ranked by their indices, so the order of merging does not matter. */
struct extreme {
    NUMBER value;
    i64 index, count;

    static INLINE bool beats(const rules &a, NUMBER x, NUMBER y) {
        return y == y && !(a.seeks_least ? x >= y : x <= y);
    }

    INLINE void merge(const rules &a, const extreme &other) {
        const bool wins_tie = (other.index > index) == (a.prefers_last != 0);
        const bool wins = wins_tie ? !beats(a, value, other.value) : beats(a, other.value, value);
        if (other.count != 0 && (count == 0 || wins))
            *this = other;
    }

    INLINE void add(const rules &a, NUMBER term, i64 at) {
        merge(a, {term, at, 1});
    }

    INLINE NUMBER result(const lt_cuda_reduced &) const {
        return value;
    }
};
