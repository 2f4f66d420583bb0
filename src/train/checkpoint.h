/* A checkpoint is a safetensors file with all that the next step depends on. docs/training.md describes the format. */
#ifndef LT_TRAIN_CHECKPOINT_H
#define LT_TRAIN_CHECKPOINT_H

#include "train/trainer.h"

/* Finds the size of the checkpoint that would be written now, with room for its counters to grow. */
lt_status lt_checkpoint_bytes(lt_trainer *trainer, int64_t *bytes, lt_error *error);

#endif
