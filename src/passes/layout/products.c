#include "passes/layout/products.h"

#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"
#include "ops/reduce/reduce.h"

/* A long sum is taken in slabs. A shorter slab than the least would not pay for its partial result. One longer than the
 * most is cut into pieces of about CUT_SLAB terms. */
#define LEAST_SLAB 64
#define MOST_SLAB 4096
#define CUT_SLAB 1024

/* Weights are packed once and kept, so a sum over them is only taken in slabs if it has this many terms. */
#define LONG_WEIGHTS (INT64_C(1) << 18)

/* Windows are counted along at most this many axes: the samples, and the three axes of a volume. */
#define WINDOW_AXES 4

#define NO_AXIS (-1)

/* The slabs are counted directly after the samples, where the planner expects the axis to stream along. */
#define FIRST_SLAB_AXIS 1

/* ---- Rows that are all treated alike, and so may stay in any order and along any axes ---- */

/* Windows are gathered before the product. What follows needs them whole, and a product often widens its rows. */
static bool layout_of_rows(const lt_holders *h, lt_node *node, lt_layout *rows) {
    int last = node->shape.rank - 1;
    if (!lt_held_layout(h, node, true, rows))
        return false;
    *rows = lt_layout_ending_with(rows, last);
    if (!lt_layout_interleaves(rows))
        return true;
    *rows = lt_leading_factors(h, &node, 1, last - 1, (int)lt_max(last - 1, WINDOW_AXES));
    lt_layout_insert(rows, rows->rank, last - 1, 0, 1);
    lt_layout_insert(rows, rows->rank, last, 0, 1);
    return true;
}

static bool has_rearranged_rows(const lt_holders *h, lt_node *node, lt_layout *rows) {
    return layout_of_rows(h, node, rows) && (rows->rank > node->shape.rank || h->permutations[node->id]);
}

/* The rows run in the order of the larger operand, unless only the other has them factored or permuted. */
void lt_lay_out_over_all_rows(lt_holders *h, const lt_node *node) {
    bool larger = lt_shape_elements(&node->inputs[1]->shape) > lt_shape_elements(&node->inputs[0]->shape);
    lt_node *leader = node->inputs[larger];
    lt_layout rows;
    if (!has_rearranged_rows(h, leader, &rows) && !has_rearranged_rows(h, leader = node->inputs[!larger], &rows))
        rows = lt_layout_ordered(leader->shape.rank, NULL);
    lt_node *b = lt_laid_out(h, node->inputs[0], &rows), *a = lt_laid_out(h, node->inputs[1], &rows);
    lt_node *sums = lt_over_all_rows(h->rewrite->to, a, b);
    h->rewrite->replacement[node->id] = sums && sums->op == &lt_op_reshape ? sums->inputs[0] : sums;
}

/* ---- Products ---- */

/* An operand, with the numbers of two of its logical axes. */
typedef struct side {
    lt_node *node;
    int own;    /* The axis that the result has too. */
    int depth;  /* The axis that is summed. */
    int result; /* The result's axis for `own`. */
} side;

typedef struct product {
    const lt_node *node;
    side left, right;
    lt_epilogue epilogue;
    int batch_axes;
} product;

static product product_of(const lt_node *node) {
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    int last = node->shape.rank - 1;
    side left = {spec.left, last - 1, last, last - 1};
    side right = {spec.right, last - spec.right_transposed, last - !spec.right_transposed, last};
    return (product){node, left, right, spec.epilogue, last - 1};
}

static int64_t own_size(const side *s) {
    return s->node->shape.dims[s->own];
}

static int64_t depth_of(const product *p) {
    return p->left.node->shape.dims[p->left.depth];
}

/* True if the operand's holder runs along the depth fastest. If neither matrix axis is innermost, the logical order
 * decides. */
static bool is_depth_innermost(const lt_holders *h, const side *s) {
    lt_layout held;
    int last = s->node->shape.rank - 1;
    bool swapped = lt_held_layout(h, s->node, false, &held) && held.axis_of[held.rank - 1] == last - 1;
    return (s->depth == last) != swapped;
}

/* Adds a tensor's two matrix axes to the batch axes. If `slabs` is not NULL, it has the factors of the axis `cut`, and
 * all but the last become batch axes too. A tensor without that axis gets axes of size 1 there. */
