/* Reads and checks an operator's arguments. Each check refuses the node, naming the cause, before it gives false. */
#ifndef LT_FORMATS_ONNX_OPERATORS_ARGUMENTS_H
#define LT_FORMATS_ONNX_OPERATORS_ARGUMENTS_H

#include <inttypes.h>

#include "formats/onnx/lowering/operation.h"

/* The value of `condition`. Where that is false, refuses the node with the message. */
#define LT_REQUIRE(op, condition, ...) ((condition) || (lt_refuse(op, __VA_ARGS__), false))

/* A node's shape, as an argument for "%s". */
#define LT_SHAPE_OF(node) (lt_shape_text(&(node)->shape).text)

typedef struct lt_list {
    const int64_t *values; /* NULL if it is not given, or the lowering has stopped */
    int count;
} lt_list;

typedef struct lt_reals {
    const double *values;
    int count;
} lt_reals;

#define LT_NO_INPUT INT32_MAX

/* Many lists were an attribute in early opsets, and later became an input. These read whichever of the two the node
 * has. */
lt_list lt_list_argument(lt_operation *op, const char *name, int input);
lt_reals lt_reals_argument(lt_operation *op, const char *name, int input);

/* The one number in an input, or the fallback if the input is left out or the lowering stops. */
int64_t lt_int_input(lt_operation *op, const char *name, int input, int64_t fallback);
double lt_real_input(lt_operation *op, const char *name, int input, double fallback);

/* An input with one element, as a tensor of rank 0. Its value is not asked for. */
lt_node *lt_scalar_input(lt_operation *op, const char *name, int input);

/* The index of a string attribute's value in `choices`, which ends with NULL. It is 0 if the attribute is absent, and
 * also if its value is unknown, which refuses the node. */
int lt_choice(lt_operation *op, const char *name, const char *const *choices);

/* Checks an axis that may count from the end, and returns it counted from the start. Returns -1 if it is out of range,
 * or the lowering has stopped. */
int lt_checked_axis(lt_operation *op, int64_t axis, int rank);

typedef struct lt_axes {
    int count;
    int at[LT_MAX_RANK];
    unsigned mask; /* bit i stands for axis i */
} lt_axes;

/* Checks that a list holds distinct axes. A list that is not given stands for all axes. Also false if the lowering has
 * stopped. */
bool lt_checked_axes(lt_operation *op, lt_list list, int rank, lt_axes *axes);

/* Reads an input that lists sizes. Also false if the lowering has stopped. */
bool lt_shape_input(lt_operation *op, int input, lt_shape *shape);

bool lt_require_rank(lt_operation *op, const lt_node *x, const char *name, int lowest, int highest);

/* Requires `x` to be a vector with one value for each of `length` things, such as "output channels". */
bool lt_require_vector(lt_operation *op, const lt_node *x, const char *name, int64_t length, const char *things);

/* Requires `x` to broadcast to `shape`, and not the other way round. */
bool lt_require_broadcast(lt_operation *op, const lt_node *x, const char *name, const lt_shape *shape);

/* A floating-point operand in the type to compute in: half precision becomes float32. Refuses other types. */
lt_node *lt_real_operand(lt_operation *op, int input);

/* Reads an attribute that names the floating-point type to compute in, such as `stash_type`. lowtide never computes in
 * less than float32 or than the operand's own type, so only float64 makes a difference. */
bool lt_asks_for_float64(lt_operation *op, const char *name);

/* Sets the first output to `y`, in the type of the first input. */
void lt_give(lt_operation *op, lt_node *y);

/* a * b for sizes that are not negative. The product is capped at a value that is too large for any tensor, but still
 * safe to add to. */
static inline int64_t lt_capped_product(int64_t a, int64_t b) {
    int64_t cap = 2 * LT_MAX_ELEMENTS;
    return b > 0 && a > cap / b ? cap : a * b;
}

#endif
