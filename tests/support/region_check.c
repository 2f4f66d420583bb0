#include "support/region_check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/backend.h"
#include "ops/common.h"
#include "plan/walk.h"
#include "support/awkward_buffer.h"
#include "support/checked_device.h"

enum { MANY_THREADS = 3, DEFAULT_REGIONS = 3, SCRATCH_GUARD = 256 };

#define HALF_CHANCE 0.4
#define SCALED_WEIGHT_ERROR 4e-3 /* The error of sums near 1, when Winograd's weights are stored in 16 bits. */

typedef struct checker {
    lt_graph *graph;
    const lt_node *node;
    const double *expected;
    check_options options;
    void **elements; /* The whole value of each input, indexed by its node's id. */
    rng random;
    lt_machine machine;
    int algorithm;
    lt_region region; /* The region of the output that is being checked. */
    lt_region carried;
} checker;

/* Unless the condition holds, prints which case this is and fails the test. */
static void require(const checker *c, bool holds, const char *complaint) {
    if (holds)
        return;
    const lt_op *op = c->node->op;
    const char *algorithm = c->machine.backend ? lt_algorithm_name(c->node, &c->machine, c->algorithm) : NULL;
    print_error("%s (%s, %s, %d threads) gives %s %s from", op->name, algorithm ? algorithm : "one algorithm",
                lt_isa_name(c->machine.hardware.isa), c->machine.hardware.threads, lt_dtype_text(c->node->dtype),
                lt_shape_text(&c->node->shape).text);
    for (int i = 0; i < c->node->input_count; i++)
        print_error(" %s", lt_shape_text(&c->node->inputs[i]->shape).text);
    print_error("; region");
    for (int axis = 0; axis < c->region.rank; axis++)
        print_error(" %lld:%lld", (long long)c->region.lo[axis], (long long)c->region.hi[axis]);
    print_error("\n");
    fail_msg("%s", complaint);
}

/* The pool is started once and kept, since starting threads takes longer than most checks. */
static lt_threads *shared_pool(void) {
    static lt_heap heap;
    static lt_zone zone = {.heap = &heap};
    static lt_threads *pool;
    if (!pool)
        assert_int_equal(lt_threads_start(&zone, MANY_THREADS, &pool, NULL), LT_OK);
    return pool;
}

static lt_cost cost_of(const checker *c, const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    lt_cost cost = {0};
    require(c, lt_extent_cost(node, &c->machine, &extent, c->algorithm, &cost), "the algorithm refuses a region");
    require(c, cost.seconds > 0 && isfinite(cost.seconds) && cost.scratch_bytes >= 0, "the cost is not sensible");
    return cost;
}

static lt_region random_enclosing(checker *c, const lt_node *node, const lt_region *region) {
    lt_region larger = *region;
    for (int axis = 0; axis < region->rank; axis++) {
        larger.lo[axis] = random_int(&c->random, 0, region->lo[axis]);
        larger.hi[axis] = random_int(&c->random, region->hi[axis], node->domain.dims[axis]);
    }
    return larger;
}

static lt_region checked_need(checker *c, const lt_node *node, const lt_region *region, int input) {
    lt_region whole = lt_region_whole(&node->inputs[input]->shape), larger = random_enclosing(c, node, region);
    lt_region need, larger_need;
    memset(&need, POISON, sizeof need);
    node->op->needs(node, region, input, &need);
    node->op->needs(node, &larger, input, &larger_need);
    require(c, need.rank == whole.rank, "needs gives the wrong rank");
    if (!lt_region_empty(&need)) {
        require(c, lt_region_contains(&whole, &need), "needs reaches outside the input");
        require(c, lt_region_contains(&larger_need, &need), "needs asks for less for a larger region");
    }
    return need;
}

static const void *whole_input(checker *c, const lt_node *input) {
    const lt_source *source = lt_node_source(input);
    if (source && source->storage.memory)
        return source->storage.memory;
    if (!c->elements[input->id]) {
        const double *values = naive_evaluate(c->graph, input, NULL, &c->graph->zone);
        c->elements[input->id] =
            lt_node_source(literal_of(c->graph, input->dtype, &input->shape, values))->storage.memory;
    }
    return c->elements[input->id];
}

static void call_once(checker *c, const lt_node *node, const lt_region *region, const awkward_buffer *output,
                      host_block carry);

