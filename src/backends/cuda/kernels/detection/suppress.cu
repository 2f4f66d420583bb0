/* Greedy non-maximum suppression over candidates that are sorted by score. A block takes a batch of them at a time.
 * Each thread compares one with all the boxes kept so far, and then with each that the batch itself adds. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/detection/arguments.h"

struct rectangle {
    float lo[2], hi[2];

    INLINE float area() const {
        return (hi[0] - lo[0]) * (hi[1] - lo[1]);
    }
};

INLINE rectangle rectangle_of(const lt_cuda_suppress_arguments &a, const char *boxes, i64 number) {
    const quad<float> given = load_lanes<float, QUAD>(boxes + offset(a.boxes, 1, number), sizeof(float), QUAD);
    rectangle r;
#pragma unroll
    for (int axis = 0; axis < 2; axis++) {
        const float x = given.at[axis], y = given.at[axis + 2];
        r.lo[axis] = a.centred ? x - y / 2 : y < x ? y : x;
        r.hi[axis] = a.centred ? x + y / 2 : y < x ? x : y;
    }
    return r;
}

INLINE bool overlap(const lt_cuda_suppress_arguments &a, const rectangle &x, const rectangle &y) {
    float shared = 1;
#pragma unroll
    for (int axis = 0; axis < 2; axis++)
        shared *= fmaxf(fminf(x.hi[axis], y.hi[axis]) - fmaxf(x.lo[axis], y.lo[axis]), 0);
    return shared / (x.area() + y.area() - shared) > fmaxf(a.overlap, 0);
}

KERNEL(suppress, lt_cuda_suppress_arguments) {
    __shared__ i64 candidates[THREADS]; /* The number of each thread's box, or -1 once it is out. */
    const char *boxes = a.boxes.data + offset(a.boxes, 0, index_along(a.classes, blockIdx.x, 0));
    const char *scores = address(a.scores, a.classes, blockIdx.x);
    const lt_cuda_ranked *sorted = (const lt_cuda_ranked *)address(a.sorted, a.classes, blockIdx.x);
    i64 *kept = a.kept + blockIdx.x * a.end, count = 0;
    for (i64 first = 0; first < a.count && count < a.end; first += THREADS) {
        const i64 number = sorted[lesser(first + threadIdx.x, a.count - 1)].index;
        const rectangle own = rectangle_of(a, boxes, number);
        bool is_in = first + threadIdx.x<a.count &&*(const float *)(scores + offset(a.scores, 2, number))> a.score;
        for (i64 i = 0; i < count && is_in; i++)
            is_in = !overlap(a, own, rectangle_of(a, boxes, kept[i]));
        candidates[threadIdx.x] = is_in ? number : -1;
        __syncthreads();
        for (u32 turn = 0; turn < THREADS && count < a.end; turn++) {
            const i64 winner = candidates[turn];
            if (winner < 0)
                continue;
            if (threadIdx.x == turn)
                kept[count] = winner;
            else if (threadIdx.x > turn && overlap(a, own, rectangle_of(a, boxes, winner)))
                candidates[threadIdx.x] = -1;
            count++;
            __syncthreads();
        }
        __syncthreads();
    }
    i64 *out = (i64 *)address(a.output, a.classes, blockIdx.x);
    for (i64 place = a.first + threadIdx.x; place < a.end; place += THREADS)
        out[place - a.first] = place < count ? kept[place] : -1;
}
