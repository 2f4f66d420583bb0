/* How a tensor's elements lie in another that holds them in a different order.
 *
 * An element's row-major position in the logical tensor is a number in a mixed radix. Every chain of transposes and
 * reshapes that splits axes evenly only permutes its digits. So a form lists those digits in the order that they have
 * in memory. It does not mention the logical shape, which is why a reshape leaves it as it is. */
#ifndef LT_PASSES_FORM_H
#define LT_PASSES_FORM_H

#include "graph/graph.h"

typedef struct lt_digit {
    int64_t size;
    int64_t stride; /* what one step adds to the logical position */
} lt_digit;

/* Outermost first, none of size 1, and no two neighbours that could be one. */
typedef struct lt_form {
    int count;
    lt_digit digits[LT_MAX_RANK];
} lt_form;

/* The physical axes in which a primitive runs, each a factor of one logical axis. Every logical axis has at least one,
 * so a layout also serves shapes that differ on the axes that have only one, or that have size 1 where it has more. */
typedef struct lt_layout {
    int rank;
    int axis_of[LT_MAX_RANK];
    int64_t size[LT_MAX_RANK];   /* 0 for a whole axis */
    int64_t weight[LT_MAX_RANK]; /* what one step adds to the logical index */
} lt_layout;

/* Row-major. A tensor of fewer than two elements has no other form. */
lt_form lt_form_plain(const lt_shape *shape);
bool lt_form_equal(const lt_form *a, const lt_form *b);

static inline bool lt_form_is_plain(const lt_form *form) {
    return form->count <= 1;
}

/* Physical axis i is the whole of logical axis order[i]; NULL for the logical order. */
lt_layout lt_layout_ordered(int rank, const int *order);

/* The layout that gives `shape` this form with the fewest axes. With `split`, it keeps apart what `holder`, the shape
 * of the physical tensor, does. False if the digits do not divide into the axes. */
bool lt_layout_of(const lt_form *form, const lt_shape *shape, const lt_shape *holder, bool split, lt_layout *layout);

/* Each logical axis whole, in the place of its most significant factor. */
lt_layout lt_layout_gathered(const lt_layout *layout);

/* With `axis` whole and innermost, and the other factors in their order. */
lt_layout lt_layout_ending_with(const lt_layout *layout, int axis);

/* Adds factors of size 1 to the axis `host` until the layout gives `shape` the physical shape `holder`. False if that
 * takes none, or more than those. */
bool lt_layout_pad(lt_layout *layout, const lt_shape *shape, const lt_shape *holder, int host);

bool lt_layout_serves(const lt_layout *layout, const lt_shape *shape);

/* The physical shape and the form of a logical shape that the layout serves. */
lt_shape lt_layout_shape(const lt_layout *layout, const lt_shape *shape);
lt_form lt_layout_form(const lt_layout *layout, const lt_shape *shape);

/* Appends what it takes to turn `node`, which holds a tensor in the form `from`, into one of this shape that holds it
 * in the form `to`: mostly nothing, or one transpose. */
lt_node *lt_rearrange(lt_graph *graph, lt_node *node, const lt_form *from, const lt_form *to, const lt_shape *shape);

#endif
