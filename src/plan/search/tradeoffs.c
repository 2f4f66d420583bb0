#include "plan/search/tradeoffs.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/integers.h"

/* The estimates cannot tell times apart within this factor. */
#define ABOUT_EQUAL 1.02

/* Puts `point` in place of those from `first` up to, but without, `end`. */
static void replace(lt_tradeoffs *curve, int first, int end, lt_tradeoff point) {
    /* The curve is full, so the new point takes the place of a neighbour. */
    if (first == end && curve->count == LT_MAX_TRADEOFFS)
        first > 0 ? first-- : end++;
    memmove(&curve->points[first + 1], &curve->points[end], (size_t)(curve->count - end) * sizeof point);
    curve->points[first] = point;
    curve->count += 1 - (end - first);
}

/* The number of points that take at most `bytes`. */
static int count_within(const lt_tradeoffs *curve, int64_t bytes) {
    int count = 0;
    while (count < curve->count && curve->points[count].bytes <= bytes)
        count++;
    return count;
}

/* The first point from `at` on that is clearly faster than `seconds`. */
static int next_faster(const lt_tradeoffs *curve, int at, double seconds) {
    while (at < curve->count && curve->points[at].seconds * ABOUT_EQUAL >= seconds)
        at++;
    return at;
}

void lt_tradeoffs_offer(lt_tradeoffs *curve, lt_tradeoff point) {
    int end = count_within(curve, point.bytes);
    if (end == 0 || curve->points[end - 1].seconds > point.seconds * ABOUT_EQUAL)
        replace(curve, count_within(curve, point.bytes - 1), next_faster(curve, end, point.seconds), point);
}

void lt_tradeoffs_start_at(lt_tradeoffs *curve, lt_tradeoff floor) {
    replace(curve, 0, next_faster(curve, count_within(curve, floor.bytes), floor.seconds), floor);
}

void lt_tradeoffs_settle(lt_tradeoffs *curve, lt_tradeoff point, int64_t limit) {
    int first = count_within(curve, point.bytes - 1);
    /* The first point is the floor, which is no estimate. */
    while (first > 1 && curve->points[first - 1].seconds <= point.seconds * ABOUT_EQUAL)
        first--;
    replace(curve, first, next_faster(curve, count_within(curve, lt_max(limit, point.bytes)), point.seconds), point);
}

void lt_tradeoffs_append(lt_tradeoffs *total, const lt_tradeoffs *phase) {
    lt_tradeoffs before = *total;
    if (before.count == 0) {
        *total = *phase;
        return;
    }
    total->count = 0;
    for (int i = 0; i < before.count + phase->count; i++) {
        int64_t bytes = i < before.count ? before.points[i].bytes : phase->points[i - before.count].bytes;
        int a = count_within(&before, bytes), b = count_within(phase, bytes);
        if (a > 0 && b > 0)
            lt_tradeoffs_offer(total,
                               (lt_tradeoff){bytes, before.points[a - 1].seconds + phase->points[b - 1].seconds});
    }
}

void lt_tradeoffs_thin(lt_tradeoffs *curve, int steps, int64_t kept_bytes) {
    if (curve->count <= steps)
        return;
    lt_tradeoff *points = curve->points;
    double factor = pow(points[0].seconds / points[curve->count - 1].seconds, 1.0 / steps);
    int kept = 1;
    for (int i = 1; i < curve->count; i++)
        if (i == curve->count - 1 || points[i].bytes == kept_bytes ||
            points[i].seconds * factor <= points[kept - 1].seconds)
            points[kept++] = points[i];
    curve->count = kept;
}
