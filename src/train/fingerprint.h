/* Hashes of the model's files and the data's, by which a checkpoint recognises them. */
#ifndef LT_TRAIN_FINGERPRINT_H
#define LT_TRAIN_FINGERPRINT_H

#include "train/trainer.h"

/* Sets the trainer's `fingerprint`, unless it is set already. */
lt_status lt_fingerprint_model(lt_trainer *trainer, lt_error *error);

/* Sets `hash` to one hash of all the files that these bindings name, or to 0 if they name none. */
lt_status lt_fingerprint_data(lt_trainer *trainer, lt_binding *bindings, int count, uint64_t *hash, lt_error *error);

#endif
