/* One line for each primitive: NAIVE(pool) ties the descriptor named "pool" to the function naive_pool. */

/* Copies. */
NAIVE(transpose)
NAIVE(slice)
NAIVE(reshape)
NAIVE(concat)

/* Indices and detection. */
NAIVE(iota)
NAIVE(gather)
NAIVE(scatter)
NAIVE(range_check)
NAIVE(top_indices)
NAIVE(cumulative_sum)
NAIVE(true_positions)
NAIVE(suppress)
NAIVE(roi_align)

/* Convolution and matrix product. */
NAIVE(conv)
NAIVE(matmul)
NAIVE(double_conv)
NAIVE(double_matmul)
NAIVE(integer_product)
NAIVE(filter_gradient)

/* Attention. */
NAIVE(attention)
NAIVE(attention_gradient)

/* Recurrent layers. */
NAIVE(recurrent)
NAIVE(recurrent_gradient)

/* Maps, reductions and windows. */
NAIVE(map)
NAIVE(reduce)
NAIVE(pool)
NAIVE(resample)
NAIVE(random)

/* Gradients. */
NAIVE(spread)
NAIVE(unslice)
NAIVE(max_pool_gradient)
NAIVE(roi_align_gradient)
