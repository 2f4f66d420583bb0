#include "images.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"
#include "framer.h"
#include "picture.h"
#include "pixels.h"
#include "zip.h"

/* Caches take at most one part in this many of what the budget has above the smallest that works. */
#define CACHE_SHARE 3
#define NPY_TEXT_OFFSET 12 /* In every version, the header of a .npy file is text from here on. */

/* What is open for one input. */
typedef struct open_file {
    const lt_file *file;
    picture picture;
    pixel_format wanted;
    framer framer; /* its `read` is NULL unless the picture is framed apart */
    unpacker *archive;
    bool archive_checked, archive_is_sequential;
} open_file;

struct image_input {
    lt_error *failure;

    /* The input as the model declares it. */
    const char *name;
    lt_dtype dtype;
    int rank;
    bool has_channel_axis; /* true for pages x height x width x channels, and false for pages x height x width */
    int64_t channels;      /* -1 if that is dynamic */

    lt_image_size resize, crop; /* from frame_apart */
    int64_t most_framed_bytes;

    open_file open;
};

/* ---- Callbacks ---- */

/* A region without a channel axis has the one channel. */
static void find_channels(const lt_region *region, int *first, int *end) {
    *first = region->rank == 4 ? (int)region->lo[3] : 0;
    *end = region->rank == 4 ? (int)region->hi[3] : 1;
}

static int read_pixels(void *user, const lt_region *region, void *data) {
    image_input *input = user;
    open_file *open = &input->open;
    int first, end;
    find_channels(region, &first, &end);
    int64_t count = region->hi[2] - region->lo[2];
    for (int64_t z = region->lo[0]; z < region->hi[0]; z++)
        for (int64_t y = region->lo[1]; y < region->hi[1]; y++) {
            const uint8_t *pixels;
            if (picture_pixels(&open->picture, z, y, region->lo[2], count, &pixels, input->failure) != LT_OK)
                return 1;
            convert_pixels(pixels, count, open->picture.decoder->format, open->wanted, first, end, data);
            data = (char *)data + count * (end - first) * (int64_t)lt_dtype_size(open->wanted.dtype);
        }
    return 0;
}

/* This runs within the model's run, when the budget is known to hold it. */
static lt_status frame(image_input *input) {
    open_file *open = &input->open;
    lt_error error;
    open->picture.checks_later = true;
    if (frame_picture(&open->framer, lt_file_path(open->file), &error) == LT_OK)
        return picture_check_rest(&open->picture, input->failure);
    if (input->failure->status == LT_OK)
        *input->failure = error;
    return input->failure->status;
}

static int read_framed(void *user, const lt_region *region, void *data) {
    image_input *input = user;
    const framer *framed = &input->open.framer;
    if (!framed->pixels && frame(input) != LT_OK)
        return 1;
    lt_shape shape = framed_shape(framed);
    pixel_format format = {(int)shape.dims[3], LT_F32, true};
    int first, end;
    find_channels(region, &first, &end);
    int64_t count = region->hi[2] - region->lo[2];
    for (int64_t y = region->lo[1]; y < region->hi[1]; y++, data = (float *)data + count * (end - first)) {
        const float *pixels = framed->pixels + (y * shape.dims[2] + region->lo[2]) * format.channels;
        convert_pixels((const uint8_t *)pixels, count, format, format, first, end, data);
    }
    return 0;
}

/* Only the header lies at offset 0, and the session reads that before it has made room for the unpacker. */
static int read_archive(void *user, int64_t offset, void *data, int64_t bytes) {
    image_input *input = user;
    unpacker *archive = input->open.archive;
    if (offset > 0 && !input->open.archive_checked && archive->start(archive, input->failure) != LT_OK)
        return 1;
    input->open.archive_checked |= offset > 0;
    return archive->read(archive, offset, data, bytes, input->failure) != LT_OK;
}

/* ---- Opening ---- */

int64_t start_images(images *all) {
    *all = (images){0};
    int64_t bytes = set_aside_unwinding();
    for (code_range range = 0; range < CODE_RANGES; range++)
        bytes += all->code_bytes[range] = set_aside_code(range);
    return bytes;
}

/* Each range of code calls on those before it. */
static void count_code(images *all, code_range last) {
    for (code_range range = 0; range <= last; range++) {
        all->lasting_bytes += all->code_bytes[range];
        all->code_bytes[range] = 0;
    }
}