static awkward_buffer provide_input(checker *c, const lt_node *input, const lt_region *need) {
    bool packed = input->op->packs && !lt_region_empty(need);
    int64_t element_bytes = packed ? cost_of(c, input, need).element_bytes : lt_dtype_bytes(input->dtype);
    awkward_buffer buffer = awkward_buffer_make(&c->random, need, element_bytes);
    if (packed)
        call_once(c, input, need, &buffer, (host_block){0});
    else if (!input->op->packs)
        awkward_buffer_fill(&buffer, &input->shape, whole_input(c, input));
    return buffer;
}

static void call_once(checker *c, const lt_node *node, const lt_region *region, const awkward_buffer *output,
                      host_block carry) {
    awkward_buffer buffers[LT_MAX_INPUTS];
    lt_view views[LT_MAX_INPUTS];
    call_memory memory = {.output = {output->memory, output->bytes}, .carry = carry};
    for (int i = 0; i < node->input_count; i++) {
        lt_region need = checked_need(c, node, region, i);
        buffers[i] = provide_input(c, node->inputs[i], &need);
        views[i] = buffers[i].view;
        memory.inputs[i] = (host_block){buffers[i].memory, buffers[i].bytes};
    }
    /* The scratch of a larger region must serve as well. */
    lt_region costed = random_chance(&c->random, 0.25) ? random_enclosing(c, node, region) : *region;
    int64_t scratch_bytes = cost_of(c, node, &costed).scratch_bytes;
    char *scratch = poisoned_memory(scratch_bytes + SCRATCH_GUARD);
    memset(scratch, random_chance(&c->random, 0.5) ? POISON : 0x5a, (size_t)scratch_bytes);
    memory.scratch = (host_block){scratch, scratch_bytes + SCRATCH_GUARD};

    lt_call call = {.node = node,
                    .machine = &c->machine,
                    .algorithm = c->algorithm,
                    .region = *region,
                    .inputs = views,
                    .output = output->view,
                    .scratch = scratch,
                    .scratch_bytes = scratch_bytes,
                    .threads = c->machine.hardware.threads > 1 ? shared_pool() : NULL,
                    .carry = carry.memory,
                    .carried = c->carried};
    lt_error error = {0};
    lt_status status = device_under_test ? device_under_test->run(&call, &memory, &error)
                                         : lt_kernel_of(node, &c->machine)->run(&call, &error);
    require(c, status == LT_OK, error.message);
    require(c, is_poison(scratch + scratch_bytes, SCRATCH_GUARD), "it wrote past its scratch");
    free_poisoned(scratch);
    for (int i = 0; i < node->input_count; i++)
        awkward_buffer_free(&buffers[i]);
}

/* Covers `region` with calls, cutting the summed axes from `axis` on at random. */
static void call_in_pieces(checker *c, lt_region region, int axis, const awkward_buffer *output, host_block carry) {
    while (axis < region.rank && !lt_node_sums(c->node, axis))
        axis++;
    if (axis == region.rank) {
        lt_region whole = lt_region_whole(&c->node->domain);
        bool cut = false;
        for (int i = 0; i < region.rank; i++)
            cut |= lt_node_sums(c->node, i) && region.hi[i] - region.lo[i] < whole.hi[i];
        call_once(c, c->node, &region, output, cut ? carry : (host_block){0});
        return;
    }
    for (int64_t end = region.hi[axis]; region.lo[axis] < end; region.lo[axis] = region.hi[axis]) {
        region.hi[axis] = random_chance(&c->random, 0.3) ? end : random_int(&c->random, region.lo[axis] + 1, end);
        call_in_pieces(c, region, axis + 1, output, carry);
    }
}

/* Covers a region that starts its scan with calls of random lengths. */
static void scan_in_pieces(checker *c, const lt_region *region, const awkward_buffer *output) {
    lt_scan scan = c->node->op->scan(c->node);
    int64_t bytes = lt_scan_bytes(c->node, region), length = region->hi[scan.axis] - region->lo[scan.axis];
    host_block carry = {poisoned_memory(bytes), bytes};
    for (int64_t done = 0, count; done < length; done += count) {
        count = random_chance(&c->random, 0.3) ? length - done : random_int(&c->random, 1, length - done);
        int64_t lo = scan.descends ? region->hi[scan.axis] - done - count : done;
        lt_region piece = lt_region_along(region, scan.axis, lo, lo + count);
        call_once(c, c->node, &piece, output, count < length ? carry : (host_block){0});
    }
    free_poisoned(carry.memory);
}

