#include "backends/cpu/conv/winograd/tiles.h"

#include <string.h>

#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"

/* The passes along y and along x both work on pieces that stay in the first-level cache. */
#define PIECE_CHANNELS 64
#define PIECE_FLOATS 6144
#define VOLUME_FLOATS 32768
#define PIECE_TILES 8
#define MOST_JOINED_TAPS 8

static lt_axis_tiling tile_axis(const lt_winograd_axis *transform, const lt_product_axis *axis, int64_t extent) {
    return lt_tile_extent(extent, transform->outputs, transform->outputs > 1 ? axis->dilation : 1);
}

static bool shares_pieces(const lt_winograd *w) {
    int64_t pieces = w->x.pieces, inputs = w->product->inputs;
    return pieces > 1 && pieces <= LT_MOST_SEGMENTS && w->depth == pieces * inputs && inputs >= LT_PANEL;
}

int64_t lt_tile_segments(const lt_winograd *winograd) {
    const lt_product *product = winograd->product;
    const lt_product_axis *z = &product->axis[1];
    bool shares = product->axes == 4 && winograd->z.points == 1 && z->stride == 1 && z->taps <= LT_MOST_SEGMENTS &&
                  product->inputs >= LT_PANEL;
    return shares_pieces(winograd) ? winograd->x.pieces : shares ? z->taps : 1;
}

lt_region lt_all_summed_taps(const lt_winograd *w) {
    const lt_product *product = w->product;
    int x = product->axes - 1;
    lt_region taps = {.rank = x + 1};
    for (int i = 0; i <= x; i++)
        taps.hi[i] = i < x - 1 ? product->axis[i].taps : lt_summed_taps(i == x ? &w->x : &w->y, &product->axis[i]);
    return taps;
}

int64_t lt_joined_taps(const lt_winograd *winograd, int64_t lanes) {
    int64_t inputs = winograd->product->inputs;
    if (inputs >= lanes)
        return 1;
    lt_region all = lt_all_summed_taps(winograd);
    lt_shape extent = lt_region_extent(&all);
    int64_t taps = lt_shape_elements(&extent);
    bool saves = lt_ceil_div(taps * inputs, lanes) < taps;
    return saves && taps <= MOST_JOINED_TAPS && taps * inputs <= PIECE_CHANNELS ? taps : 1;
}

void lt_tiles_count(lt_tiles *tiles, const lt_winograd *winograd, const lt_shape *extent) {
    const lt_product *product = winograd->product;
    int x = product->axes - 1, y = x - 1;
    tiles->winograd = winograd;
    tiles->y = tile_axis(&winograd->y, &product->axis[y], extent->dims[y]);
    tiles->x = tile_axis(&winograd->x, &product->axis[x], extent->dims[x]);
    tiles->count = tiles->y.count * tiles->x.count;
    tiles->planes = 1;
    if (winograd->z.points > 1) {
        tiles->z = tile_axis(&winograd->z, &product->axis[1], extent->dims[1]);
        tiles->count *= extent->dims[0] * tiles->z.count;
        return;
    }
    for (int axis = 0; axis < y; axis++)
        tiles->count *= extent->dims[axis];
}

void lt_tiles_open(lt_tiles *tiles, const lt_winograd *winograd, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    lt_tiles_count(tiles, winograd, &extent);
    tiles->call = call;
    tiles->kernels = LT_TABLE_FOR(lt_winograd_kernels, call->machine->hardware.isa);
    tiles->lanes = lt_core_speed_of(call->machine->hardware.isa).lanes;
    lt_product_needs(winograd->product, call->node, &call->region, 0, &tiles->need);
}

void lt_tiles_share_planes(lt_tiles *tiles, const lt_shape *extent) {
    tiles->planes = lt_tile_segments(tiles->winograd) > 1 && !shares_pieces(tiles->winograd) ? extent->dims[1] : 1;
}