/* Whether the tensor has only spatial axes, perhaps after a batch axis: a grey image, to which no layout applies. */
static bool is_plane(lt_tensor_axes axes) {
    int spatial = __builtin_popcount(axes.spatial);
    bool is_picture = axes.channels != LT_NO_CHANNELS && spatial == 2;
    return axes.rank == 2 || (axes.rank == 3 && !is_picture) || (axes.channels == LT_NO_CHANNELS && spatial == 3);
}

lt_status study_inputs(images *all, lt_session *session, lt_error *error) {
    all->input_count = lt_session_input_count(session);
    if (!(all->inputs = calloc((size_t)all->input_count + 1, sizeof *all->inputs))) {
        all->input_count = 0;
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    }
    for (int i = 0; i < all->input_count; i++) {
        const lt_tensor_info *declared = lt_session_input(session, i);
        all->inputs[i] = (image_input){.failure = &all->failure, .name = declared->name, .dtype = declared->dtype};
    }
    return LT_OK;
}

/* Tracing the axes takes time and memory, so it waits for the first picture. */
static lt_status study_axes(image_input *input, lt_session *session, int index, lt_error *error) {
    lt_tensor_axes axes;
    TRY(lt_session_axes(session, false, index, &axes, error));
    const lt_shape *shape = &lt_session_input(session, index)->shape;
    input->rank = axes.rank;
    input->has_channel_axis = !is_plane(axes);
    bool known = axes.channels != LT_NO_CHANNELS && axes.channels < shape->rank;
    input->channels = is_plane(axes) ? 1 : known ? shape->dims[axes.channels] : -1;
    return LT_OK;
}

lt_status frame_apart(images *all, lt_session *session, int index, const lt_input_processing *sizes, int64_t most_bytes,
                      lt_error *error) {
    image_input *input = &all->inputs[index];
    input->resize = sizes->resize;
    input->crop = sizes->crop;
    input->most_framed_bytes = most_bytes;
    return study_axes(input, session, index, error);
}

static lt_shape shape_of_pixels(const open_file *open) {
    const picture *image = &open->picture;
    return (lt_shape){4, {image->decoder->depth, image->height, image->width, open->wanted.channels}};
}

static void consider_framing(image_input *input) {
    open_file *open = &input->open;
    framer apart = {input->resize, input->crop, open->wanted.dtype, shape_of_pixels(open), read_pixels, input, NULL};
    bool has_one_size = input->crop.height || input->resize.width;
    bool suits_float32 = is_floating(input->dtype) && input->dtype != LT_F64 &&
                         (lt_dtype_size(apart.dtype) < sizeof(float) || apart.dtype == LT_F32);
    if (has_one_size && suits_float32 && apart.shape.dims[0] == 1 && framed_bytes(&apart) <= input->most_framed_bytes)
        open->framer = apart;
}

static lt_status open_picture(image_input *input, lt_session *session, decoder_opener *opener, lt_error *error) {
    open_file *open = &input->open;
    const char *path = lt_file_path(open->file);
    palette_use use = input->channels != 1        ? PALETTE_FOR_COLOURS
                      : is_floating(input->dtype) ? PALETTE_FOR_GREYS
                                                  : PALETTE_FOR_LABELS;
    TRY(picture_open(&open->picture, session, open->file, opener, use, error));
    const decoder *source = open->picture.decoder;
    if (input->rank < 2)
        return fail(error, LT_ERROR_DATA, "%s: input '%s' has too few axes for an image", path, input->name);
    if (source->meaning == SAMPLES_ARE_INDICES && (input->dtype == LT_U8 || input->dtype == LT_U16))
        return fail(error, LT_ERROR_DATA,
                    "%.400s: input '%.200s' could take the indices of its palette or the brightness of its colours; "
                    "save the one that you mean as a grey image",
                    path, input->name);
    open->wanted = converted_format(source->format, input->channels);
    if (!input->has_channel_axis && open->wanted.channels != 1)
        return fail(error, LT_ERROR_DATA, "%.400s: it has %d channels of %s, and input '%.200s' takes one", path,
                    open->wanted.channels, lt_dtype_name(open->wanted.dtype), input->name);
    return LT_OK;
}

/* The unpacker keeps up with a plan that goes down all the channels of an array at once. In Fortran order that plan
 * would need the whole stream for each row, so the planner has to know that it is one. */
static lt_status find_order(open_file *open, lt_error *error) {
    char header[128] = "";
    unpacker *archive = open->archive;
    if (!archive->cache.wanted || archive->member.bytes < (int64_t)sizeof header)
        return LT_OK;
    TRY(archive->read(archive, 0, header, sizeof header - 1, error));
    open->archive_is_sequential = strstr(header + NPY_TEXT_OFFSET, "'fortran_order': True") != NULL;
    return LT_OK;
}

