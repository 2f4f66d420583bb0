/* A formula that a pass is putting together, with the nodes of the old graph that it reads. */
#ifndef LT_BACKENDS_CUDA_FUSION_DRAFT_H
#define LT_BACKENDS_CUDA_FUSION_DRAFT_H

#include "backends/cuda/kernels/formula/formula.h"
#include "passes/rewrite.h"

typedef struct lt_cuda_draft {
    lt_cuda_formula formula;
    lt_node *inputs[LT_MAX_INPUTS];
    int input_count;
} lt_cuda_draft;

/* Returns false unless the node is a map, a float32 sum, mean or variance, a fused form of those, or a slice that crops
 * one axis. */
bool lt_draft_of(const lt_node *node, lt_cuda_draft *draft);

/* Adds the operands and the terms of `from` to `to`, sharing those that are there, and sets `results` to the values
 * that its results have there. An operand that is all of `known`, if that is not NULL, gets `known_value` instead.
 * Returns false if `to` has no room. */
bool lt_draft_add(lt_cuda_draft *to, const lt_cuda_draft *from, const lt_node *known, int known_value,
                  uint8_t *results);

/* Whether one operand of a draft is also an operand of another. */
bool lt_draft_shares(const lt_cuda_draft *draft, int input, const lt_cuda_draft *other);

int64_t lt_operand_elements(const lt_cuda_draft *draft, int input);

/* Appends the draft's node, which reads the replacements of its inputs. */
lt_node *lt_draft_emit(lt_rewrite *rewrite, const lt_cuda_draft *draft);

#endif
