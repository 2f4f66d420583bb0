/* One line for each primitive: NAIVE(pool) ties the descriptor named "pool" to the function naive_pool. */

/* Copies. */
NAIVE(transpose)
NAIVE(slice)
NAIVE(reshape)
NAIVE(concat)

/* Indices and detection. */

/* Convolution and matrix product. */
NAIVE(conv)
NAIVE(matmul)

/* Maps, reductions and windows. */
