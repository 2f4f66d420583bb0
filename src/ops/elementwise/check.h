/* The type check and the range check copy their only input unchanged, and fail the run if one of its elements breaks a
 * rule. Gradients pass through them. They guard the values that come from the caller or go back to the caller. */
#ifndef LT_OPS_ELEMENTWISE_CHECK_H
#define LT_OPS_ELEMENTWISE_CHECK_H

#include "base/elements.h"
#include "graph/graph.h"

#define LT_NOT_A_CHECK (-1)

/* The rule of a type check is that `dtype` can hold the element:
 * - An integer type holds the whole numbers in its range.
 * - Bool holds 0 and 1. It also holds the largest uint8 or uint16, which is white in an image of a mask.
 * - A floating-point type holds everything but the finite numbers that it would round to infinity. */
typedef struct lt_type_check_attrs {
    lt_dtype dtype;
    int tensor; /* The tensor to name in an error. This counts the model's inputs, and then its outputs. */
} lt_type_check_attrs;

/* The rule of a range check is that lowest <= element <= highest. NaN breaks it. */
typedef struct lt_range_check_attrs {
    int64_t lowest, highest;
    char subject[48]; /* What an error calls an element, such as "the label". */
} lt_range_check_attrs;

extern const lt_op lt_op_type_check, lt_op_range_check;

/* Casts `x` after a type check, so that no value changes by more than the rounding to a floating-point type. The check
 * is left out if `dtype` holds every value of the type of `x`. */
lt_node *lt_checked_cast(lt_graph *graph, lt_node *x, lt_dtype dtype, int tensor);

/* `x` must be int64, float32 or float64. */
lt_node *lt_range_check(lt_graph *graph, lt_node *x, int64_t lowest, int64_t highest, const char *subject);

/* Returns the `tensor` attribute of a type check, and LT_NOT_A_CHECK for any other node. */
int lt_checked_tensor(const lt_node *node);

/* The rule of either check, in one form. */
typedef struct lt_check_rule {
    /* A finite real must lie in [low, high], and with `whole` it must be a whole number. */
    double low, high;
    bool whole;
    bool infinite; /* True if the infinities and NaN keep the rule. */

    /* An integer must lie in [lowest, highest], where `highest` is unsigned only if the elements are uint64. */
    int64_t lowest;
    uint64_t highest;
    uint64_t also_held; /* 0, or one more integer that keeps the rule. */
} lt_check_rule;

lt_check_rule lt_check_rule_of(const lt_node *node);

/* Applies the rule of either check to elements from lt_widen. Returns the index of the first that breaks it, or
 * `count` if none does. */
int64_t lt_first_violation(const lt_node *node, const lt_number *numbers, int64_t count);

/* Writes the error for an element that breaks the rule of either check, and returns LT_ERROR_DATA. */
lt_status lt_fail_check(const lt_node *node, lt_number violation, lt_error *error);

#endif