lt_tile_run lt_tile_run_from(const lt_tiles *tiles, int64_t tile, int64_t end) {
    const lt_region *region = &tiles->call->region;
    int x = region->rank - 2, y = x - 1;
    int64_t line = tile / tiles->x.count, left = 0;
    lt_tile_run run = {0};
    int64_t plane = 0;
    if (tiles->planes > 1) {
        plane = line % tiles->planes;
        line /= tiles->planes;
    }
    int64_t slab = line / tiles->y.count;
    if (tiles->winograd->z.points > 1) {
        run.index[0] = region->lo[0] + slab / tiles->z.count;
        run.index[1] = region->lo[1] + lt_tile_start(&tiles->z, slab % tiles->z.count, &left);
    } else {
        lt_region_seek(region, y, slab * tiles->planes + plane, run.index);
    }
    run.index[y] = region->lo[y] + lt_tile_start(&tiles->y, line % tiles->y.count, &left);
    run.index[x] = region->lo[x] + lt_tile_start(&tiles->x, tile % tiles->x.count, &left);
    run.count = lt_min(left, end - tile);
    return run;
}

void lt_tiles_find_edges(const lt_tiles *tiles, const lt_tile_buffer *buffer, unsigned char *edges) {
    const lt_region *region = &tiles->call->region;
    int x = region->rank - 2, y = x - 1;
    for (int64_t done = 0; done < buffer->count;) {
        lt_tile_run run = lt_tile_run_from(tiles, buffer->first + done, buffer->first + buffer->count);
        bool has_row = run.index[y] + (tiles->y.outputs - 1) * tiles->y.dilation < region->hi[y];
        for (int64_t tile = 1; tile <= run.count; tile++) {
            bool has_column = run.index[x] + (tile * tiles->x.outputs - 1) * tiles->x.dilation < region->hi[x];
            edges[done++] = (has_row ? LT_LAST_ROW : 0) | (has_column ? LT_LAST_COLUMN : 0);
        }
    }
}

void lt_tile_lines(const lt_tiles *tiles, const lt_tile_run *run, const int64_t *tap, const char **lines) {
    const lt_product *product = tiles->winograd->product;
    int y = product->axes - 2;
    int64_t row_tap[LT_MAX_RANK];
    memcpy(row_tap, tap, sizeof row_tap);
    for (int row = 0; row < tiles->winograd->y.points; row++, row_tap[y] += product->axis[y].stride)
        lines[row] = lt_source_line(product, tiles->call, &tiles->need, run->index, row_tap);
}

/* Some channels of some pixels of a run's input lines. */
typedef struct piece {
    const char *lines[LT_MAX_POINTS];
    int64_t x, pixels, channel, channels;
} piece;

/* Transforms along y, into [points][pixels][channels]. Overlapping tiles share this work. */
static void load_columns(const lt_tiles *tiles, const piece *p, float *peaks, float *to) {
    const lt_view *view = &tiles->call->inputs[0];
    int axis = view->rank - 2;
    lt_dtype dtype = tiles->winograd->product->input_type;
    int64_t apart = tiles->x.dilation * tiles->winograd->product->axis[axis].stride;
    int64_t step = apart * view->stride[axis] >> (dtype == LT_F32 ? 2 : 1);
    int64_t points = tiles->winograd->y.points, lo = tiles->need.lo[axis], hi = tiles->need.hi[axis];
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): a transform has at least one point */
    bool padded = !p->lines[0] || !p->lines[points - 1];
    for (int64_t x = p->x, left = p->pixels, count; left > 0; left -= count, x += count * apart) {
        bool needed = x >= lo && x < hi;
        count = lt_uniform_run(view, &tiles->need, axis, x, apart, left);
        bool flat = !needed || step == p->channels;
        if (!flat && padded)
            count = lt_min(count, (LT_ZERO_FLOATS - p->channels) / lt_max(step, 1) + 1);
        lt_pass pass;
        pass.from_type = dtype;
        pass.peaks = peaks;
        pass.from_step = step;
        pass.to = to + (p->pixels - left) * p->channels;
        pass.to_stride = LT_TILE_LINE_FLOATS;
        pass.to_step = p->channels;
        pass.count = flat ? count * p->channels : p->channels;
        pass.repeats = flat ? 1 : count;
        int64_t offset = needed ? lt_view_offset(view, axis, x) + p->channel * lt_dtype_bytes(dtype) : 0;
        for (int row = 0; row < points; row++)
            pass.from[row] = needed && p->lines[row] ? (const float *)(p->lines[row] + offset) : lt_zeros;
        tiles->kernels->forms[tiles->winograd->y.form].input(&pass);
    }
}