static lt_status open_archive(images *all, image_input *input, lt_session *session, lt_error *error) {
    zip_member member;
    const lt_file *spill = NULL;
    TRY(find_array(input->open.file, input->name, &member, error));
    if (!member.file)
        return LT_OK;
    count_code(all, BASIC_CODE);
    if (member.deflated)
        TRY(lt_session_spill_file(session, member.bytes, &spill, error));
    TRY(open_unpacker(&member, spill, &input->open.archive, error));
    return find_order(&input->open, error);
}

lt_status open_image(images *all, lt_session *session, int index, const char *path, lt_error *error) {
    image_input *input = &all->inputs[index];
    const picture_kind *kind;
    TRY(lt_session_open_file(session, path, &input->open.file, error));
    TRY(find_picture_kind(input->open.file, &kind, error));
    if (!kind)
        return open_archive(all, input, session, error);
    count_code(all, kind->code);
    if (!input->rank)
        TRY(study_axes(input, session, index, error));
    TRY(open_picture(input, session, kind->open, error));
    if (!all->frugal)
        consider_framing(input);
    return LT_OK;
}

/* ---- Bindings ---- */

bool reads_image(const images *all, int index) {
    for (int i = 0; i < all->input_count; i++)
        if (all->inputs[i].open.picture.decoder && (index == LT_EVERY_TENSOR || index == i))
            return true;
    return false;
}

bool is_framed_apart(const images *all) {
    for (int i = 0; i < all->input_count; i++)
        if (all->inputs[i].open.framer.read)
            return true;
    return false;
}

bool decodes_input(const images *all, int index) {
    return reads_image(all, index) || all->inputs[index].open.archive;
}

bool holds_tensor(const images *all, int index) {
    char magic[6];
    return decodes_input(all, index) ||
           (lt_file_read(all->inputs[index].open.file, 0, magic, sizeof magic, NULL) == LT_OK &&
            memcmp(magic, "\x93NUMPY", sizeof magic) == 0);
}

file_traits traits_of(const images *all, int index) {
    const image_input *input = &all->inputs[index];
    const open_file *open = &input->open;
    if (!open->picture.decoder)
        return (file_traits){.sequential = open->archive_is_sequential,
                             .shape = {1, {open->archive ? open->archive->member.bytes : lt_file_size(open->file)}}};
    bool framed = open->framer.read != NULL;
    uint32_t white = is_floating(input->dtype) ? white_of(open->wanted.dtype) : 0;
    file_traits traits = {.is_picture = true,
                          .framed = framed,
                          .scale = white ? 1.0 / white : 0,
                          .sequential = !framed && picture_is_sequential(&open->picture),
                          .dtype = framed ? LT_F32 : open->wanted.dtype,
                          .shape = framed ? framed_shape(&open->framer) : shape_of_pixels(open)};
    traits.shape.rank -= !input->has_channel_axis;
    return traits;
}

lt_status describe_image(const images *all, lt_session *session, int index, lt_error *error) {
    double scale = traits_of(all, index).scale;
    lt_input_processing processing = {.size = sizeof processing,
                                      .scale = {&scale, scale != 0},
                                      .layout =
                                          all->inputs[index].has_channel_axis ? LT_CHANNELS_LAST : LT_LAYOUT_OF_MODEL};
    return lt_process_input(session, index, &processing, error);
}

lt_status bind_image(images *all, lt_session *session, int index, lt_error *error) {
    image_input *input = &all->inputs[index];
    const open_file *open = &input->open;
    file_traits traits = traits_of(all, index);
    if (open->archive)
        TRY(lt_bind_input_reader(session, index, lt_file_path(open->file), open->archive->member.bytes, read_archive,
                                 input, error));
    else
        TRY(lt_bind_input_callback(session, index, traits.dtype, &traits.shape,
                                   traits.framed ? read_framed : read_pixels, input, error));
    return lt_set_input_source(session, index, open->file, traits.sequential, error);
}

/* ---- Memory ---- */

static cache_size *cache_of(const open_file *open) {
    return open->archive ? &open->archive->cache : open->picture.decoder ? &open->picture.decoder->cache : NULL;
}

int64_t decoding_bytes(const images *all) {
    int64_t bytes = 0;
    for (int i = 0; i < all->input_count; i++) {
        const open_file *open = &all->inputs[i].open;
        bytes += open->archive ? open->archive->working_bytes : 0;
        bytes += open->picture.decoder ? picture_bytes(&open->picture) : 0;
        bytes += open->framer.read ? framing_bytes(&open->framer) : 0;
        bytes += cache_of(open) ? cache_of(open)->granted : 0;
    }
    return bytes;
}

