/* lt_trainer_reserve: locks a trainer's files, and finds out before the work whether the disks have room for them. */
#include "base/disk_space.h"
#include "base/path.h"
#include "train/checkpoint.h"
#include "train/destination.h"
#include "train/save.h"

/* The disks are fullest at one of two moments: while a new checkpoint is written beside the old one, or while the
 * weights are saved beside the last checkpoint. The spill file exists at both. */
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
        LT_TRY(lt_check_disk_space(files, count + 1, error));
    }
    if (!saved)
        return LT_OK;
    int64_t bytes[LT_MOST_SAVED_FILES] = {0};
    LT_TRY(lt_saved_bytes(trainer, saved, bytes, error));
    for (int i = 0; i < LT_MOST_SAVED_FILES && bytes[i] > 0; i++)
        files[count++] = (lt_planned_file){.path = saved, .bytes = bytes[i]};
    return lt_check_disk_space(files, count, error);
}

lt_status lt_trainer_reserve(lt_trainer *trainer, const char *save_path, const char *checkpoint_path, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    LT_TRY(lt_check_trainer(trainer, error));
    LT_TRY(lt_lock_destinations(trainer, save_path, checkpoint_path, error));
    return check_room(trainer, save_path, checkpoint_path, error);
}