/* Transforms the result of load_columns along x. `to` is the first tile's place in the buffer. */
static void load_rows(const lt_tiles *tiles, const float *from, int64_t count, int64_t joined, lt_pieces pieces,
                      const lt_tile_buffer *buffer, float *to) {
    const lt_winograd *w = tiles->winograd;
    const lt_winograd_form *form = &tiles->kernels->forms[w->x.form];
    lt_pass pass = {.to_stride = buffer->point_stride, .to_step = buffer->tile_stride, .repeats = count};
    pass.count = joined > 1 ? joined * pieces.floats : lt_round_up(pieces.floats, tiles->lanes);
    pass.from_step = w->x.outputs * pieces.floats;
    for (int row = 0; row < w->y.points; row++) {
        for (int i = 0; i < w->x.points; i++)
            pass.from[i] = from + row * LT_TILE_LINE_FLOATS + i * pieces.floats;
        pass.to = to + row * w->x.points * buffer->point_stride;
        if (joined > 1)
            form->joined_input(&pass, pieces);
        else
            form->input(&pass);
    }
}

/* Tiles of one row need no pass along y. This transforms as many of `count` as lie evenly spaced in the input, straight
 * from there, and returns their number. */
static int64_t load_in_place(const lt_tiles *tiles, const piece *p, int64_t count, const lt_tile_buffer *buffer,
                             float *to) {
    const lt_winograd *w = tiles->winograd;
    int64_t apart = tiles->x.dilation * w->product->axis[w->product->axes - 1].stride;
    lt_pixels pixels = lt_uniform_pixels(w->product, &tiles->call->inputs[0], &tiles->need, p->lines[0], p->x, apart,
                                         count * w->x.outputs + w->x.taps - 1);
    if (pixels.from == lt_zeros || pixels.count < w->x.points)
        return 0;
    lt_pass pass = {.to = to,
                    .to_stride = buffer->point_stride,
                    .from_step = w->x.outputs * pixels.step,
                    .to_step = buffer->tile_stride,
                    .count = pixels.channels,
                    .repeats = (pixels.count - w->x.taps + 1) / w->x.outputs,
                    .from_type = pixels.dtype,
                    .peaks = buffer->peaks};
    for (int i = 0; i < w->x.points; i++)
        pass.from[i] = (const float *)((const char *)pixels.from + i * pixels.step * lt_dtype_bytes(pixels.dtype));
    tiles->kernels->forms[w->x.form].input(&pass);
    return pass.repeats;
}

/* Transforms `count` tiles for `joined` summed taps side by side. `taps` gives the lines and the first pixel of each
 * tap. */
