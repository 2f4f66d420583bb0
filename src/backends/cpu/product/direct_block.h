/* Direct sums for a block of a product's rows and columns, on one thread. */
#ifndef LT_BACKENDS_CPU_PRODUCT_DIRECT_BLOCK_H
#define LT_BACKENDS_CPU_PRODUCT_DIRECT_BLOCK_H

#include "backends/cpu/conv/winograd/transform.h"
#include "backends/cpu/product/operands.h"

/* How the depth is cut. A segment is a stretch of it that lies together in the input. */
typedef struct lt_depth_cut {
    int64_t joined_taps; /* in each segment */
    int64_t segments, length;
    int64_t chunk_segments, chunk_length;
    bool narrow;
    bool pairs;                          /* the processor multiplies bfloat16 as it is kept */
    bool widens_sources, widens_weights; /* a chunk at a time */
    bool stages_sums;                    /* the output is too coarse to hold them between chunks */

    /* NULL, or the method for which the weights are packed. Each chunk of them is then transformed back. */
    const lt_winograd *packed_for;
} lt_depth_cut;

lt_depth_cut lt_cut_depth(const lt_product *product, const lt_hardware *hardware);

/* For a convolution whose weights are packed for Winograd's method. Its chunks are short, to take little scratch. */
lt_depth_cut lt_cut_restored_depth(const lt_winograd *winograd);

/* For rows whose sums are known to be zero, and which only need their epilogue. */
lt_depth_cut lt_cut_no_depth(void);

/* The largest block for which there is scratch. */
typedef struct lt_direct_room {
    int64_t rows, columns;
} lt_direct_room;

int64_t lt_direct_scratch_bytes(const lt_depth_cut *depth, lt_direct_room room);

/* What the blocks of one call share. */
typedef struct lt_direct {
    const lt_product *product;
    const lt_call *call;
    void (*multiply)(const lt_gemm *gemm);
    lt_region need;
    lt_depth_cut depth;
    lt_direct_room room;
} lt_direct;

void lt_direct_open(lt_direct *direct, const lt_product *product, const lt_call *call, const lt_depth_cut *depth,
                    lt_direct_room room);

typedef struct lt_direct_block {
    /* One for each row if they are scattered. Otherwise that of the first, which the others follow in the region. */
    const lt_row_index *indices;
    bool scattered;
    int64_t rows, first_column, end_column;
} lt_direct_block;

void lt_direct_block_run(const lt_direct *direct, const lt_direct_block *block, void *scratch);

#endif
