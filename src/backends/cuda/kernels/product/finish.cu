/* The epilogue alone, for sums that a library has computed. */
#include "backends/cuda/kernels/product/epilogue.cuh"

KERNEL(finish_sums, lt_cuda_finish_arguments) {
    if (thread_number() >= a.box.count)
        return;
    row_places row = {a.epilogue.output.data, a.epilogue.residual.data};
    char *sums = a.sums.data;
    i64 column = a.first_column;
    const int last = a.box.rank - 1, count = walk(a.box, thread_number(), [&](int axis, i64 index) {
                                         sums += offset(a.sums, axis, index);
                                         if (axis == a.box.rank - 1)
                                             column += index;
                                         else
                                             row.advance(a.epilogue, axis, index);
                                     });
    finish(a.epilogue, row, last, column, count, load_quad<float>(sums, a.sums.stride[last], count, a.sums.dtype));
}