static void load_taps(const lt_tiles *tiles, piece *taps, int64_t joined, int64_t count, const lt_tile_buffer *buffer,
                      float *to, float *lines) {
    const lt_winograd *w = tiles->winograd;
    const lt_product_axis *x = &w->product->axis[w->product->axes - 1];
    int64_t inputs = w->product->inputs, most_channels = lt_min(inputs, PIECE_CHANNELS);
    lt_pieces pieces = {.stride = LT_TILE_LINE_FLOATS / joined / LT_PANEL * LT_PANEL};
    int64_t most_tiles = ((pieces.stride - LT_PANEL) / most_channels - (w->x.taps - 1)) / w->x.outputs;
    bool is_row = w->y.points == 1 && joined == 1;
    for (int64_t taken; count > 0; count -= taken, to += taken * buffer->tile_stride) {
        int64_t in_place = is_row ? load_in_place(tiles, taps, count, buffer, to) : 0;
        taken = in_place ? in_place : is_row ? 1 : lt_min(most_tiles, count);
        for (int64_t channel = 0; !in_place && channel < inputs; channel += pieces.floats) {
            pieces.floats = lt_min(most_channels, inputs - channel);
            for (piece *p = taps; p < taps + joined; p++) {
                p->pixels = taken * w->x.outputs + w->x.taps - 1;
                p->channel = channel;
                p->channels = pieces.floats;
                load_columns(tiles, p, buffer->peaks, lines + (p - taps) * pieces.stride);
            }
            load_rows(tiles, lines, taken, joined, pieces, buffer, to + channel);
        }
        for (piece *p = taps; p < taps + joined; p++)
            p->x += taken * w->x.outputs * x->stride * tiles->x.dilation;
    }
}

static void load_run(const lt_tiles *tiles, const lt_tile_run *run, const lt_region *taps, const lt_tile_buffer *buffer,
                     float *to, float *lines) {
    const lt_product *product = tiles->winograd->product;
    int x = product->axes - 1;
    int64_t tap[LT_MAX_RANK], joined = lt_joined_taps(tiles->winograd, tiles->lanes), waiting = 0;
    piece pieces[MOST_JOINED_TAPS];
    memcpy(tap, taps->lo, sizeof tap);
    do {
        lt_tile_lines(tiles, run, tap, pieces[waiting].lines);
        pieces[waiting].x =
            lt_product_source(&product->axis[x], run->index[x], lt_first_tap(&tiles->winograd->x, tap[x]));
        if (++waiting < joined)
            continue;
        load_taps(tiles, pieces, joined, run->count, buffer, to, lines);
        to += joined * product->inputs;
        waiting = 0;
    } while (lt_region_next(taps, taps->rank, tap));
}

/* Transforms each of the run's input planes, and then along z, in place. A few tiles at a time stay in the cache. */
static void load_volumes(const lt_tiles *tiles, lt_tile_run run, const lt_tile_buffer *buffer, float *to,
                         float *lines) {
    const lt_winograd *w = tiles->winograd;
    lt_region taps = lt_all_summed_taps(w);
    int64_t plane_stride = lt_planar_points(w) * buffer->point_stride, left = run.count;
    int64_t most_tiles = lt_max(VOLUME_FLOATS / w->points / buffer->tile_stride, 1);
    for (; left > 0; left -= run.count, to += run.count * buffer->tile_stride) {
        run.count = lt_min(most_tiles, left);
        lt_pass pass = {.to = to,
                        .to_stride = plane_stride,
                        .from_step = buffer->point_stride,
                        .to_step = buffer->point_stride,
                        .count = run.count * buffer->tile_stride,
                        .repeats = lt_planar_points(w)};
        for (int plane = 0; plane < w->z.points; plane++) {
            taps.hi[1] = (taps.lo[1] = plane) + 1;
            load_run(tiles, &run, &taps, buffer, to + plane * plane_stride, lines);
            pass.from[plane] = to + plane * plane_stride;
        }
        tiles->kernels->forms[w->z.form].input(&pass);
        run.index[3] += run.count * tiles->x.outputs * tiles->x.dilation;
    }
}

void lt_tiles_load(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines) {
    lt_region taps = lt_all_summed_taps(tiles->winograd);
    for (int64_t done = 0; done < buffer->count;) {
        lt_tile_run run = lt_tile_run_from(tiles, buffer->first + done, buffer->first + buffer->count);
        load_run(tiles, &run, &taps, buffer, buffer->data + done * buffer->tile_stride, lines);
        done += run.count;
    }
}

