/* Writes a trainer's weights, and guards the files that a session reads. */
#include <string.h>

#include "api/codecs.h"
#include "api/trainer.h"
#include "base/path.h"

/* A binding's file is not open between steps. If it cannot be opened to compare them, nothing is replaced. */
static lt_status check_apart(lt_zone *zone, const lt_binding *read, const char *role, const char *path,
                             lt_error *error) {
    if (read->to != LT_TO_FILE || !lt_path_exists(path) || !lt_path_exists(read->path))
        return LT_OK;
    lt_file *file;
    lt_status status = lt_file_open(zone, read->path, &file, error);
    if (status == LT_OK && lt_file_is_at(file, path))
        status = lt_fail(error, LT_ERROR_USAGE, "%s: that would replace %s '%s'; write it somewhere else", path, role,
                         read->declared.name);
    lt_file_close(file);
    lt_zone_release(zone);
    return status;
}

lt_status lt_prepare_path(lt_session *session, const char *path, lt_error *error) {
    const lt_trainer *trainer = session->purpose ? lt_trainer_of(session->purpose) : NULL;
    if (!path || !*path || strlen(path) >= LT_MAX_PATH)
        return lt_fail(error, LT_ERROR_USAGE, "the path to write is %s", path && *path ? "too long" : "empty");
    LT_TRY(lt_make_parents(path, error));
    for (int i = 0; i < session->input_count + (trainer ? session->output_count : 0); i++) {
        const lt_binding *read = trainer ? trainer->feeds[i].binding : &session->bindings[i];
        const char *role = i < session->input_count ? "input" : "the target for";
        LT_TRY(check_apart(&session->open_files, read, role, path, error));
    }
    if (lt_lent_file_at(session, path))
        return lt_fail(error, LT_ERROR_USAGE, "%s: that would replace an input file; write it somewhere else", path);
    const lt_file *file;
    for (int i = 0; (file = lt_onnx_file(session->model, i)); i++)
        if (lt_file_is_at(file, path))
            return lt_fail(error, LT_ERROR_USAGE, "%s: that would replace the model's file; write it somewhere else",
                           path);
    return LT_OK;
}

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
