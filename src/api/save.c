/* Writes a trainer's weights. */
#include <string.h>

#include "api/guard.h"
#include "api/trainer.h"

/* Without contents it only tries to create the file. */
static lt_status write_file(lt_trainer *trainer, const char *path, const lt_safetensors *contents, lt_file **file,
                            lt_error *error) {
    LT_TRY(lt_file_create(&trainer->session->open_files, path, file, error));
    if (!contents)
        return LT_OK;
    LT_TRY(lt_safetensors_write(*file, contents, trainer->buffer, error));
    LT_TRY(lt_file_sync(*file, error));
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

static lt_status save(lt_trainer *trainer, const char *path, lt_zone *zone, lt_error *error) {
    static const char onnx[] = ".onnx";
    static const lt_metadatum for_pytorch = {"format", "pt"};
    int count = trainer->parameters.count;
    lt_stored *values = LT_NEW(zone, lt_stored, count);
    if (!values)
        return lt_out_of_memory(error);
    for (int i = 0; i < count; i++)
        values[i] = lt_weight_values(trainer, i);
    size_t length = strlen(path);
    if (length >= strlen(onnx) && strcmp(path + length - strlen(onnx), onnx) == 0)
        return lt_onnx_save(trainer->session->model, &trainer->parameters, values, path, trainer->buffer, error);
    return lt_write_tensors(trainer, path, &(lt_safetensors){values, count, &for_pytorch, 1}, error);
}

lt_status lt_trainer_save(lt_trainer *trainer, const char *path, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    LT_TRY(lt_check_trainer(trainer, error));
    LT_TRY(lt_prepare_path(trainer->session, path, error));
    lt_zone zone = {.heap = &trainer->session->work};
    lt_status status = save(trainer, path, &zone, error);
    lt_zone_release(&zone);
    return status;
}
