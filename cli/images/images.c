#include "images.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"
#include "picture.h"

#define COLOURS 3

struct image_input {
    int index;
    picture picture;
    pixel_format wanted;
    bool has_channel_axis; /* true for 1 x height x width x channels, and false for 1 x height x width */
    lt_error *failure;
    image_input *next;
};

/* ---- Pixels ---- */

static uint32_t sample_at(const uint8_t *pixel, pixel_format format, int channel) {
    if (format.sample_bytes == 1)
        return pixel[channel];
    uint16_t sample;
    memcpy(&sample, pixel + channel * sizeof sample, sizeof sample);
    return sample;
}

/* One sample of a pixel as it would be with `channels` channels. Grey is the luma of ITU-R BT.601. */
static uint32_t converted_sample(const uint8_t *pixel, pixel_format format, int channels, int channel) {
    bool is_alpha = channels % 2 == 0 && channel == channels - 1, has_alpha = format.channels % 2 == 0;
    if (is_alpha)
        return has_alpha ? sample_at(pixel, format, format.channels - 1) : (1U << 8 * format.sample_bytes) - 1;
    if (format.channels < COLOURS)
        return sample_at(pixel, format, 0);
    if (channels >= COLOURS)
        return sample_at(pixel, format, channel);
    uint32_t red = sample_at(pixel, format, 0), green = sample_at(pixel, format, 1), blue = sample_at(pixel, format, 2);
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

/* Writes the channels from `first` to `end` of each pixel. */
static void convert_pixels(const uint8_t *pixels, int64_t count, pixel_format from, pixel_format to, int first, int end,
                           void *data) {
    if (from.channels == to.channels && end - first == to.channels) {
        memcpy(data, pixels, (size_t)(count * pixel_bytes(to)));
        return;
    }
    for (int64_t i = 0, at = 0; i < count; i++)
        for (int channel = first; channel < end; channel++) {
            uint32_t sample = converted_sample(pixels + i * pixel_bytes(from), from, to.channels, channel);
            if (to.sample_bytes == 2)
                ((uint16_t *)data)[at++] = (uint16_t)sample;
            else
                ((uint8_t *)data)[at++] = (uint8_t)sample;
        }
}

static int read_region(void *user, const lt_region *region, void *data) {
    image_input *input = user;
    int first = input->has_channel_axis ? (int)region->lo[3] : 0,
        end = input->has_channel_axis ? (int)region->hi[3] : 1;
    int64_t count = region->hi[2] - region->lo[2];
    for (int64_t y = region->lo[1]; y < region->hi[1]; y++) {
        const uint8_t *pixels;
        if (picture_pixels(&input->picture, y, region->lo[2], count, &pixels, input->failure) != LT_OK)
            return 1;
        convert_pixels(pixels, count, input->picture.decoder->format, input->wanted, first, end, data);
        data = (char *)data + count * (end - first) * input->wanted.sample_bytes;
    }
    return 0;
}

/* ---- Bindings ---- */

/* Whether the tensor is height by width, perhaps after a batch axis: a grey image, to which no layout applies. */
static bool is_plane(lt_tensor_axes axes) {
    bool is_picture = axes.channels != LT_NO_CHANNELS && __builtin_popcount(axes.spatial) == 2;
    return axes.rank == 2 || (axes.rank == 3 && !is_picture);
}

static lt_status reserve_code(images *all, lt_session *session, lt_error *error) {
    int64_t bytes = all->code_bytes;
    all->code_bytes = 0;
    return lt_session_reserve(session, bytes, error);
}

/* Tells the session that pixels arrive channels-last, and that a floating-point input wants them scaled to [0, 1]. */
static lt_status describe_pixels(image_input *input, lt_session *session, lt_error *error) {
    const decoder *source = input->picture.decoder;
    const lt_tensor_info *declared = lt_session_input(session, input->index);
    lt_tensor_axes axes;
    TRY(lt_session_axes(session, false, input->index, &axes, error));
    if (axes.rank < 2)
        return fail(error, LT_ERROR_DATA, "%s: input '%s' has too few axes for an image", lt_file_path(source->file),
                    declared->name);
    if (source->indexed && (declared->dtype == LT_U8 || declared->dtype == LT_U16))
        return fail(error, LT_ERROR_DATA,
                    "%.400s: input '%.200s' could take the indices of its palette or the brightness of its colours; "
                    "save the one that you mean as a grey image",
                    lt_file_path(source->file), declared->name);
    input->has_channel_axis = !is_plane(axes);
    double scale = 1.0 / (source->format.sample_bytes == 1 ? UINT8_MAX : UINT16_MAX);
    lt_input_processing processing = {.size = sizeof processing,
                                      .scale = {&scale, is_floating(declared->dtype)},
                                      .layout = input->has_channel_axis ? LT_CHANNELS_LAST : LT_LAYOUT_OF_MODEL};
    return lt_process_input(session, input->index, &processing, error);
}

/* Whether the input has one whole number for each pixel, as a mask does. */
static bool may_take_labels(lt_session *session, int index) {
    const lt_tensor_info *declared = lt_session_input(session, index);
    lt_tensor_axes axes;
    if (is_floating(declared->dtype) || lt_session_axes(session, false, index, &axes, NULL) != LT_OK)
        return false;
    return is_plane(axes) || (axes.channels != LT_NO_CHANNELS && axes.channels < declared->shape.rank &&
                              declared->shape.dims[axes.channels] == 1);
}

lt_status open_image(images *all, lt_session *session, int index, const char *path, image_input **opened,
                     lt_error *error) {
    const lt_file *file;
    *opened = NULL;
    TRY(lt_session_open_file(session, path, &file, error));
    image_input *input = calloc(1, sizeof *input);
    if (!input)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    *input = (image_input){.index = index, .failure = &all->failure, .next = all->inputs};
    all->inputs = input;
    TRY(picture_open(&input->picture, session, file, may_take_labels(session, index), error));
    if (!input->picture.decoder)
        return LT_OK;
    *opened = input;
    TRY(reserve_code(all, session, error));
    return describe_pixels(input, session, error);
}

bool reads_image(const images *all, int index) {
    for (const image_input *input = all->inputs; input; input = input->next)
        if (input->picture.decoder && (index == LT_EVERY_TENSOR || index == input->index))
            return true;
    return false;
}

lt_status bind_image(image_input *input, lt_session *session, int index, lt_error *error) {
    const picture *image = &input->picture;
    const lt_tensor_info *declared = lt_session_input(session, index);
    int rank = declared->shape.rank;
    int64_t channels = !input->has_channel_axis ? 1 : rank < 0 ? -1 : declared->shape.dims[rank - 1];
    input->wanted = image->decoder->format;
    if (channels >= 1 && channels <= MOST_CHANNELS)
        input->wanted.channels = (int)channels;
    lt_shape shape = {3 + input->has_channel_axis, {1, image->height, image->width, input->wanted.channels}};
    lt_dtype dtype = input->wanted.sample_bytes == 1 ? LT_U8 : LT_U16;
    TRY(lt_bind_input_callback(session, index, dtype, &shape, read_region, input, error));
    return lt_set_input_source(session, index, image->decoder->file, picture_is_sequential(image), error);
}

lt_status write_outputs_as_png(images *all, lt_session *session, double scale, lt_error *error) {
    lt_encoder encoder = {.size = sizeof encoder, .extension = ".png", .byte_scale = scale};
    int count = lt_session_output_count(session);
    if (!(all->outputs = calloc((size_t)count + 1, sizeof *all->outputs)))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    for (int i = 0; i < count; i++) {
        lt_tensor_axes axes;
        TRY(lt_session_axes(session, true, i, &axes, error));
        all->outputs[i] = (png_settings){axes.rank == 3 && !is_plane(axes), axes.rank, &all->failure};
        TRY(use_png_encoder(&encoder, &all->outputs[i], error));
        lt_output_processing processing = {.size = sizeof processing,
                                           .layout = is_plane(axes) ? LT_LAYOUT_OF_MODEL : LT_CHANNELS_LAST,
                                           .narrow_labels = true};
        TRY(lt_process_output(session, i, &processing, error));
        TRY(lt_set_output_encoder(session, i, &encoder, error));
    }
    return reserve_code(all, session, error);
}

/* If the input has a batch axis, an output with three axes is taken for a batch of masks, which only a --layout that
 * names it changes. */
void take_channels_as_last(const images *all, const lt_session *session, int index) {
    const lt_tensor_info *input = lt_session_input(session, 0);
    bool unbatched = input && input->shape.rank == 3;
    for (int i = 0; i < lt_session_output_count(session); i++)
        if (all->outputs[i].model_rank == 3 && (index == i || (index == LT_EVERY_TENSOR && unbatched)))
            all->outputs[i].has_channel_axis = true;
}

void forget_pixels(images *all) {
    for (image_input *input = all->inputs; input; input = input->next)
        input->picture.checked = false;
}

/* Adds the image's buffers to the message of a refused budget, which would otherwise blame the model alone. */
static void mention_buffers(const picture *image, lt_error *error) {
    const store *stores[] = {&image->canvas, &image->decoder->scans};
    int64_t bytes = 0;
    for (int i = 0; i < 2; i++)
        bytes += stores[i]->file ? 0 : stores[i]->bytes;
    size_t length = strlen(error->message);
    if (bytes > 0)
        snprintf(error->message + length, sizeof error->message - length,
                 "; %s cannot be read by rows, and takes %s unless it is spilled", lt_file_path(image->decoder->file),
                 format_bytes(bytes).text);
}

lt_status close_images(images *all, lt_status status, lt_error *error) {
    for (image_input *input; (input = all->inputs);) {
        if (status == LT_ERROR_BUDGET && input->picture.decoder)
            mention_buffers(&input->picture, error);
        all->inputs = input->next;
        picture_close(&input->picture);
        free(input);
    }
    free(all->outputs);
    if (status == LT_OK || all->failure.status == LT_OK)
        return status;
    *error = all->failure;
    return error->status;
}
