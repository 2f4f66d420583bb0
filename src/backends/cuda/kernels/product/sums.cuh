/* Writes one of a filter gradient's sums. */
#include "backends/cuda/kernels/common/base.cuh"
#include "backends/cuda/kernels/product/sums_arguments.h"

INLINE void add_to_sums(const lt_cuda_gradient_sums &sums, i64 row, i64 column, float value) {
    const auto at = [&](const lt_cuda_view &view) {
        return (float *)(view.data + offset(view, 0, row) + offset(view, 1, column));
    };
    *at(sums.results) = sums.adds ? *at(sums.earlier) + value : value;
}
