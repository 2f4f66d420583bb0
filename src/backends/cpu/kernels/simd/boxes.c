/* The vector kernels of non-maximum suppression and RoI align. */
#include "backends/cpu/kernels/boxes.h"

#include <math.h>

#include "backends/cpu/kernels/simd/vec.h"

#define MOST_VECTORS 8

VEC_INLINE vec shared_length(const lt_box *box, const lt_box_batch *batch, int axis, int lane) {
    vec lo = vec_max(vec_set(box->lo[axis]), vec_load(&batch->lo[axis][lane]));
    vec hi = vec_min(vec_set(box->hi[axis]), vec_load(&batch->hi[axis][lane]));
    return vec_max(vec_sub(hi, lo), vec_zero());
}

static bool overlaps_any(const lt_box *box, const lt_box_batch *batches, int64_t count, float limit) {
    const lt_box own = *box;
    vec bound = vec_set(limit > 0 ? limit : 0);
    for (const lt_box_batch *batch = batches; count > 0; batch++, count -= LT_BATCH_BOXES) {
        vec worst = vec_zero();
        VEC_UNROLL
        for (int lane = 0; lane < LT_BATCH_BOXES; lane += VEC_LANES) {
            vec shared = vec_mul(shared_length(&own, batch, 0, lane), shared_length(&own, batch, 1, lane));
            vec joint = vec_sub(vec_add(vec_set(own.area), vec_load(&batch->area[lane])), shared);
            /* Two boxes without area give NaN, which this maximum drops. */
            worst = vec_max(vec_div(shared, joint), worst);
        }
        if (vec_mask_any(vec_lt(bound, worst)))
            return true;
    }
    return false;
}

/* Pools `vectors` vectors of channels from `first` on, each with `lanes` lanes. */
VEC_INLINE void pool_channels(const lt_bin *bin, float *out, int64_t first, int vectors, int64_t lanes, bool maximum) {
    vec pooled[MOST_VECTORS];
    VEC_UNROLL
    for (int i = 0; i < vectors; i++)
        pooled[i] = vec_set(maximum ? -INFINITY : 0);
    for (const lt_bin_tap *row = bin->rows; row < bin->rows + bin->row_count; row++)
        for (const lt_bin_tap *column = bin->columns; column < bin->columns + bin->column_count; column++) {
            const float *pixel = (const float *)(bin->features + row->offset + column->offset) + first;
            vec weight = vec_set((float)(row->weight * column->weight));
            VEC_UNROLL
            for (int64_t i = 0; i < vectors; i++) {
                vec value = vec_load_upto(pixel + i * VEC_LANES, lanes);
                pooled[i] = maximum ? vec_max(pooled[i], vec_mul(weight, value)) : vec_fma(weight, value, pooled[i]);
            }
        }
    VEC_UNROLL
    for (int64_t i = 0; i < vectors; i++)
        vec_store_upto(out + first + i * VEC_LANES, pooled[i], lanes);
}

VEC_INLINE void pool_all_channels(const lt_bin *bin, float *out, bool maximum) {
    const int64_t lanes = VEC_LANES;
    int64_t first = 0;
    for (; first + MOST_VECTORS * lanes <= bin->channels; first += MOST_VECTORS * lanes)
        pool_channels(bin, out, first, MOST_VECTORS, lanes, maximum);
    for (; first + 2 * lanes <= bin->channels; first += 2 * lanes)
        pool_channels(bin, out, first, 2, lanes, maximum);
    for (; first < bin->channels; first += lanes)
        pool_channels(bin, out, first, 1, bin->channels - first, maximum);
}

static void pool_bin(const lt_bin *bin, void *out) {
    if (bin->maximum && bin->row_count > 0 && bin->column_count > 0)
        pool_all_channels(bin, out, true);
    else
        pool_all_channels(bin, out, false);
}

static void spread_bin(const lt_bin *bin, const void *bin_gradient, char *features) {
    const float *gradient = bin_gradient;
    for (const lt_bin_tap *row = bin->rows; row < bin->rows + bin->row_count; row++)
        for (const lt_bin_tap *column = bin->columns; column < bin->columns + bin->column_count; column++) {
            float *pixel = (float *)(features + row->offset + column->offset);
            vec weight = vec_set((float)(row->weight * column->weight));
            for (int64_t i = 0, left = bin->channels; left > 0; i += VEC_LANES, left -= VEC_LANES)
                vec_store_upto(pixel + i,
                               vec_fma(weight, vec_load_upto(gradient + i, left), vec_load_upto(pixel + i, left)),
                               left);
        }
}

const lt_box_kernels LT_THIS_ISA(lt_box_table) = {
    .overlaps_any = overlaps_any, .pool_bin = pool_bin, .spread_bin = spread_bin};
