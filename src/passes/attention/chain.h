/* Finds the chain of nodes that leads from one matrix product, through a softmax, to another. */
#ifndef LT_PASSES_ATTENTION_CHAIN_H
#define LT_PASSES_ATTENTION_CHAIN_H

#include "ops/attention/attention.h"
#include "passes/rewrite.h"

#define LT_MAX_LINKS 32

/* What a link does to the scores or the weights x. */
typedef enum lt_link_kind {
    LT_LINK_PRODUCT,  /* The matrix product that starts the chain. */
    LT_LINK_MOVE,     /* A reshape or a transpose. */
    LT_LINK_SCALE,    /* x * number */
    LT_LINK_MULTIPLY, /* x * operand */
    LT_LINK_DIVIDE,   /* x / operand */
    LT_LINK_TANH,
    LT_LINK_ADD,     /* x + operand * number, where the number is 1 or -1. */
    LT_LINK_KEEP,    /* operand ? x : number */
    LT_LINK_HIDE,    /* operand ? number : x */
    LT_LINK_SOFTMAX, /* It runs over the chain's `softmax_axes`. */
    LT_LINK_DROP     /* x * (number <= operand), where the operand is a random node. */
} lt_link_kind;

/* Casts between float32 and 16-bit floats have no links, since attention computes in float32 throughout. */
typedef struct lt_chain_link {
    lt_link_kind kind;
    const lt_node *node; /* The link's result. The operand has the same rank. */
    const lt_node *operand;
    double number;
} lt_chain_link;

typedef struct lt_chain {
    lt_chain_link links[LT_MAX_LINKS];
    int count;
    unsigned softmax_axes;
    lt_void_rows void_rows;
} lt_chain;

/* Looks for a chain that ends in one operand of a matrix product: 0 is the left, and 1 the right. Returns false if
 * there is none, or if any other node reads the scores or the weights. */
bool lt_find_chain(lt_rewrite *rewrite, const lt_node *product, int side, lt_chain *chain);

/* A quick test. False means that the graph has no chain. */
bool lt_may_have_attention(const lt_graph *graph);

#endif
