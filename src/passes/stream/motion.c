#include "passes/stream/motion.h"

#include <string.h>

#include "base/hash.h"
#include "ops/copy/arrange.h"

/* A resampling may give at most this many frames before its positions repeat. */
#define MOST_PHASES 1024

#define NEEDS_ALL "it needs the whole recording"
#define BACKWARDS "it goes through the recording backwards"

static const lt_reach same_frame = {.up = 1, .down = 1};

static lt_status refuse(lt_error *error, const char *reason) {
    return lt_fail(error, LT_ERROR_DATA, "%s", reason);
}

/* ---- Windows ---- */

static void describe_window(lt_track *track, lt_motion motion, lt_window window) {
    track->motion = motion;
    track->reach =
        (lt_reach){1, window.stride, -window.pad_before, (window.taps - 1) * window.dilation - window.pad_before};
    track->taps = window.taps;
    track->dilation = window.dilation;
    track->pad_after = window.pad_after;
}

static lt_status describe_slice(const lt_node *node, lt_track *track, lt_error *error) {
    const lt_slice_attrs *attrs = node->attrs;
    const lt_slice_axis *along = &attrs->axes[track->axis];
    track->motion = LT_SLICED;
    track->reach = (lt_reach){1, along->step, along->start, along->start};
    track->border = (lt_border)attrs->border;
    return along->step > 0 ? LT_OK : refuse(error, BACKWARDS);
}

static lt_status describe_join(const lt_node *node, lt_track *track, lt_error *error) {
    int64_t before = 0;
    for (int i = 0; node->inputs[i]->id != track->operands[0]; i++)
        before += node->inputs[i]->shape.dims[track->axis];
    track->motion = LT_JOINED;
    track->reach = (lt_reach){1, 1, -before, -before};
    for (int i = node->input_count - 1; node->inputs[i]->id != track->operands[0]; i--)
        track->pad_after += node->inputs[i]->shape.dims[track->axis];
    return track->operand_count == 1 ? LT_OK : refuse(error, "it puts one whole recording after another");
}

/* The box that one frame needs of an input. */
static lt_region needs_of_frame(const lt_node *node, int axis, int64_t frame, int input) {
    lt_region region = lt_region_whole(&node->domain), need;
    region.lo[axis] = frame;
    region.hi[axis] = frame + 1;
    node->op->needs(node, &region, input, &need);
    return need;
}

static lt_status describe_resampling(const lt_node *node, lt_track *track, lt_error *error) {
    const lt_resample_attrs *attrs = node->attrs;
    const lt_resample_axis *along = &attrs->axes[track->axis];
    lt_reach *reach = &track->reach;
    for (*reach = same_frame; reach->up <= MOST_PHASES; reach->up++) {
        double down = along->step * (double)reach->up / along->divisor;
        reach->down = down >= 1 && down <= INT32_MAX ? (int64_t)down : 0;
        if (reach->down && (double)reach->down == down)
            break;
    }
    if (reach->up > MOST_PHASES)
        return refuse(error, "the positions that it samples depend on the recording's length");
    if (attrs->extrapolates || (attrs->exclude_outside && (attrs->filter == LT_CUBIC || along->widen > 1)))
        return refuse(error, "a stream cannot leave out or replace the samples beyond the recording's ends");
    track->motion = LT_RESAMPLED;
    reach->first = INT64_MAX, reach->last = INT64_MIN;
    for (int64_t frame = along->size / 2; frame < along->size / 2 + reach->up; frame++) {
        lt_region need = needs_of_frame(node, track->axis, frame, 0);
        reach->first = lt_min(reach->first, (need.lo[track->axis] + 1) * reach->up - 1 - frame * reach->down);
        reach->last = lt_max(reach->last, (need.hi[track->axis] - 1) * reach->up - frame * reach->down);
    }
    reach->first = lt_min(reach->first, reach->last);
    return LT_OK;
}

/* ---- Other nodes ---- */

/* A reshape keeps the order of time if it leaves the number of separate tracks before the axis as it is. */
static lt_status describe_reshape(const lt_node *node, const lt_track *operand, lt_track *track, lt_error *error) {
    const lt_shape *from = &node->inputs[0]->shape, *to = &node->shape;
    int64_t separate = lt_elements_between(from, 0, operand->axis) * operand->outer;
    int64_t before = lt_elements_between(to, 0, track->axis);
    int64_t given = lt_elements_between(from, operand->axis + 1, from->rank);
    int64_t made = lt_elements_between(to, track->axis + 1, to->rank), common = lt_gcd(given, made);
    if (separate % before != 0 || to->dims[track->axis] % (separate / before) != 0)
        return refuse(error, "it cuts the recording into parts whose length depends on the whole");
    track->motion = LT_RESHAPED;
    track->outer = separate / before;
    track->reach = (lt_reach){given / common, made / common, 0, made / common - 1};
    return LT_OK;
}