/* Each piece of a tile is the first piece of a later tile, so a run needs only a few more tiles at its end. */
static void load_shared_pieces(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines, const float **table,
                               int64_t table_stride) {
    lt_region first_piece = lt_all_summed_taps(tiles->winograd);
    int64_t pieces = tiles->winograd->x.pieces;
    first_piece.hi[first_piece.rank - 1] = 1;
    float *to = buffer->data;
    for (int64_t done = 0; done < buffer->count;) {
        lt_tile_run run = lt_tile_run_from(tiles, buffer->first + done, buffer->first + buffer->count);
        for (int64_t i = 0; i < pieces; i++)
            for (int64_t tile = 0; tile < run.count; tile++)
                table[i * table_stride + done + tile] = to + (tile + i) * buffer->tile_stride;
        done += run.count;
        run.count += pieces - 1;
        load_run(tiles, &run, &first_piece, buffer, to, lines);
        to += run.count * buffer->tile_stride;
    }
}

/* A tile's last segment is always new. Each of the others is the next segment of the tile a dilation before it, if the
 * buffer has that tile. */
static void load_shared_planes(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines, const float **table,
                               int64_t table_stride) {
    lt_region taps = lt_all_summed_taps(tiles->winograd);
    int64_t segments = lt_tile_segments(tiles->winograd), dilation = tiles->winograd->product->axis[1].dilation;
    int64_t back = dilation * tiles->x.count, end = buffer->first + buffer->count;
    float *to = buffer->data;
    for (int64_t done = 0; done < buffer->count;) {
        lt_tile_run run = lt_tile_run_from(tiles, buffer->first + done, end);
        bool follows = tiles->planes > 1 && run.index[1] - dilation >= tiles->call->region.lo[1];
        run.count = follows && done < back ? lt_min(run.count, back - done) : run.count;
        for (int64_t segment = 0; segment < segments; segment++) {
            const float **entries = table + segment * table_stride + done;
            if (follows && done >= back && segment < segments - 1) {
                memcpy(entries, entries + table_stride - back, (size_t)run.count * sizeof *entries);
                continue;
            }
            if (segments > 1)
                taps.hi[1] = (taps.lo[1] = segment) + 1;
            if (tiles->winograd->z.points > 1)
                load_volumes(tiles, run, buffer, to, lines);
            else
                load_run(tiles, &run, &taps, buffer, to, lines);
            for (int64_t tile = 0; tile < run.count; tile++, to += buffer->tile_stride)
                entries[tile] = to;
        }
        done += run.count;
    }
}

void lt_tiles_load_shared(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines, const float **table,
                          int64_t table_stride) {
    (shares_pieces(tiles->winograd) ? load_shared_pieces : load_shared_planes)(tiles, buffer, lines, table,
                                                                               table_stride);
}

/* Transforms `count` tiles along one axis, in place. Each point on that axis has `floats` sums. */
static void store_along(const lt_tiles *tiles, const lt_winograd_axis *axis, int64_t floats,
                        const lt_tile_buffer *buffer, float *first, int64_t count) {
    if (axis->points == 1)
        return;
    lt_pass pass = {.to = first, .to_stride = floats, .to_step = buffer->tile_stride, .count = floats};
    pass.repeats = count;
    pass.from_step = buffer->tile_stride;
    for (int point = 0; point < axis->points; point++)
        pass.from[point] = first + point * floats;
    tiles->kernels->forms[axis->form].output(&pass);
}

static void activate_pixels(const lt_tiles *tiles, const lt_last_pass *pass) {
    float *pixels[PIECE_TILES * LT_MAX_TILE_OUTPUTS];
    if (!tiles->winograd->product->epilogue->activation.function)
        return;
    for (int64_t i = 0; i < pass->pixels; i++)
        pixels[i] = (float *)(pass->output + pass->output_offsets[i]);
    lt_activate_block(tiles->winograd->product, tiles->call, pixels, pass->pixels, 0, pass->channels);
}