static lt_layout with_matrix(lt_layout layout, int rows, int columns, const lt_split *slabs, int cut) {
    int outer = slabs ? slabs->count - 1 : 0;
    if (cut != NO_AXIS)
        lt_layout_insert_factors(&layout, FIRST_SLAB_AXIS, cut, slabs, outer);
    for (int i = 0; cut == NO_AXIS && i < outer; i++)
        lt_layout_insert(&layout, FIRST_SLAB_AXIS, rows, 1, 0);
    lt_layout_insert(&layout, layout.rank, rows, rows == cut && outer ? slabs->sizes[outer] : 0, 1);
    lt_layout_insert(&layout, layout.rank, columns, columns == cut && outer ? slabs->sizes[outer] : 0, 1);
    return layout;
}

static lt_layout in_either_order(lt_layout batch, const side *s, bool depth_last, const lt_split *slabs, int cut) {
    return with_matrix(batch, depth_last ? s->own : s->depth, depth_last ? s->depth : s->own, slabs, cut);
}

/* A product without batch axes gets one of size 1, for the samples. */
static lt_layout batch_of(const lt_holders *h, const product *p, int other_axes) {
    if (p->batch_axes == 0)
        return (lt_layout){.rank = 1, .size = {1}};
    lt_node *operands[] = {p->left.node, p->right.node};
    return lt_leading_factors(h, operands, LT_COUNT(operands), p->batch_axes, LT_MAX_RANK - other_axes);
}

/* The most factors that one of the matrix axes can have. */
static int room_for_slabs(const product *p) {
    return LT_MAX_RANK - 1 - (int)lt_max(p->batch_axes, 1);
}

static lt_epilogue epilogue_in(const lt_holders *h, const product *p, const lt_layout *result) {
    lt_epilogue epilogue = p->epilogue;
    epilogue.bias = lt_row_major(h, epilogue.bias);
    if (epilogue.residual)
        epilogue.residual = lt_laid_out(h, epilogue.residual, result);
    return epilogue;
}

/* If the right operand is a single matrix, each row of the left operand is multiplied in the same way. */
static bool run_on_any_rows(lt_holders *h, const product *p) {
    lt_layout rows;
    if (lt_elements_between(&p->right.node->shape, 0, p->batch_axes) != 1 || !layout_of_rows(h, p->left.node, &rows))
        return false;
    lt_shape matrix = {.rank = rows.rank};
    lt_matmul_spec spec = {.right_transposed = is_depth_innermost(h, &p->right)};
    for (int axis = 0; axis < rows.rank; axis++)
        matrix.dims[axis] = 1;
    matrix.dims[rows.rank - 1 - !spec.right_transposed] = depth_of(p);
    matrix.dims[rows.rank - 1 - spec.right_transposed] = own_size(&p->right);
    lt_layout right =
        in_either_order(lt_layout_ordered(p->batch_axes, NULL), &p->right, spec.right_transposed, NULL, NO_AXIS);
    spec.left = lt_laid_out(h, p->left.node, &rows);
    spec.right = lt_laid_out_as(h, p->right.node, &right, &matrix);
    spec.epilogue = epilogue_in(h, p, &rows);
    lt_hold(h, p->node, lt_matmul(h->rewrite->to, &spec), &rows);
    return true;
}

/* The batch axes keep their factors. So do the rows, if they run over all the pixels of an image. */
static void run_batched(lt_holders *h, const product *p) {
    bool long_rows = lt_is_long_side(own_size(&p->left), depth_of(p), own_size(&p->right));
    lt_split slabs = lt_held_split(h, p->left.node, p->left.own, long_rows ? room_for_slabs(p) : 1);
    lt_layout batch = batch_of(h, p, slabs.count + 1);
    lt_matmul_spec spec = {.right_transposed = is_depth_innermost(h, &p->right)};
    lt_layout left = in_either_order(batch, &p->left, true, &slabs, p->left.own);
    lt_layout right = in_either_order(batch, &p->right, spec.right_transposed, &slabs, NO_AXIS);
    lt_layout result = with_matrix(batch, p->left.result, p->right.result, &slabs, p->left.result);
    spec.left = lt_laid_out(h, p->left.node, &left);
    spec.right = lt_laid_out(h, p->right.node, &right);
    spec.epilogue = epilogue_in(h, p, &result);
    lt_hold(h, p->node, lt_matmul(h->rewrite->to, &spec), &result);
}

/* ---- Long sums ---- */

/* The last factor is the slab. One axis is left over for cutting it. */
static lt_split slabs_of(const lt_holders *h, const product *p) {
    int most = room_for_slabs(p) - 1;
    lt_split left = lt_held_split(h, p->left.node, p->left.depth, most);
    lt_split right = lt_held_split(h, p->right.node, p->right.depth, most);
    lt_split slabs = right.count > left.count ? right : left;
    for (; slabs.count > 1 && slabs.sizes[slabs.count - 1] < LEAST_SLAB; slabs.count--)
        slabs.sizes[slabs.count - 2] *= slabs.sizes[slabs.count - 1];
    return slabs;
}