/* Asks `needs` about a frame in the middle. The columns of a packed matrix are frames too. */
static bool reads_same_frame(const lt_node *node, const lt_track *tracks, const lt_track *track, int input) {
    const lt_node *operand = lt_unpacked_input(node, input);
    const lt_track *read = &tracks[operand->id];
    int64_t length = node->shape.dims[track->axis];
    if (!lt_track_grows(read))
        return true;
    if (operand->shape.dims[read->axis] != length || lt_node_sums(node, track->axis) ||
        (read->outer != track->outer && !lt_ignores_time_of(read, track->outer)))
        return false;
    if (operand != node->inputs[input])
        return !lt_is_convolution(node);
    lt_region need = needs_of_frame(node, track->axis, length / 2, input);
    return need.lo[read->axis] == length / 2 && need.hi[read->axis] == length / 2 + 1;
}

static lt_status describe_framewise(const lt_node *node, const lt_track *tracks, lt_track *track, lt_error *error) {
    track->motion = LT_FRAMEWISE;
    for (int i = 0; i < node->input_count; i++)
        if (!reads_same_frame(node, tracks, track, i))
            return refuse(error, NEEDS_ALL);
    return LT_OK;
}

static lt_status describe_origin(const lt_node *node, lt_track *track, lt_error *error) {
    const lt_source *source = lt_node_source(node);
    lt_op_kind kind = node->op->kind;
    bool repeats = kind == LT_OP_SLICE && ((const lt_slice_attrs *)node->attrs)->axes[track->axis].step == 0;
    track->motion = source ? LT_PUSHED : LT_GENERATED;
    track->uniform = repeats;
    if (source ? source->port.slot != LT_NO_SLOT : repeats || kind == LT_OP_IOTA || kind == LT_OP_RANDOM)
        return LT_OK;
    return refuse(error, "it makes a table that is as long as the recording");
}

/* A slice that counts from the end has another start in every graph. */
static lt_status describe_held(const lt_node *node, const lt_track *operand, lt_track *track, lt_error *error) {
    if (node->op->kind != LT_OP_SLICE)
        return refuse(error, NEEDS_ALL);
    const lt_slice_axis *along = &((const lt_slice_attrs *)node->attrs)->axes[operand->axis];
    int64_t last = along->start + (node->shape.dims[operand->axis] - 1) * along->step;
    track->motion = LT_HELD;
    track->held_frames = lt_max(along->start, last) + 1;
    bool at_start =
        lt_min(along->start, last) >= 0 && track->held_frames < node->inputs[0]->shape.dims[operand->axis] / 2;
    return at_start && operand->outer == 1 ? LT_OK : refuse(error, "it picks frames at a fixed place in the recording");
}

static lt_status describe_scan(const lt_node *node, lt_track *track, lt_error *error) {
    track->motion = LT_SCANNED;
    if (node->op->scan(node).descends)
        return refuse(error, BACKWARDS);
    return node->op->kind == LT_OP_RECURRENT || node->op->kind == LT_OP_CUMULATIVE_SUM ? LT_OK
                                                                                       : refuse(error, NEEDS_ALL);
}

/* Leaves the motion alone unless the node works along the time axis of its first input. */
static lt_status describe_work_along(const lt_node *node, lt_track *track, lt_error *error) {
    lt_part_attrs attrs = lt_copy_attrs(node);
    const lt_conv_attrs *conv = lt_conv_attrs_in(node, &attrs);
    lt_op_kind kind = node->op->kind;
    int axis = track->axis;
    if (kind == LT_OP_CONCAT && lt_concat_axis(node) == axis)
        return describe_join(node, track, error);
    if (node->op->scan && node->op->scan(node).axis == axis)
        return describe_scan(node, track, error);
    if (track->operand_count > 1 || track->operands[0] != node->inputs[0]->id)
        return LT_OK;
    if (kind == LT_OP_SLICE)
        return describe_slice(node, track, error);
    if (kind == LT_OP_RESAMPLE && attrs.resample.axes[axis].divisor != 0)
        return describe_resampling(node, track, error);
    if (conv && axis > 0 && axis < node->shape.rank - 1)
        describe_window(track, LT_CONVOLVED, lt_conv_window(node, conv, axis));
    else if (kind == LT_OP_POOL && attrs.pool.axes[axis].taps != 0)
        describe_window(track, LT_POOLED, attrs.pool.axes[axis]);
    return LT_OK;
}

/* True if each frame of the node is made from the same frame of its operands alone. */
static bool keeps_frames(const lt_node *node, const lt_track *tracks, const lt_track *track) {
    const lt_node *x = node->inputs[0];
    if (track->motion == LT_FRAMEWISE || track->motion == LT_JOINED || track->motion == LT_SCANNED)
        return track->motion == LT_FRAMEWISE;
    return memcmp(&track->reach, &same_frame, sizeof same_frame) == 0 &&
           node->shape.dims[track->axis] == x->shape.dims[tracks[x->id].axis];
}

