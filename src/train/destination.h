/* Locks the paths that a trainer writes to, so that two jobs do not overwrite each other's checkpoints. */
#ifndef LT_TRAIN_DESTINATION_H
#define LT_TRAIN_DESTINATION_H

#include "train/trainer.h"

/* Checks a path that is to be written, as lt_prepare_path does. Unless the trainer has locked the path already,
 * `destination` gives up its present lock and takes this one. */
lt_status lt_lock_destination(lt_trainer *trainer, const char *path, lt_destination *destination, lt_error *error);

/* Locks the paths for the saved weights and for the checkpoint, which must differ. Either may be NULL. */
lt_status lt_lock_destinations(lt_trainer *trainer, const char *saved, const char *checkpoint, lt_error *error);

#endif
