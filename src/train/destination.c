#include "train/destination.h"

#include "base/path.h"
#include "session/guard.h"

/* Computes a hash that is the same for every spelling of one path. */
static lt_status identify(const char *path, uint64_t *identity, lt_error *error) {
    lt_path target, folder;
    if (!lt_follow_links(path, &target) || !lt_real_path(lt_folder_of(target.text).text, &folder))
        return lt_system_failure(error, path, "create");
    *identity = lt_hash_text(lt_name_key(lt_path_name(target.text)), folder.text);
    return LT_OK;
}

static bool holds(const lt_destination *destination, uint64_t identity) {
    return destination->lock.held && destination->identity == identity;
}

lt_status lt_lock_destination(lt_trainer *trainer, const char *path, lt_destination *destination, lt_error *error) {
    lt_destination locked = {0};
    LT_TRY(lt_prepare_path(trainer->session, path, error));
    LT_TRY(identify(path, &locked.identity, error));
    if (holds(&trainer->checkpoint, locked.identity) || holds(&trainer->saved, locked.identity))
        return LT_OK;
    LT_TRY(lt_lock_path(path, &locked.lock, error));
    lt_unlock_path(&destination->lock);
    *destination = locked;
    return LT_OK;
}

lt_status lt_lock_destinations(lt_trainer *trainer, const char *saved, const char *checkpoint, lt_error *error) {
    if (checkpoint)
        LT_TRY(lt_lock_destination(trainer, checkpoint, &trainer->checkpoint, error));
    if (!saved)
        return LT_OK;
    uint64_t identity = 0;
    LT_TRY(lt_lock_destination(trainer, saved, &trainer->saved, error));
    LT_TRY(identify(saved, &identity, error));
    if (holds(&trainer->checkpoint, identity))
        return lt_fail(error, LT_ERROR_USAGE, "%s: saving there would replace the checkpoint; write it somewhere else",
                       saved);
    return LT_OK;
}
