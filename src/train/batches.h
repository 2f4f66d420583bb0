/* Turns a trainer's inputs and targets into the batch of one step. */
#ifndef LT_TRAIN_BATCHES_H
#define LT_TRAIN_BATCHES_H

#include "train/trainer.h"

/* Opens the inputs. For a whole step it also opens the targets, counts the samples, and decides which tensors are cut
 * into batches. Without `to_run`, shapes are enough, and targets need not be bound. */
lt_status lt_open_batch_sources(lt_trainer *trainer, bool to_run, lt_error *error);

/* Sets the first axis of every tensor that is cut into batches to this size. */
void lt_select_batch(lt_trainer *trainer, int64_t size);

/* Returns the storage from which the step reads its batch. If cutting the batch fails, `failure` says why. */
lt_storage lt_batch_source_storage(lt_batch_source *source, lt_error *failure);

#endif
