#include "train/save.h"

#include <math.h>
#include <string.h>

#include "base/new_file.h"
#include "session/guard.h"
#include "train/destination.h"
#include "train/weights.h"

/* The least magnitudes that round to infinity. */
#define F16_OVERFLOW 65520.0F
#define BF16_OVERFLOW 0x1.FFp127F

/* Without contents it only tries to create the file. */
static lt_status write_file(lt_trainer *trainer, const char *path, const lt_safetensors *contents, lt_file **file,
                            lt_error *error) {
    LT_TRY(lt_file_create(&trainer->session->open_files, path, file, error));
    if (!contents)
        return LT_OK;
    LT_TRY(lt_file_reserve(*file, lt_safetensors_bytes(contents), error));
    LT_TRY(lt_safetensors_write(*file, contents, trainer->buffer, error));
    return lt_file_commit(*file, error);
}

lt_status lt_write_tensors(lt_trainer *trainer, const char *path, const lt_safetensors *contents, lt_error *error) {
    lt_file *file = NULL;
    lt_status status = write_file(trainer, path, contents, &file, error);
    lt_file_close(file);
    lt_zone_release(&trainer->session->open_files);
    return status;
}

lt_status lt_trainer_check_path(lt_trainer *trainer, const char *path, lt_error *error) {
    LT_TRY(lt_check_trainer(trainer, error));
    LT_TRY(lt_prepare_path(trainer->session, path, error));
    return lt_write_tensors(trainer, path, NULL, error);
}

/* ---- Models in 16 bits ---- */

static lt_status check_range(const lt_trainer *trainer, const lt_stored *values, lt_dtype dtype, lt_error *error) {
    const float *numbers = trainer->buffer.memory, limit = dtype == LT_F16 ? F16_OVERFLOW : BF16_OVERFLOW;
    const int64_t count = lt_shape_elements(&values->shape), at_once = trainer->buffer.bytes / (int64_t)sizeof(float);
    for (int64_t first = 0; first < count; first += at_once) {
        int64_t part = lt_min(count - first, at_once);
        LT_TRY(lt_stored_read(values, first, part, LT_F32, trainer->buffer.memory, error));
        for (int64_t i = 0; i < part; i++)
            if (isfinite(numbers[i]) && fabsf(numbers[i]) >= limit)
                return lt_fail(error, LT_ERROR_DATA,
                               "'%.300s' has reached %g, which the model's %s cannot hold; save as .safetensors",
                               values->name, numbers[i], lt_dtype_text(dtype));
    }
    return LT_OK;
}

/* A saved model keeps its 16-bit types, so that it computes what the forward passes did. That rounding loses updates
 * below the last bit, which deserves a warning, and fails for a weight that has outgrown the type. */
static lt_status check_narrowing(const lt_trainer *trainer, const char *path, const lt_stored *values,
                                 lt_error *error) {
    const char *narrow = NULL;
    for (int i = 0; i < trainer->parameters.count; i++) {
        lt_dtype dtype = trainer->parameters.items[i].tensor.dtype;
        if (!lt_dtype_is_half(dtype) || values[i].dtype == dtype)
            continue;
        narrow = lt_dtype_text(dtype);
        if (check_range(trainer, &values[i], dtype, error) != LT_OK)
            return lt_error_context(error, "%s", path);
    }
    if (narrow)
        lt_session_warn(trainer->session,
                        "%.600s: the trained weights are rounded to the model's %s, which loses small updates; a "
                        ".safetensors file or a checkpoint keeps them in float32",
                        path, narrow);
    return LT_OK;
}

/* ---- Saving ---- */

static lt_status list_weights(const lt_trainer *trainer, lt_zone *zone, lt_safetensors *contents, lt_error *error) {
    static const lt_metadatum for_pytorch = {"format", "pt"};
    lt_stored *values = LT_NEW(zone, lt_stored, trainer->parameters.count);
    *contents = (lt_safetensors){values, trainer->parameters.count, &for_pytorch, 1};
    for (int i = 0; values && i < contents->tensor_count; i++)
        values[i] = lt_weight_values(trainer, i);
    return values ? LT_OK : lt_out_of_memory(error);
}

lt_status lt_saved_bytes(lt_trainer *trainer, const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error) {
    lt_zone zone = {.heap = &trainer->session->work};
    const lt_model *model = trainer->session->model;
    lt_safetensors contents;
    LT_TRY(lt_make_state(trainer, error)); /* Weights are saved in the type that they have in the state. */
    lt_status status = list_weights(trainer, &zone, &contents, error);
    if (status == LT_OK && lt_model_saves_to(model, path))
        status = model->ops->saved_bytes(model, &trainer->parameters, contents.tensors, path, bytes, error);
    else if (status == LT_OK)
        bytes[0] = lt_safetensors_bytes(&contents);
    lt_zone_release(&zone);
    return status;
}

static lt_status save(lt_trainer *trainer, const char *path, lt_zone *zone, lt_error *error) {
    const lt_model *model = trainer->session->model;
    lt_safetensors contents;
    LT_TRY(list_weights(trainer, zone, &contents, error));
    if (!lt_model_saves_to(model, path))
        return lt_write_tensors(trainer, path, &contents, error);
    LT_TRY(check_narrowing(trainer, path, contents.tensors, error));
    return model->ops->save(model, &trainer->parameters, contents.tensors, path, trainer->buffer, error);
}

lt_status lt_trainer_save(lt_trainer *trainer, const char *path, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    LT_TRY(lt_check_trainer(trainer, error));
    lt_destination temporary = {0};
    LT_TRY(lt_lock_destination(trainer, path, &temporary, error));
    lt_zone zone = {.heap = &trainer->session->work};
    lt_status status = save(trainer, path, &zone, error);
    lt_zone_release(&zone);
    lt_unlock_path(&temporary.lock);
    return status;
}
