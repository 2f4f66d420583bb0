/* lt_session_metadata. A model's texts may be long, so they stay in its file until the caller asks for them. */
#include "session/session.h"

/* The caller holds the first member. All of it lies in its own zone. */
typedef struct owned_metadata {
    lt_metadata metadata;
    lt_heap heap;
    lt_zone zone;
} owned_metadata;

lt_status lt_session_metadata(const lt_session *session, lt_metadata **metadata, lt_error *error) {
    if (metadata)
        *metadata = NULL;
    if (!session || !metadata)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_metadata needs a session and a place for the metadata");
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    owned_metadata *owned = LT_NEW(&zone, owned_metadata, 1);
    if (!owned)
        return lt_out_of_memory(error);
    owned->metadata = (lt_metadata){"", "", "", "", "", 0, 0, NULL, NULL};
    const lt_model *model = session->model;
    lt_status status = model->ops->metadata ? model->ops->metadata(model, &zone, &owned->metadata, error) : LT_OK;
    owned->heap = heap;
    owned->zone = zone;
    if (status == LT_OK)
        *metadata = &owned->metadata;
    else
        lt_metadata_free(&owned->metadata);
    return status;
}

void lt_metadata_free(lt_metadata *metadata) {
    if (!metadata)
        return;
    owned_metadata owned = *(owned_metadata *)metadata;
    owned.zone.heap = &owned.heap;
    lt_zone_release(&owned.zone);
}
