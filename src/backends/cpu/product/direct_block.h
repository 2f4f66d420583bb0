/* Direct sums for a block of a product's rows and columns, on one thread. */
#ifndef LT_BACKENDS_CPU_PRODUCT_DIRECT_BLOCK_H
#define LT_BACKENDS_CPU_PRODUCT_DIRECT_BLOCK_H

#include "backends/cpu/conv/winograd/transform.h"
#include "backends/cpu/product/operands.h"

/* The blocking of the depth, which is the axis that a product sums over. A segment is a run of the depth that is
 * contiguous in the input. A chunk is what one call of a kernel sums: some whole segments, or a part of one. */
typedef struct lt_depth_blocking {
    int64_t joined_taps; /* The number of taps in a segment. */
    int64_t segments, length;
    int64_t chunk_segments, chunk_length;

    /* True if there are so few columns that vectors run along the depth. */
    bool narrow;

    bool pairs;                          /* True if the processor multiplies bfloat16 without widening it. */
    bool widens_sources, widens_weights; /* True if that operand is widened to float32, a chunk at a time. */

    /* True if partial sums are kept in scratch between chunks, since the output has only 16 bits. */
    bool stages_sums;

    /* NULL, or the Winograd transform for which the weights are packed. Each chunk of them is then transformed back. */
    const lt_winograd *packed_for;
} lt_depth_blocking;

lt_depth_blocking lt_block_depth(const lt_product *product, const lt_hardware *hardware);

/* The blocking for weights that are packed for Winograd's method. Its chunks are short, to take little scratch. */
lt_depth_blocking lt_block_restored_depth(const lt_winograd *winograd);

/* The blocking for rows whose sums are known to be zero, and which only need their epilogue. */
lt_depth_blocking lt_block_no_depth(void);

/* The largest block for which there is scratch. */
typedef struct lt_direct_capacity {
    int64_t rows, columns;
} lt_direct_capacity;

int64_t lt_direct_scratch_bytes(const lt_depth_blocking *depth, lt_direct_capacity capacity);

/* What the blocks of one call share. */
typedef struct lt_direct {
    const lt_product *product;
    const lt_call *call;
    void (*multiply)(const lt_gemm *gemm);
    lt_region need;
    lt_depth_blocking depth;
    lt_direct_capacity capacity;
} lt_direct;

void lt_direct_open(lt_direct *direct, const lt_product *product, const lt_call *call, const lt_depth_blocking *depth,
                    lt_direct_capacity capacity);

typedef struct lt_direct_block {
    /* If the rows are scattered, there is an index for each row. Otherwise there is only the first row's index, and the
     * other rows follow it in the region. */
    const lt_row_index *indices;
    bool scattered;
    int64_t rows, first_column, end_column;
} lt_direct_block;

void lt_direct_block_run(const lt_direct *direct, const lt_direct_block *block, void *scratch);

#endif
