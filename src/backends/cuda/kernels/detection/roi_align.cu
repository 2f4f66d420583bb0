/* RoI align and its gradient. Positions are computed in double precision, as on the CPU. It needs the setting NUMBER.
 */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/detection/arguments.h"

using arguments = lt_cuda_roi_arguments;

enum { ROW = 1, COLUMN, CHANNEL };

constexpr double FARTHEST = 0x1p40; /* Beyond this coordinate, a double no longer tells samples apart well. */
constexpr int FEW_SAMPLES = 8;

/* The two pixels around a sample, and the weight of the second. */
struct neighbours {
    i64 low, high;
    NUMBER beyond;
};

/* One box's samples along one axis. */
struct grid {
    double start, bin_size, spacing;
    i64 samples, size;

    INLINE grid(const arguments &a, const quad<NUMBER> &box, int axis) : size(a.features[axis]) {
        const double shift = a.half_pixel ? 0.5 : 0, end = (double)box.at[2 + (axis == ROW)] * a.scale - shift;
        start = (double)box.at[axis == ROW] * a.scale - shift;
        bin_size = (a.half_pixel ? end - start : fmax(end - start, 1.0)) / (double)a.bins[axis];
        const bool is_near = fabs(start) < FARTHEST && fabs(end) < FARTHEST;
        samples = !is_near ? 0 : a.samples ? a.samples : greater<i64>((i64)ceil(bin_size), 0);
        spacing = bin_size / (double)greater<i64>(samples, 1);
    }

    /* Calls use(neighbours) for the bin's samples inside the map, and returns their number. It may leave out those that
     * touch no pixel from `lo` to before `hi`, since a huge box has a vast number of samples. */
    template <class Use> INLINE i64 visit(i64 bin, i64 lo, i64 hi, Use use) const {
        const double origin = start + (double)bin * bin_size;
        i64 first = 0, end = samples, inside = 0;
        if (samples > FEW_SAMPLES && spacing > 0) {
            first = (i64)clamped(((double)lo - 2 - origin) / spacing - 1, 0.0, (double)samples);
            end = (i64)clamped(((double)hi + 1 - origin) / spacing + 2, 0.0, (double)samples);
        }
        for (i64 i = first; i < end; i++) {
            double at = origin + ((double)i + 0.5) * spacing;
            if (at < -1 || at > (double)size)
                continue;
            at = clamped(at, 0.0, (double)(size - 1));
            use(neighbours{(i64)at, lesser((i64)at + 1, size - 1), (NUMBER)(at - floor(at))});
            inside++;
        }
        return inside;
    }

    /* Finds what a pixel weighs in a bin's mean. Returns false if the bin does not read it. */
    INLINE bool weigh(i64 bin, i64 pixel, NUMBER &weight) const {
        bool reads = false;
        weight = 0;
        visit(bin, pixel, pixel + 1, [&](neighbours n) {
            reads |= n.low == pixel || n.high == pixel;
            weight += (n.low == pixel ? 1 - n.beyond : 0) + (n.high == pixel ? n.beyond : 0);
        });
        weight /= (NUMBER)samples;
        return reads;
    }
};

/* The thread's position, in the whole output. `in` includes its channel. */
struct position {
    i64 first, row, column;
    char *out, *in;
    int lanes;

    INLINE position(const arguments &a) : out(a.output.data), in(a.input.data) {
        first = row = column = 0;
        lanes = walk(a.box, thread_number(), [&](int axis, i64 index) {
            out += offset(a.output, axis, index);
            in += axis == CHANNEL ? offset(a.input, axis, index) : 0;
            first = axis == 0 ? a.first[0] + index : first;
            row = axis == ROW ? a.first[ROW] + index : row;
            column = axis == COLUMN ? a.first[COLUMN] + index : column;
        });
    }

    INLINE quad<NUMBER> read(const arguments &a, i64 outer, i64 y, i64 x) const {
        const char *at = in + offset(a.input, 0, outer) + offset(a.input, ROW, y) + offset(a.input, COLUMN, x);
        return load_lanes<NUMBER, QUAD>(at, sizeof(NUMBER), lanes);
    }
};