/* Returns the elements of c->region, dense. */
static void *compute_region(checker *c, int64_t bytes) {
    const lt_node *node = c->node;
    lt_region terms = c->region;
    for (int axis = 0; axis < terms.rank; axis++)
        if (lt_node_sums(node, axis))
            terms.hi[axis] = node->domain.dims[axis];

    awkward_buffer output = awkward_buffer_make(&c->random, &c->region, lt_dtype_bytes(node->dtype));
    bool splits = node->op->carry_bytes > 0 || node->op->adds_in_place;
    if (node->op->scan) {
        scan_in_pieces(c, &terms, &output);
    } else if (splits && !lt_region_empty(&terms) && random_chance(&c->random, 0.5)) {
        c->carried = random_chance(&c->random, 0.5) ? c->region : lt_region_whole(&node->shape);
        lt_shape carried = lt_region_extent(&c->carried);
        int64_t carry_bytes = node->op->carry_bytes * lt_shape_elements(&carried);
        host_block carry = {carry_bytes > 0 ? poisoned_memory(carry_bytes) : NULL, carry_bytes};
        call_in_pieces(c, terms, 0, &output, carry);
        free_poisoned(carry.memory);
    } else {
        call_once(c, node, &terms, &output, (host_block){0});
    }
    void *dense = poisoned_memory(bytes);
    require(c, awkward_buffer_drain(&output, dense), "it wrote outside the region");
    awkward_buffer_free(&output);
    return dense;
}

static bool close_enough(const checker *c, double got, int64_t position) {
    double expected = c->expected[position], size = c->options.sizes ? c->options.sizes[position] : 1;
    if (got == naive_round(c->node->dtype, expected) || (isnan(got) && isnan(expected)))
        return true;
    const lt_node *weights = c->node->input_count > 1 ? c->node->inputs[1] : c->node;
    bool scaled = !device_under_test && c->algorithm > 0 && weights->op->packs && weights->dtype != LT_F32;
    double absolute = (c->options.absolute + (scaled ? SCALED_WEIGHT_ERROR : 0)) * size;
    return isfinite(expected) && fabs(got - expected) <= absolute + c->options.relative * fabs(expected);
}

static void compare_region(const checker *c, const void *dense) {
    lt_region at = c->region;
    int64_t count = 0;
    do {
        int64_t position = naive_position(&c->node->shape, at.lo);
        double got = naive_load(c->node->dtype, dense, count++), expected = c->expected[position];
        if (!close_enough(c, got, position)) {
            char complaint[128];
            snprintf(complaint, sizeof complaint, "element %lld is %.9g, not %.9g", (long long)position, got, expected);
            require(c, false, complaint);
        }
    } while (lt_region_next(&c->region, at.rank, at.lo));
}

static void check_region(checker *c) {
    lt_shape extent = lt_region_extent(&c->region);
    int64_t bytes = lt_shape_elements(&extent) * lt_dtype_bytes(c->node->dtype);
    rng start = c->random;
    c->machine.hardware.threads = 1;
    void *alone = compute_region(c, bytes);
    compare_region(c, alone);
    if (device_under_test && device_under_test->finds_races) {
        free_poisoned(alone);
        return;
    }

    c->random = start;
    c->machine.hardware.threads = MANY_THREADS;
    void *together = compute_region(c, bytes);
    if (c->options.rounds_by_threads)
        compare_region(c, together);
    else
        require(c, memcmp(alone, together, (size_t)bytes) == 0, "the result depends on the number of threads");
    free_poisoned(alone);
    free_poisoned(together);
}

static bool check_algorithm(checker *c) {
    lt_cost cost = {0};
    if (!lt_extent_cost(c->node, &c->machine, &c->node->domain, c->algorithm, &cost)) {
        require(c, c->algorithm > 0, "the first algorithm does not apply");
        return false;
    }
    lt_region whole = lt_region_whole(&c->node->shape);
    for (int i = 0; i <= (c->options.regions ? c->options.regions : DEFAULT_REGIONS); i++) {
        c->region = i == 0 ? whole : random_region(&c->random, &whole);
        if (c->node->op->scan)
            c->region = lt_domain_region(c->node, &c->region);
        check_region(c);
    }
    return true;
}

static bool is_tried(lt_isa isa) {
    const char *only = getenv("LOWTIDE_ISA");
    lt_isa chosen;
    assert_int_equal(lt_isa_choose(&chosen, NULL), LT_OK);
    return only && *only ? isa == chosen : lt_isa_available(isa);
}

