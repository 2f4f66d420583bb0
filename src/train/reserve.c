/* Keeps other jobs away from a trainer's files, and finds out before the work whether they will fit. */
#include "base/path.h"
#include "base/room.h"
#include "session/guard.h"
#include "train/trainer.h"

/* ---- Claims ---- */

/* Equal for all spellings of one name. */
static lt_status identify(const char *path, uint64_t *identity, lt_error *error) {
    lt_path target, folder;
    if (!lt_follow_links(path, &target) || !lt_real_path(lt_folder_of(target.text).text, &folder))
        return lt_system_failure(error, path, "create");
    *identity = lt_hash_text(lt_name_key(lt_path_name(target.text)), folder.text);
    return LT_OK;
}

static bool holds(const lt_destination *destination, uint64_t identity) {
    return destination->claim.held && destination->identity == identity;
}

lt_status lt_claim_destination(lt_trainer *trainer, const char *path, lt_destination *destination, lt_error *error) {
    lt_destination claimed = {0};
    LT_TRY(lt_prepare_path(trainer->session, path, error));
    LT_TRY(identify(path, &claimed.identity, error));
    if (holds(&trainer->checkpoint, claimed.identity) || holds(&trainer->saved, claimed.identity))
        return LT_OK;
    LT_TRY(lt_claim_path(path, &claimed.claim, error));
    lt_claim_release(&destination->claim);
    *destination = claimed;
    return LT_OK;
}

static lt_status claim_both(lt_trainer *trainer, const char *saved, const char *checkpoint, lt_error *error) {
    if (checkpoint)
        LT_TRY(lt_claim_destination(trainer, checkpoint, &trainer->checkpoint, error));
    if (!saved)
        return LT_OK;
    uint64_t identity = 0;
    LT_TRY(lt_claim_destination(trainer, saved, &trainer->saved, error));
    LT_TRY(identify(saved, &identity, error));
    if (holds(&trainer->checkpoint, identity))
        return lt_fail(error, LT_ERROR_USAGE, "%s: saving there would replace the checkpoint; write it somewhere else",
                       saved);
    return LT_OK;
}

/* ---- Room ---- */

/* The spill file and the first checkpoint stay on the disk while a later checkpoint is written, and then the weights.
 */
static lt_status check_room(lt_trainer *trainer, const char *saved, const char *checkpoint, lt_error *error) {
    const lt_session *session = trainer->session;
    lt_planned_file files[2 + LT_MOST_SAVED_FILES];
    int count = 0;
    if (session->spill) {
        int64_t taken = session->spill_granted + (trainer->state.exists ? lt_spilled_state_bytes(trainer) : 0);
        files[count++] = (lt_planned_file){session->options.spill_directory, session->summary.spill_bytes,
                                           lt_min(taken, session->summary.spill_bytes)};
    }
    if (checkpoint) {
        lt_planned_file each = {.path = checkpoint};
        LT_TRY(lt_checkpoint_bytes(trainer, &each.bytes, error));
        if (!lt_path_exists(checkpoint))
            files[count++] = each;
        files[count] = each;
        LT_TRY(lt_check_room(files, count + 1, error));
    }
    if (!saved)
        return LT_OK;
    int64_t bytes[LT_MOST_SAVED_FILES] = {0};
    LT_TRY(lt_saved_bytes(trainer, saved, bytes, error));
    for (int i = 0; i < LT_MOST_SAVED_FILES && bytes[i] > 0; i++)
        files[count++] = (lt_planned_file){.path = saved, .bytes = bytes[i]};
    return lt_check_room(files, count, error);
}

lt_status lt_trainer_reserve(lt_trainer *trainer, const char *save_path, const char *checkpoint_path, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    LT_TRY(lt_check_trainer(trainer, error));
    LT_TRY(claim_both(trainer, save_path, checkpoint_path, error));
    return check_room(trainer, save_path, checkpoint_path, error);
}