/* Returns the sample that a box lies in. If that is out of range, reports it and returns -1. */
INLINE i64 owner_of(const arguments &a, i64 box) {
    const i64 owner = *(const i64 *)(a.owners.data + offset(a.owners, 0, box));
    if (owner >= 0 && owner < a.features[0])
        return owner;
    report(a.reporter, LT_CUDA_BAD_INDEX, owner, a.features[0]);
    return -1;
}

INLINE quad<NUMBER> corners_of(const arguments &a, i64 box) {
    return load_lanes<NUMBER, QUAD>(a.boxes.data + offset(a.boxes, 0, box), sizeof(NUMBER), QUAD);
}

KERNEL(roi_align, lt_cuda_roi_arguments) {
    if (thread_number() >= a.box.count)
        return;
    const position p(a);
    const i64 owner = owner_of(a, p.first);
    if (owner < 0)
        return;
    const quad<NUMBER> box = corners_of(a, p.first);
    const grid rows(a, box, ROW), columns(a, box, COLUMN);
    quad<NUMBER> sums = {}, most = {{-infinity(), -infinity(), -infinity(), -infinity()}};
    i64 inside_columns = 0;
    const i64 inside_rows = rows.visit(p.row, 0, rows.size, [&](neighbours y) {
        inside_columns = columns.visit(p.column, 0, columns.size, [&](neighbours x) {
#pragma unroll
            for (int corner = 0; corner < 4; corner++) {
                const NUMBER weight = (corner / 2 ? y.beyond : 1 - y.beyond) * (corner % 2 ? x.beyond : 1 - x.beyond);
                const quad<NUMBER> pixel = p.read(a, owner, corner / 2 ? y.high : y.low, corner % 2 ? x.high : x.low);
#pragma unroll
                for (int i = 0; i < QUAD; i++) {
                    sums.at[i] += weight * pixel.at[i];
                    most.at[i] = greater(most.at[i], weight * pixel.at[i]);
                }
            }
        });
    });
    /* The samples outside the map are zeros. */
    const bool has_zeros = inside_rows < rows.samples || inside_columns < columns.samples || inside_columns == 0;
    const NUMBER count = (NUMBER)greater<i64>(rows.samples, 1) * (NUMBER)greater<i64>(columns.samples, 1);
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        sums.at[i] = !a.maximum ? sums.at[i] / count : has_zeros ? greater<NUMBER>(0, most.at[i]) : most.at[i];
    store_lanes(p.out, sizeof(NUMBER), p.lanes, sums);
}

/* A quick test, which errs on the side of true. */
INLINE bool may_cover(const arguments &a, NUMBER from, NUMBER to, i64 pixel) {
    const NUMBER x = (NUMBER)pixel, margin = 3 + x / 1024;
    return x >= lesser(from * a.scale, to * a.scale) - margin && x <= greater(from * a.scale, to * a.scale) + margin;
}

/* Each pixel goes through the boxes in order and gathers from their bins, so no sum needs an atomic. */
KERNEL(roi_align_gradient, lt_cuda_roi_arguments) {
    if (thread_number() >= a.box.count)
        return;
    const position p(a);
    quad<NUMBER> sums = {};
    for (i64 number = 0; number < a.bins[0]; number++) {
        if (owner_of(a, number) != p.first)
            continue;
        const quad<NUMBER> box = corners_of(a, number);
        if (!may_cover(a, box.at[1], box.at[3], p.row) || !may_cover(a, box.at[0], box.at[2], p.column))
            continue;
        const grid rows(a, box, ROW), columns(a, box, COLUMN);
        for (i64 y = 0; y < a.bins[ROW]; y++) {
            NUMBER of_row, of_column;
            for (i64 x = rows.weigh(y, p.row, of_row) ? 0 : a.bins[COLUMN]; x < a.bins[COLUMN]; x++) {
                if (!columns.weigh(x, p.column, of_column))
                    continue;
                const quad<NUMBER> gradient = p.read(a, number, y, x);
#pragma unroll
                for (int i = 0; i < QUAD; i++)
                    sums.at[i] += of_row * of_column * gradient.at[i];
            }
        }
    }
    store_lanes(p.out, sizeof(NUMBER), p.lanes, sums);
}
