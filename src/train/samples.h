/* Cuts tensors into batches along their first axis. Nothing here grows with the number of samples: a shuffled order is
 * a keyed permutation, computed for one position at a time. */
#ifndef LT_TRAIN_SAMPLES_H
#define LT_TRAIN_SAMPLES_H

#include "graph/storage.h"

typedef struct lt_sampler {
    int64_t samples, batch; /* The number of samples in an epoch and in a full batch. Each is at least 1. */
    bool shuffle, drop_last;
    uint64_t seed;
    int64_t epoch, position; /* Where the next batch begins. The position counts samples. */
} lt_sampler;

/* Hashes of a seed with a number or a text. They also serve to derive one seed from another. */
uint64_t lt_mix(uint64_t seed, uint64_t number);
uint64_t lt_hash_text(uint64_t seed, const char *text);

int64_t lt_batches_in_epoch(const lt_sampler *sampler);

/* Returns the size of the batch that begins at `position`, or 0 if the epoch has no more batches. */
int64_t lt_batch_size_at(const lt_sampler *sampler, int64_t position);

/* Moves on by `samples`, which may be 0, and to the next epoch if this one has no more batches. */
void lt_sampler_advance(lt_sampler *sampler, int64_t samples);

/* Returns the index of the sample at a position of the present epoch. */
int64_t lt_sample_at(const lt_sampler *sampler, int64_t position);

/* Reads the sampler's next batch from a tensor that holds all samples. */
typedef struct lt_batch_reader {
    const lt_sampler *sampler;
    lt_storage whole;
    lt_shape shape; /* The shape of the whole tensor, with its axes in the order of its storage. */
    int axis;       /* The axis of `shape` that counts the samples. */
    int element_bytes;
    lt_threads *threads;
    lt_error *failure; /* Receives the error of a failed read, which a callback has no way to return. */
} lt_batch_reader;

/* Returns a storage that looks like a tensor with only the next batch in it. */
lt_storage lt_batch_storage(lt_batch_reader *reader);

#endif
