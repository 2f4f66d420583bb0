#include "backends/cuda/products/products.h"

#include "backends/cuda/kernels/product/product.h"
#include "backends/cuda/products/convolution.h"
#include "backends/cuda/products/matrices.h"
#include "backends/cuda/products/problem.h"
#include "ops/conv/filter_gradient.h"
#include "ops/matmul/matmul.h"

/* How a node goes through its library. */
typedef struct route {
    lt_product product;
    lt_status (*take)(lt_job *job);
    const lt_kernel *plain;

    /* Along this many of the first axes, a call is cut where a ring wraps, which costs less than a copy. cuDNN needs a
     * plan for each shape, so its calls are cut only between samples. */
    int cut_axes;
} route;

static route route_of(const lt_node *node) {
    route r = {.take = lt_job_convolve, .plain = &lt_cuda_plain_product, .cut_axes = 1};
    if (node->op->kind == LT_OP_CONV) {
        lt_cuda_conv_product(node, &r.product);
    } else if (node->op == &lt_op_matmul) {
        lt_matmul_product(node, &r.product);
        r.take = lt_job_multiply;
        r.cut_axes = r.product.axes;
    } else {
        bool over_rows = lt_is_over_all_rows(node);
        lt_filter_gradient_product(node, &r.product);
        r.take = over_rows ? lt_job_multiply_over_rows : lt_job_differentiate_filters;
        r.plain = &lt_cuda_plain_filter_gradient;
        r.cut_axes = over_rows ? r.product.axes + 1 : 1;
    }
    return r;
}

/* Whether a tensor's leading axes are those of the node. A convolution's filters start with its channels. */
static bool follows_rows(const route *r, const lt_node *node, const lt_node *tensor) {
    return r->take != lt_job_convolve || tensor != node->inputs[1];
}

/* Returns false if the library would decline. Otherwise it sets the whole cost. */
static bool count_in_library(const route *r, const lt_call *call, lt_job_mode mode, lt_cost *cost) {
    lt_job job = {call, &r->product, mode, .error = NULL};
    r->take(&job);
    *cost = job.cost;
    cost->multiply_adds = 0;
    lt_cuda_price(call->machine, LT_CUDA_PLAIN, job.library_calls, cost);
    cost->multiply_adds = job.cost.multiply_adds;
    cost->seconds += job.cost.seconds;
    return !job.declined;
}

/* ---- Guessing from an extent ---- */

#define MADE_UP_ADDRESS (UINT64_C(1) << 56)

/* True if another region of the same extent may need only a part of the first input along this axis. */
static bool may_need_less(const route *r, const lt_call *call, int axis) {
    int own = axis < r->product.axes ? axis : axis + 1;
    return r->product.taps > 1 && own < call->region.rank &&
           call->region.hi[own] - call->region.lo[own] < call->node->domain.dims[own];
}

/* With the strides of the whole tensor, a view has gaps wherever a buffer may have them. This one also wraps wherever a
 * ring may, and is unaligned if the box can be so in some place. */
static lt_view made_up_view(const route *r, const lt_call *call, const lt_node *node, int64_t element_bytes,
                            const lt_region *box) {
    lt_region whole = lt_region_whole(&node->shape);
    lt_view view = lt_view_dense(lt_cu_pointer_to(MADE_UP_ADDRESS), &whole, element_bytes);
    if (node->op->packs)
        return view;
    bool is_aligned = true;
    for (int axis = 0; axis < whole.rank; axis++) {
        int64_t length = box->hi[axis] - box->lo[axis];
        view.origin[axis] = box->lo[axis];
        if (length == whole.hi[axis] && !(node == call->node->inputs[0] && may_need_less(r, call, axis)))
            continue;
        is_aligned = view.stride[axis] % LT_CUDNN_ALIGNMENT == 0;
        bool is_cut = axis < r->cut_axes && follows_rows(r, call->node, node);
        bool may_wrap = !is_cut && axis < lt_min(r->product.axes, whole.rank - 1);
        if (may_wrap && view.ring_axis < 0 && (length > 1 || r->product.axis[axis].taps > 1))
            view.ring_axis = axis, view.ring_depth = 1;
    }
    view.data += is_aligned ? 0 : element_bytes;
    return view;
}

/* A part of an axis starts at index 1 or at the second group, where packed weights are as badly aligned as anywhere. A
 * part of a filter's gradient starts at a channel's last tap, from where it touches the most channels. */
static lt_region awkward_region(const lt_product *product, const lt_shape *domain, const lt_shape *extent) {
    lt_region region = {.rank = extent->rank};
    for (int axis = 0; axis < extent->rank; axis++) {
        int64_t start = axis > product->axes                           ? product->taps - 1
                        : axis == product->axes && product->groups > 1 ? product->outputs
                                                                       : 1;
        region.lo[axis] = lt_clamp(domain->dims[axis] - extent->dims[axis], 0, start);
        region.hi[axis] = region.lo[axis] + extent->dims[axis];
    }
    return region;
}