static bool applies(const checker *c) {
    return lt_extent_cost(c->node, &c->machine, &c->node->domain, c->algorithm, &(lt_cost){0});
}

static void check_on_device(checker *c) {
    c->machine = (lt_machine){.backend = device_under_test->backend};
    for (c->algorithm = 0; c->algorithm < lt_algorithm_count(c->node, &c->machine); c->algorithm++)
        check_algorithm(c);
}

static unsigned check_node(checker *c) {
    unsigned applied = 0;
    c->elements = LT_NEW(&c->graph->zone, void *, c->node->id);
    if (device_under_test)
        check_on_device(c);
    for (lt_isa isa = 0; isa < LT_ISA_COUNT && c->node->op->kind < LT_OP_COMMON_KINDS; isa++) {
        c->machine = (lt_machine){.backend = &lt_cpu_backend, .hardware = lt_typical_hardware(isa, 1)};
        for (c->algorithm = 0; is_tried(isa) && c->algorithm < lt_algorithm_count(c->node, &c->machine); c->algorithm++)
            applied |= (unsigned)(device_under_test ? applies(c) : check_algorithm(c)) << c->algorithm;
    }
    return applied;
}

/* A permutation of the axes, in which one axis may be split into two factors. */
typedef struct reordering {
    int rank;
    int axis_of[LT_MAX_RANK];
    int64_t factor[LT_MAX_RANK]; /* The size of each new axis that is a factor, or 0 for a whole axis. */
    int64_t weight[LT_MAX_RANK]; /* What one step along the new axis adds to the old axis's index. */
} reordering;

/* Returns the size that the operands have along `axis`, not counting size 1. Returns 0 if they disagree. */
static int64_t common_size(const lt_node *node, int axis) {
    int64_t common = node->shape.dims[axis];
    for (int i = 0; i < node->input_count; i++) {
        int64_t size = node->inputs[i]->shape.dims[axis];
        if (size != 1 && common != 1 && size != common)
            return 0;
        common = size == 1 ? common : size;
    }
    return common;
}

static reordering random_reordering(rng *random, const lt_node *node) {
    int rank = node->shape.rank, split = (int)random_int(random, 0, rank - 1), order[LT_MAX_RANK];
    int64_t size = common_size(node, split), minor = 2;
    while (minor < size && size % minor != 0)
        minor++;
    bool splits = rank < LT_MAX_RANK && minor < size;
    reordering r = {.rank = rank + splits};
    random_order(random, r.rank, order);
    for (int i = 0; i < r.rank; i++) {
        r.axis_of[i] = order[i] == rank ? split : order[i];
        r.weight[i] = order[i] == rank ? minor : 1;
        if (splits && r.axis_of[i] == split)
            r.factor[i] = order[i] == rank ? size / minor : minor;
    }
    return r;
}

static double *reordered_values(checker *c, const reordering *r, const lt_node *node, lt_shape *shape) {
    *shape = (lt_shape){.rank = r->rank};
    for (int i = 0; i < r->rank; i++) {
        int64_t size = node->shape.dims[r->axis_of[i]];
        shape->dims[i] = r->factor[i] && size != 1 ? r->factor[i] : size;
    }
    const double *old = node == c->node ? c->expected : naive_evaluate(c->graph, node, NULL, &c->graph->zone);
    int64_t count = lt_shape_elements(shape);
    double *values = LT_NEW(&c->graph->zone, double, count);
    for (int64_t position = 0; position < count; position++) {
        int64_t index[LT_MAX_RANK], old_index[LT_MAX_RANK] = {0};
        naive_index(shape, position, index);
        for (int i = 0; i < r->rank; i++)
            old_index[r->axis_of[i]] += index[i] * r->weight[i];
        values[position] = old[naive_position(&node->shape, old_index)];
    }
    return values;
}

static void check_reorder(checker *c) {
    const lt_node *node = c->node;
    reordering r = random_reordering(&c->random, node);
    void *attrs = lt_zone_copy(&c->graph->zone, node->attrs, node->op->attrs_bytes);
    if (!node->op->reorder(node, r.rank, r.axis_of, attrs))
        return;
    lt_node *inputs[LT_MAX_INPUTS];
    lt_shape shape;
    for (int i = 0; i < node->input_count; i++) {
        const double *values = reordered_values(c, &r, node->inputs[i], &shape);
        inputs[i] = literal_of(c->graph, node->inputs[i]->dtype, &shape, values);
    }
    c->expected = reordered_values(c, &r, node, &shape);
    const lt_node *reordered = lt_graph_add(c->graph, node->op, attrs, inputs, node->input_count);
    require(c, reordered != NULL, c->graph->error.message);
    require(c, lt_shape_equal(&reordered->shape, &shape), "reordered, it has the wrong shape");
    c->node = reordered;
    c->options.regions = 1;
    check_node(c);
}