/* Transforms the tiles of `run` along x and writes them. The caller has set the members of `pass` that do not depend on
 * the position. */
static void store_rows(const lt_tiles *tiles, const lt_tile_run *run, lt_last_pass pass, int64_t column) {
    const lt_winograd *w = tiles->winograd;
    const lt_call *call = tiles->call;
    const lt_view *residual = w->product->epilogue->residual ? &call->inputs[w->product->epilogue->residual] : NULL;
    int x = w->product->axes - 1, y = x - 1;
    int64_t output_offsets[PIECE_TILES * LT_MAX_TILE_OUTPUTS], residual_offsets[PIECE_TILES * LT_MAX_TILE_OUTPUTS];
    pass.output_offsets = output_offsets;
    pass.residual_offsets = residual_offsets;
    int64_t end = lt_min(call->region.hi[x], run->index[x] + run->count * w->x.outputs * tiles->x.dilation);
    for (int64_t at = run->index[x]; at < end; at += tiles->x.dilation, pass.pixels++) {
        output_offsets[pass.pixels] = lt_view_offset(&call->output, x, at);
        residual_offsets[pass.pixels] = residual ? lt_view_offset(residual, x, at) : 0;
    }
    pass.output_ahead = (end - run->index[x]) * call->output.stride[x];
    pass.residual_ahead = residual ? (end - run->index[x]) * residual->stride[x] : 0;
    lt_tile_run at = *run;
    for (int row = 0; row < w->y.outputs && at.index[y] < call->region.hi[y]; row++) {
        pass.output = lt_row_address(&call->output, x, at.index) + column * call->output.stride[x + 1];
        pass.residual = residual ? lt_row_address(residual, x, at.index) + column * residual->stride[x + 1] : NULL;
        tiles->kernels->forms[w->x.form].finish(&pass);
        activate_pixels(tiles, &pass);
        pass.from += w->x.points * pass.point_stride;
        at.index[y] += tiles->y.dilation;
    }
}

static void store_run(const lt_tiles *tiles, lt_tile_run run, const lt_tile_buffer *buffer, lt_last_pass pass,
                      int64_t column) {
    const lt_winograd *w = tiles->winograd;
    int64_t row_floats = w->x.points * buffer->point_stride, plane_floats = w->y.points * row_floats;
    store_along(tiles, &w->z, plane_floats, buffer, pass.from, run.count);
    for (int64_t plane = lt_planes_in_region(tiles, &run); plane > 0; plane--, pass.from += plane_floats) {
        store_along(tiles, &w->y, row_floats, buffer, pass.from, run.count);
        store_rows(tiles, &run, pass, column);
        run.index[1] += w->product->axis[1].dilation;
    }
}

void lt_tiles_store(const lt_tiles *tiles, const lt_tile_buffer *buffer, int64_t column, int64_t columns,
                    const float *scales) {
    const lt_product *product = tiles->winograd->product;
    lt_last_pass pass = {.point_stride = buffer->point_stride,
                         .tile_stride = buffer->tile_stride,
                         .channels = columns,
                         .scales = scales,
                         .bias = lt_epilogue_bias(product->epilogue, tiles->call, column),
                         .activation = lt_tile_activation(product),
                         .output_type = lt_narrowing_of(tiles->call),
                         .residual_type = product->residual_type};
    int64_t most_tiles = lt_clamp(PIECE_FLOATS / buffer->tile_stride, 1, PIECE_TILES);
    for (int64_t done = 0; done < buffer->count;) {
        lt_tile_run run = lt_tile_run_from(tiles, buffer->first + done, buffer->first + buffer->count);
        for (int64_t end = done + run.count; done < end; done += run.count) {
            pass.from = buffer->data + done * buffer->tile_stride;
            run.count = lt_min(most_tiles, end - done);
            store_run(tiles, run, buffer, pass, column);
            run.index[product->axes - 1] += run.count * tiles->x.outputs * tiles->x.dilation;
        }
    }
}
