/* Writes a trainer's weights, as a safetensors file or as a copy of the model. */
#ifndef LT_TRAIN_SAVE_H
#define LT_TRAIN_SAVE_H

#include "formats/safetensors.h"
#include "train/trainer.h"

/* Writes a safetensors file that appears only once it is complete and on the disk. */
lt_status lt_write_tensors(lt_trainer *trainer, const char *path, const lt_safetensors *contents, lt_error *error);

/* Finds the sizes of the files that lt_trainer_save would write for this path. `bytes` comes zeroed. */
lt_status lt_saved_bytes(lt_trainer *trainer, const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error);

#endif
