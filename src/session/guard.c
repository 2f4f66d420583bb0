#include "session/guard.h"

#include <string.h>

#include "base/path.h"
#include "session/codecs.h"
#include "train/trainer.h"

const lt_file *lt_kept_file_at(const lt_session *session, const char *path, const char **role) {
    const lt_file *file = lt_lent_file_at(session, path);
    *role = file ? "the input file" : "the model's file";
    if (file)
        return file;
    for (int i = 0; (file = lt_model_file(session->model, i)); i++)
        if (lt_file_is_at(file, path))
            return file;
    return NULL;
}

static lt_status refuse(const char *path, const char *role, const char *name, lt_error *error) {
    return lt_fail(error, LT_ERROR_USAGE, "%s: that would replace %s '%s'; write it somewhere else", path, role, name);
}

/* A binding's file is not open between steps. If it cannot be opened to compare them, nothing is replaced. */
static lt_status check_apart(lt_zone *zone, const lt_binding *read, const char *role, const char *path,
                             lt_error *error) {
    if (read->to != LT_TO_FILE || !lt_path_exists(path) || !lt_path_exists(read->path))
        return LT_OK;
    lt_file *file;
    lt_status status = lt_file_open(zone, read->path, &file, error);
    if (status == LT_OK && lt_file_is_at(file, path))
        status = refuse(path, role, read->declared.name, error);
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
    const char *role;
    const lt_file *file = lt_kept_file_at(session, path, &role);
    return file ? refuse(path, role, lt_file_path(file), error) : LT_OK;
}