static bool guess(const route *r, const lt_node *node, const lt_machine *machine, const lt_shape *extent,
                  lt_cost *cost) {
    const lt_product *product = &r->product;
    atomic_bool overflowed = false;
    lt_view inputs[4];
    lt_call call = {node,
                    machine,
                    .region = awkward_region(product, &node->domain, extent),
                    .inputs = inputs,
                    .scratch = lt_cu_pointer_to(2 * MADE_UP_ADDRESS),
                    .overflowed = &overflowed};
    if (lt_region_empty(&call.region))
        return false;
    lt_region output = lt_job_output(&(lt_job){.call = &call}).box;
    call.output = made_up_view(r, &call, node, lt_dtype_bytes(node->dtype), &output);
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *input = node->inputs[i];
        int64_t elements = input->op->packs ? lt_cuda_block_columns(product) * product->taps * product->inputs : 1;
        lt_region need;
        node->op->needs(node, &call.region, i, &need);
        inputs[i] = made_up_view(r, &call, input, elements * lt_dtype_bytes(input->dtype), &need);
    }
    return count_in_library(r, &call, LT_JOB_GUESSES, cost);
}

static bool cost_of(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                    lt_cost *cost) {
    route r = route_of(node);
    lt_cost in_library;
    r.plain->cost(node, machine, extent, 0, cost);
    if (algorithm == LT_CUDA_BY_LIBRARY && guess(&r, node, machine, extent, &in_library)) {
        in_library.scratch_bytes = lt_max(in_library.scratch_bytes, cost->scratch_bytes);
        *cost = in_library;
    }
    return true;
}

/* ---- Calls ---- */

/* The first index after `from` at which one of the call's views wraps along this axis, or the end of the region. */
static int64_t next_cut(const route *r, const lt_call *call, int axis, int64_t from) {
    int64_t length = call->region.hi[axis] - from;
    if (!lt_node_sums(call->node, axis))
        length = lt_view_unbroken(&call->output, axis, from, length);
    for (int i = 0; i < call->node->input_count; i++)
        if (axis < call->inputs[i].rank && call->node->inputs[i]->shape.dims[axis] > 1 &&
            follows_rows(r, call->node, call->node->inputs[i]))
            length = lt_view_unbroken(&call->inputs[i], axis, from, length);
    return from + length;
}

static void add_counts(lt_cost *total, const lt_cost *part) {
    total->seconds += part->seconds;
    total->multiply_adds += part->multiply_adds;
    total->moved_bytes += part->moved_bytes;
    total->link_bytes += part->link_bytes;
    total->launches += part->launches;
}

/* With a `total`, the piece is only counted. */
static lt_status take_piece(const route *r, const lt_call *piece, lt_cost *total, lt_error *error) {
    lt_cost cost = {0};
    bool by_library = piece->algorithm == LT_CUDA_BY_LIBRARY && count_in_library(r, piece, LT_JOB_COUNTS, &cost) &&
                      cost.scratch_bytes <= piece->scratch_bytes;
    lt_call plain = *piece;
    plain.algorithm = 0;
    if (total) {
        if (!by_library) {
            cost = (lt_cost){0};
            r->plain->count(&plain, &cost);
        }
        add_counts(total, &cost);
        return LT_OK;
    }
    lt_job job = {piece, &r->product, LT_JOB_RUNS, error, .declined = !by_library};
    if (by_library)
        LT_TRY(r->take(&job));
    return job.declined ? r->plain->run(&plain, error) : LT_OK;
}

static lt_status take_pieces(const route *r, const lt_call *call, int axis, lt_cost *total, lt_error *error) {
    if (axis == r->cut_axes || call->algorithm != LT_CUDA_BY_LIBRARY || lt_region_empty(&call->region))
        return take_piece(r, call, total, error);
    lt_call piece = *call;
    for (int64_t from = call->region.lo[axis]; from < call->region.hi[axis]; from = piece.region.hi[axis]) {
        piece.region.lo[axis] = from;
        piece.region.hi[axis] = next_cut(r, call, axis, from);
        LT_TRY(take_pieces(r, &piece, axis + 1, total, error));
    }
    return LT_OK;
}

static lt_status run(const lt_call *call, lt_error *error) {
    route r = route_of(call->node);
    return take_pieces(&r, call, 0, NULL, error);
}

static void count(const lt_call *call, lt_cost *cost) {
    route r = route_of(call->node);
    take_pieces(&r, call, 0, cost, NULL);
}

static const char *const with_cudnn[] = {"plain", "cudnn", NULL}, *const with_cublas[] = {"plain", "cublas", NULL};
static const char *const with_either[] = {"plain", "library", NULL};

const lt_kernel lt_cuda_conv = {.algorithms = with_cudnn, .cost = cost_of, .count = count, .run = run};
const lt_kernel lt_cuda_matmul = {.algorithms = with_cublas, .cost = cost_of, .count = count, .run = run};
const lt_kernel lt_cuda_filter_gradient = {.algorithms = with_either, .cost = cost_of, .count = count, .run = run};