static lt_status set_reserve(images *all, lt_session *session, int64_t usual_bytes, lt_error *error) {
    int64_t bytes = all->lasting_bytes + larger(decoding_bytes(all), usual_bytes);
    TRY(lt_session_reserve(session, bytes - all->reserved_bytes, error));
    all->reserved_bytes = bytes;
    return LT_OK;
}

/* A plan that fails leaves nothing to spare, and the run then reports the cause. */
static int64_t spare_bytes(lt_session *session) {
    if (lt_session_plan(session, NULL, NULL) != LT_OK)
        return 0;
    const lt_summary *plan = lt_session_summary(session);
    return plan->gpu ? plan->host_budget_bytes - plan->host_bytes : plan->budget_bytes - plan->min_bytes;
}

lt_status reserve_for_images(images *all, lt_session *session, int64_t usual_bytes, bool may_plan, lt_error *error) {
    TRY(set_reserve(all, session, usual_bytes, error));
    int64_t lacking = 0;
    for (int i = 0; i < all->input_count; i++) {
        const cache_size *cache = cache_of(&all->inputs[i].open);
        lacking += cache ? cache->wanted - cache->granted : 0;
    }
    if (!lacking || !may_plan)
        return LT_OK;
    int64_t more = smaller(lacking, spare_bytes(session) / CACHE_SHARE);
    for (int i = 0; i < all->input_count; i++) {
        cache_size *cache = cache_of(&all->inputs[i].open);
        if (cache)
            cache->granted += (cache->wanted - cache->granted) * more / lacking;
    }
    return set_reserve(all, session, usual_bytes, error);
}

/* ---- Outputs ---- */

lt_status write_outputs_as_images(images *all, lt_session *session, output_format format, double scale,
                                  lt_error *error) {
    bool png = format == OUTPUT_PNG;
    lt_encoder encoder = {.size = sizeof encoder, .byte_scale = png && scale == 0 ? UINT8_MAX : scale};
    int count = lt_session_output_count(session);
    if (!(all->outputs = calloc((size_t)count + 1, sizeof *all->outputs)))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    count_code(all, png ? BASIC_CODE : TIFF_CODE);
    for (int i = 0; i < count; i++) {
        lt_tensor_axes axes;
        TRY(lt_session_axes(session, true, i, &axes, error));
        all->outputs[i] = (encoder_settings){axes.rank >= 3 && !is_plane(axes), axes.rank, &all->failure};
        TRY((png ? use_png_encoder : use_tiff_encoder)(&encoder, &all->outputs[i], error));
        lt_output_processing processing = {.size = sizeof processing,
                                           .layout = is_plane(axes) ? LT_LAYOUT_OF_MODEL : LT_CHANNELS_LAST,
                                           .narrow_labels = true};
        TRY(lt_process_output(session, i, &processing, error));
        TRY(lt_set_output_encoder(session, i, &encoder, error));
    }
    return LT_OK;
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

/* ---- Closing ---- */

void forget_pixels(images *all) {
    for (int i = 0; i < all->input_count; i++)
        all->inputs[i].open.picture.checked = all->inputs[i].open.archive_checked = false;
}

/* Adds the image's buffers to the message of a refused budget, which would otherwise blame the model alone. */
static void mention_buffers(const picture *image, lt_error *error) {
    const decoder *source = image->decoder;
    int64_t spillable = store_memory(&image->canvas) + store_memory(&source->scans);
    size_t length = strlen(error->message);
    if (spillable + source->whole_bytes > 0)
        snprintf(error->message + length, sizeof error->message - length, "; %s cannot be read by rows, and takes %s%s",
                 lt_file_path(source->file), format_bytes(spillable + source->whole_bytes).text,
                 source->whole_bytes ? "" : " unless it is spilled");
}

lt_status close_image_files(images *all, lt_status status, lt_error *error) {
    for (int i = 0; i < all->input_count; i++) {
        open_file *open = &all->inputs[i].open;
        if (status == LT_ERROR_BUDGET && open->picture.decoder)
            mention_buffers(&open->picture, error);
        picture_close(&open->picture);
        close_framer(&open->framer);
        if (open->archive)
            open->archive->close(open->archive);
        *open = (open_file){0};
    }
    return_freed_memory();
    if (status != LT_OK && all->failure.status != LT_OK) {
        *error = all->failure;
        status = error->status;
    }
    all->failure.status = LT_OK;
    return status;
}

lt_status close_images(images *all, lt_status status, lt_error *error) {
    status = close_image_files(all, status, error);
    free(all->inputs);
    free(all->outputs);
    return status;
}
