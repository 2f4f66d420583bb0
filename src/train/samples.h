/* Cuts tensors into batches along their first axis. Nothing here grows with the number of samples: a shuffled order is
 * a keyed permutation, computed for one position at a time. */
#ifndef LT_TRAIN_SAMPLES_H
#define LT_TRAIN_SAMPLES_H

#include "graph/storage.h"

typedef struct lt_sampler {
    int64_t samples, batch; /* at least 1 each */
    bool shuffle, drop_last;
    uint64_t seed;
    int64_t epoch, position; /* where the next batch begins */
} lt_sampler;

/* A hash of two numbers, to derive one seed from another. */
uint64_t lt_mix(uint64_t seed, uint64_t number);
uint64_t lt_hash_text(uint64_t seed, const char *text);

int64_t lt_batches_in_epoch(const lt_sampler *sampler);

/* The size of the batch that begins at `position`; 0 where the epoch has no more. */
int64_t lt_batch_size_at(const lt_sampler *sampler, int64_t position);

/* Moves on by `samples`, which may be 0, and to the next epoch if this one has no more batches. */
void lt_sampler_advance(lt_sampler *sampler, int64_t samples);

/* The sample at a position of the present epoch. */
int64_t lt_sample_at(const lt_sampler *sampler, int64_t position);

/* Reads the sampler's next batch from a tensor that holds all samples. */
typedef struct lt_batch_reader {
    const lt_sampler *sampler;
    lt_storage whole;
    lt_shape shape; /* as it is stored */
    int axis;       /* of the samples there */
    int element_bytes;
    lt_threads *threads;
    lt_error *failure; /* a callback has no other way to say what went wrong */
} lt_batch_reader;

lt_storage lt_batch_storage(lt_batch_reader *reader);

#endif