static lt_node *rounded_literal(checker *c, const lt_node *node, lt_dtype rounding, lt_dtype dtype) {
    double *values = naive_evaluate(c->graph, node, NULL, &c->graph->zone);
    for (int64_t i = 0; i < lt_shape_elements(&node->shape); i++)
        values[i] = naive_round(rounding, values[i]);
    return literal_of(c->graph, dtype, &node->shape, values);
}

/* Usually returns `usual`, since a real network keeps to one 16-bit type. */
static lt_dtype random_half(rng *random, lt_dtype usual) {
    return random_chance(random, 0.75) ? usual : (lt_dtype[]){LT_F32, LT_F16, LT_BF16}[random_int(random, 0, 2)];
}

static lt_node *half_operand(checker *c, lt_node *operand, lt_dtype usual) {
    lt_dtype dtype = random_half(&c->random, usual);
    if (!operand->op->packs)
        return rounded_literal(c, operand, dtype, dtype);
    bool is_matrix = strcmp(operand->op->name, "pack_matrix") == 0;
    lt_node *weights =
        rounded_literal(c, operand->inputs[0], dtype, is_matrix && random_chance(&c->random, 0.5) ? dtype : LT_F32);
    lt_node *pack = lt_graph_clone(c->graph, operand, &weights);
    pack->dtype = dtype;
    return pack;
}

/* The operands are rounded before the reference sees them, so the only extra error is the rounding of the result. */
static void check_in_halves(checker c) {
    const lt_node *node = c.node;
    lt_dtype usual = random_chance(&c.random, 0.5) ? LT_F16 : LT_BF16;
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        bool is_bias = i > 1 && node->inputs[i]->shape.rank == 1;
        inputs[i] = is_bias || !lt_dtype_is_float(node->inputs[i]->dtype) ? node->inputs[i]
                                                                          : half_operand(&c, node->inputs[i], usual);
    }
    lt_node *half = lt_graph_clone(c.graph, node, inputs);
    if (!half) {
        require(&c, false, c.graph->error.message);
        return;
    }
    if (node->op->typing == LT_TYPES_CONVERTED)
        half->dtype = random_half(&c.random, usual);
    double unit = half->dtype == LT_F16 ? 0x1p-11 : half->dtype == LT_BF16 ? 0x1p-8 : 0;
    bool adds_rounded = strcmp(node->op->name, "max_pool_gradient") == 0;
    c.options.relative += unit;
    c.options.absolute += adds_rounded ? 8 * unit : unit * 0x1p-13;
    c.options.regions = 1;
    c.node = half;
    c.expected = naive_evaluate(c.graph, half, NULL, &c.graph->zone);
    check_node(&c);
}

unsigned check_regions(lt_graph *graph, const lt_node *node, rng *random, check_options options) {
    if (!node) {
        fail_msg("the node was not built: %s", graph->error.message);
        return 0;
    }
    /* There is nothing to check for a leaf, which a builder may return unchanged, or for an empty tensor. */
    if (lt_node_source(node) || lt_shape_elements(&node->shape) == 0)
        return 0;
    checker c = {.graph = graph, .node = node, .options = options, .random = *random};
    c.expected = options.expected ? options.expected : naive_evaluate(graph, node, NULL, &graph->zone);
    unsigned applied = check_node(&c);
    c.algorithm = 0;
    c.machine.hardware.isa = LT_ISA_SCALAR;
    c.random = (rng){random->state ^ 16}; /* A generator of its own keeps this choice the same on every machine. */
    if (node->op->typing >= LT_TYPES_WIDENED && node->inputs[0]->dtype == LT_F32 && !options.always_float32 &&
        (options.halves || random_chance(&c.random, HALF_CHANCE)))
        check_in_halves(c);
    if (node->op->reorder && node->shape.rank > 0)
        check_reorder(&c);
    /* Advance the caller's generator by one step only, so that later cases are the same on every machine. */
    random_int(random, 0, 1);
    return applied;
}
