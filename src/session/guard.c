#include "session/guard.h"

#include <string.h>

#include "base/directory.h"
#include "base/path.h"
#include "session/lent_files.h"

const lt_file *lt_protected_file_at(const lt_session *session, const char *path, const char **role) {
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

/* A binding's file is not open between runs, so it is opened for the comparison. If that fails, `path` is refused. */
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
    if (!path || !*path || strlen(path) >= LT_MAX_PATH)
        return lt_fail(error, LT_ERROR_USAGE, "the path to write is %s", path && *path ? "too long" : "empty");
    LT_TRY(lt_make_parents(path, error));
    const lt_binding *read;
    for (int i = 0; (read = lt_read_binding(session, i)); i++)
        LT_TRY(check_apart(&session->open_files, read, lt_read_binding_role(session, i), path, error));
    const char *role;
    const lt_file *file = lt_protected_file_at(session, path, &role);
    return file ? refuse(path, role, lt_file_path(file), error) : LT_OK;
}
