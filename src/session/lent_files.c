#include "session/lent_files.h"

#include "base/new_file.h"

typedef lt_status (*file_opener)(lt_zone *zone, const char *path, lt_file **file, lt_error *error);

static lt_status lend(lt_session *session, file_opener open, const char *path, const lt_file **file, lt_error *error) {
    lt_lent_file *lent = LT_NEW(&session->lent, lt_lent_file, 1);
    if (!lent)
        return lt_out_of_memory(error);
    LT_TRY(open(&session->lent, path, &lent->file, error));
    lent->next = session->lent_files;
    session->lent_files = lent;
    *file = lent->file;
    return LT_OK;
}

lt_status lt_session_open_file(lt_session *session, const char *path, const lt_file **file, lt_error *error) {
    if (!session || !path || !file)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_open_file needs a session, a path and a place for the file");
    *file = NULL;
    return lend(session, lt_file_open, path, file, error);
}

lt_status lt_session_spill_file(lt_session *session, int64_t bytes, const lt_file **file, lt_error *error) {
    if (!session || !file || bytes < 0 || bytes > LT_MAX_RESERVED_BYTES - session->lent_spill_bytes)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_spill_file needs a session, a size and a place for the file");
    *file = NULL;
    if (!session->spill)
        return LT_OK;
    LT_TRY(lend(session, lt_file_temporary, session->options.spill_directory, file, error));
    session->lent_spill_bytes += bytes;
    return LT_OK;
}

lt_status lt_keep_input_open(lt_session *session, lt_binding *input, lt_error *error) {
    if (!input->kept_open) {
        LT_TRY(lend(session, lt_file_open, input->path, &(const lt_file *){NULL}, error));
        input->kept_open = session->lent_files->file;
    }
    return lt_file_ensure_open(input->kept_open, input->path, error);
}

const lt_file *lt_lent_file_at(const lt_session *session, const char *path) {
    for (const lt_lent_file *lent = session->lent_files; lent; lent = lent->next)
        if (lt_file_is_at(lent->file, path))
            return lent->file;
    return NULL;
}

void lt_close_lent_files(lt_session *session) {
    for (const lt_lent_file *lent = session->lent_files; lent; lent = lent->next)
        lt_file_close(lent->file);
    session->lent_files = NULL;
    lt_zone_release(&session->lent);
}

lt_status lt_session_close_files(lt_session *session, lt_error *error) {
    if (!session || session->owned)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_close_files needs a session without a trainer or a stream");
    for (lt_binding *input = session->bindings; input < session->bindings + session->input_count; input++) {
        if (input->source)
            input->to = LT_UNBOUND;
        input->source = NULL;
    }
    lt_close_lent_files(session);
    session->lent_spill_bytes = session->lent_spill_granted = 0;
    return LT_OK;
}