static lt_status describe_reader(const lt_node *node, const lt_track *tracks, lt_track *track, lt_error *error) {
    const lt_track *operand = &tracks[track->operands[0]];
    track->outer = operand->outer;
    if (node->op->kind == LT_OP_RESHAPE || node->op->kind == LT_OP_DETACH)
        LT_TRY(describe_reshape(node, operand, track, error));
    else if (operand->axis == track->axis)
        LT_TRY(describe_work_along(node, track, error));
    if (track->motion == LT_FIXED)
        LT_TRY(describe_framewise(node, tracks, track, error));
    bool keeps = keeps_frames(node, tracks, track);
    track->uniform = keeps;
    for (int i = 0; i < track->operand_count; i++)
        track->uniform &= tracks[track->operands[i]].uniform;
    /* A window may not slide from one sample's frames into the next one's. */
    if (track->outer > 1 && !keeps && track->motion != LT_RESHAPED)
        return refuse(error, "it reads across the recordings of a batch");
    return LT_OK;
}

lt_status lt_describe_motion(const lt_node *node, const lt_track *tracks, lt_track *track, lt_error *error) {
    track->motion = LT_FIXED;
    track->outer = track->taps = track->dilation = 1;
    track->pad_after = 0;
    track->reach = same_frame;
    if (node->op->packs)
        track->motion = track->operand_count ? LT_PACKED : LT_FIXED;
    if (node->op->packs || (track->axis < 0 && track->operand_count == 0))
        return LT_OK;
    if (track->axis < 0)
        return describe_held(node, &tracks[track->operands[0]], track, error);
    return track->operand_count ? describe_reader(node, tracks, track, error) : describe_origin(node, track, error);
}

/* ---- Attributes ---- */

const void *lt_placed_attrs(const lt_node *node, const lt_track *track, const lt_frames_given *placement,
                            lt_part_attrs *room) {
    int axis = track->axis;
    int64_t size = placement->count * track->outer;
    *room = lt_copy_attrs(node);
    if (track->motion == LT_RESHAPED) {
        room->shape.dims[axis] = size;
    } else if (node->op->kind == LT_OP_SLICE) {
        room->slice.axes[axis].size = size;
        room->slice.axes[axis].start *= track->motion == LT_GENERATED;
    } else if (track->motion == LT_CONVOLVED) {
        lt_conv_attrs *conv = lt_conv_attrs_in(node, room);
        conv->dilation[axis - 1] = placement->dilation;
        conv->pad_before[axis - 1] = conv->pad_after[axis - 1] = 0;
    } else if (track->motion == LT_POOLED) {
        room->pool.axes[axis] = (lt_window){track->taps, track->reach.down, placement->dilation, .size = size};
    } else if (track->motion == LT_RESAMPLED) {
        room->resample.axes[axis].size = size;
        lt_shift_resampling(&room->resample.axes[axis], placement->first, placement->first_given);
    } else {
        return node->attrs;
    }
    return room;
}

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t at = 0; bytes && at < count; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, count - at < sizeof word ? count - at : sizeof word);
        hash = lt_hash_with(hash, word);
    }
    return hash;
}

static uint64_t hash_source(uint64_t hash, const lt_node *node) {
    const lt_source *source = lt_node_source(node);
    if (source->literal)
        return hash_bytes(hash, source->storage.memory, (size_t)lt_node_bytes(node));
    return lt_hash_with(lt_hash_with(hash, (uint64_t)source->port.slot), (uint64_t)source->storage.offset);
}

static uint64_t hash_attrs(uint64_t hash, const lt_node *node, const lt_track *track) {
    if (lt_node_source(node))
        return hash_source(hash, node);
    if (!lt_track_grows(track))
        return hash_bytes(hash, node->attrs, node->op->attrs_bytes);
    if (node->op->kind == LT_OP_IOTA || node->op->kind == LT_OP_RANDOM)
        return hash;
    lt_part_attrs room;
    const void *attrs = lt_placed_attrs(node, track, &(lt_frames_given){.dilation = track->dilation}, &room);
    if (track->motion == LT_RESAMPLED) {
        lt_resample_axis *along = &room.resample.axes[track->axis];
        *along = (lt_resample_axis){.start = along->start / along->divisor, .widen = along->widen};
    }
    if (track->motion == LT_POOLED && room.pool.pooling == LT_POOL_MEAN_PADDED)
        hash = lt_hash_with(hash, (uint64_t)track->pad_after);
    return hash_bytes(hash_bytes(hash, &track->reach, sizeof track->reach), attrs, node->op->attrs_bytes);
}

uint64_t lt_fingerprint_node(const lt_node *node, const lt_track *track) {
    uint64_t hash = lt_hash_with(lt_hash_with(node->op->kind + 1, node->dtype), (uint64_t)track->outer);
    for (int i = 0; i < node->input_count; i++)
        hash = lt_hash_with(hash, (uint64_t)node->inputs[i]->id);
    for (int axis = 0; track->motion != LT_PACKED && axis < node->shape.rank; axis++)
        hash = lt_hash_with(hash, axis == track->axis ? UINT64_MAX : (uint64_t)node->shape.dims[axis]);
    return hash_attrs(hash, node, track);
}