/* A length that divides the slab saves padding it. */
static int64_t piece_of(int64_t slab) {
    for (int64_t piece = CUT_SLAB; piece > CUT_SLAB / 4; piece--)
        if (slab % piece == 0)
            return piece;
    return CUT_SLAB;
}

/* Cuts the depth of a batch of matrices into pieces, which are counted along a new axis `place`. Both operands are
 * padded with zeros, so the padding adds nothing, whatever they hold. */
static lt_node *in_pieces(lt_graph *graph, lt_node *x, bool depth_last, int place) {
    if (!x)
        return NULL;
    int axis = x->shape.rank - 1 - !depth_last;
    int64_t piece = piece_of(x->shape.dims[axis]), count = lt_ceil_div(x->shape.dims[axis], piece);
    x = lt_slice_along(graph, x, axis, (lt_slice_axis){count * piece, 0, 1});
    return lt_move_axis(graph, lt_regroup(graph, x, axis, axis + 1, 2, (int64_t[]){count, piece}), axis, place);
}

static lt_node *slabs_of_operand(const lt_holders *h, const side *s, const lt_layout *batch, const lt_split *slabs,
                                 bool depth_last) {
    lt_layout layout = in_either_order(*batch, s, depth_last, slabs, s->depth);
    lt_node *x = lt_laid_out(h, s->node, &layout);
    int outer = slabs->count - 1;
    return slabs->sizes[outer] > MOST_SLAB ? in_pieces(h->rewrite->to, x, depth_last, FIRST_SLAB_AXIS + outer) : x;
}

/* A sum over all the pixels of an image, or over a long signal, becomes a batch of products and the sum of their
 * results. Both stream. */
static void run_in_slabs(lt_holders *h, const product *p) {
    lt_graph *graph = h->rewrite->to;
    lt_split slabs = slabs_of(h, p);
    bool cut = slabs.sizes[slabs.count - 1] > MOST_SLAB;
    lt_layout batch = batch_of(h, p, slabs.count + 1 + cut);
    bool turns =
        cut && !is_depth_innermost(h, &p->left); /* The transpose then comes last, when the pieces are short. */
    lt_matmul_spec spec = {.right_transposed = is_depth_innermost(h, &p->right)};
    int last = batch.rank + slabs.count + cut;
    spec.left = slabs_of_operand(h, &p->left, &batch, &slabs, !turns);
    spec.left = lt_move_axis(graph, spec.left, last - turns, last);
    spec.right = slabs_of_operand(h, &p->right, &batch, &slabs, spec.right_transposed);
    unsigned summed = lt_axis_range(FIRST_SLAB_AXIS, FIRST_SLAB_AXIS + slabs.count - 1 + cut);
    lt_node *sum = lt_reduce(graph, LT_REDUCE_SUM, lt_matmul(graph, &spec), summed);
    if (p->epilogue.bias)
        sum = lt_binary(graph, LT_FN_ADD, sum, lt_row_major(h, p->epilogue.bias));
    lt_layout result = with_matrix(batch, p->left.result, p->right.result, NULL, NO_AXIS);
    lt_hold(h, p->node, sum, &result);
}

static bool has_only_bias(const lt_epilogue *epilogue) {
    return !epilogue->residual && !epilogue->function && !epilogue->leaky && !epilogue->clamped;
}

static bool has_long_sum(const product *p) {
    bool weights = p->left.node->constant || p->right.node->constant;
    return lt_is_long_side(depth_of(p), own_size(&p->left), own_size(&p->right)) &&
           (!weights || depth_of(p) >= LONG_WEIGHTS) && has_only_bias(&p->epilogue) &&
           p->node->shape.rank < LT_MAX_RANK && lt_shape_elements(&p->node->shape) > 0;
}

/* If the columns run over pixels, the transposed product is computed. The pixels then are rows, which need no packing,
 * and the result has its channels last. */
static bool has_long_columns(const product *p) {
    return lt_is_long_side(own_size(&p->right), own_size(&p->left), depth_of(p)) && !p->right.node->constant &&
           has_only_bias(&p->epilogue) && !p->epilogue.bias;
}

void lt_lay_out_matmul(lt_holders *h, const lt_node *node) {
    product p = product_of(node);
    if (has_long_sum(&p)) {
        run_in_slabs(h, &p);
    } else if (has_long_columns(&p)) {
        run_batched(h, &(product){node, p.right, p.left, p.epilogue, p.batch_axes});
    } else if (!run_on_any_rows(h, &p)) {
        run_batched(h, &p);
    }
}
