#include "train/samples.h"

#define ROUNDS 8

static uint64_t scramble(uint64_t z) {
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

uint64_t lt_mix(uint64_t seed, uint64_t number) {
    return scramble(scramble(seed) + (number + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

uint64_t lt_hash_text(uint64_t seed, const char *text) {
    for (; *text; text++)
        seed = lt_mix(seed, (unsigned char)*text);
    return lt_mix(seed, 0);
}

int64_t lt_batches_in_epoch(const lt_sampler *sampler) {
    return sampler->drop_last ? sampler->samples / sampler->batch : lt_ceil_div(sampler->samples, sampler->batch);
}

int64_t lt_batch_size_at(const lt_sampler *sampler, int64_t position) {
    int64_t size = lt_clamp(sampler->samples - position, 0, sampler->batch);
    return sampler->drop_last && size < sampler->batch ? 0 : size;
}

void lt_sampler_advance(lt_sampler *sampler, int64_t samples) {
    sampler->position += samples;
    if (lt_batch_size_at(sampler, sampler->position) == 0) {
        sampler->position = 0;
        sampler->epoch++;
    }
}

/* A Feistel network, which permutes the numbers that have 2 * `half_bits` bits. */
static uint64_t permute(uint64_t key, int half_bits, uint64_t number) {
    uint64_t mask = (UINT64_C(1) << half_bits) - 1, left = number >> half_bits, right = number & mask;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t next = left ^ (lt_mix(key + round, right) & mask);
        left = right;
        right = next;
    }
    return left << half_bits | right;
}

int64_t lt_sample_at(const lt_sampler *sampler, int64_t position) {
    if (!sampler->shuffle)
        return position;
    int half_bits = 2;
    while (INT64_C(1) << 2 * half_bits < sampler->samples)
        half_bits++;
    /* Cycle walking: permuting again until the number is in range gives a permutation of that range. */
    uint64_t key = lt_mix(sampler->seed, (uint64_t)sampler->epoch), sample = (uint64_t)position;
    do
        sample = permute(key, half_bits, sample);
    while (sample >= (uint64_t)sampler->samples);
    return (int64_t)sample;
}

static int read_batch(void *user, const lt_region *region, void *data) {
    const lt_batch_reader *reader = user;
    const lt_sampler *sampler = reader->sampler;
    int axis = reader->axis;
    int64_t together = sampler->shuffle ? 1 : region->hi[axis] - region->lo[axis];
    lt_view view = lt_view_dense(data, region, reader->element_bytes);
    lt_region part = *region;
    lt_transfer transfer = {&reader->whole, &reader->shape, reader->element_bytes, &part, &view, reader->threads};
    for (int64_t i = region->lo[axis]; i < region->hi[axis]; i += together) {
        view.origin[axis] = part.lo[axis] = lt_sample_at(sampler, sampler->position + i);
        part.hi[axis] = part.lo[axis] + together;
        if (lt_storage_read(&transfer, reader->failure) != LT_OK)
            return 1;
        view.data += together * view.stride[axis];
    }
    return 0;
}

lt_storage lt_batch_storage(lt_batch_reader *reader) {
    return (lt_storage){.callback = read_batch, .user = reader};
}
