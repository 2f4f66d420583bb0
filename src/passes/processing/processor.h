/* The state of applying a model's processing during one lowering. */
#ifndef LT_PASSES_PROCESSING_PROCESSOR_H
#define LT_PASSES_PROCESSING_PROCESSOR_H

#include "passes/lowering/lowering.h"
#include "passes/processing/processing.h"

/* The spatial sizes of one padded input, by which the outputs are cropped. */
typedef struct lt_padding {
    int input;
    int count; /* The number of spatial axes, or 0 if nothing is padded. */
    int64_t given[LT_MAX_RANK], padded[LT_MAX_RANK];
    struct lt_growth *growth; /* how each output's sizes follow the padded ones; NULL if padding adds nothing */
} lt_padding;

typedef struct lt_processor {
    lt_lowering *lowering;
    const lt_processing *processing;
    lt_padding padding; /* zeroed at first, and set when the inputs are processed */
} lt_processor;

/* The type in which an input is normalised. It has to hold the given values exactly before a large mean is taken off
 * them, and it never has 16 bits, which raw intensities would overflow. */
static inline lt_dtype lt_normalising_type(lt_dtype given, lt_dtype declared) {
    bool fits_float32 = given == LT_F32 || lt_dtype_bytes(given) < lt_dtype_bytes(LT_F32);
    return fits_float32 && declared != LT_F64 ? LT_F32 : LT_F64;
}

#endif
