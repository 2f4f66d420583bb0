/* The generator of ops/elementwise/random.h, bit for bit. */
#include "backends/cuda/kernels/common/base.cuh"

INLINE u64 mix64(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
}

INLINE u32 mix32(u32 x) {
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return x ^ x >> 16;
}

/* The part of the key that does not depend on the position. */
INLINE u64 random_stream(i64 seed, u64 stream) {
    return mix64(mix64((u64)seed + 0x9e3779b97f4a7c15ULL) + stream);
}

INLINE float uniform(u64 stream, i64 position) {
    const u64 key = mix64(stream + (u64)(position >> 32));
    return (float)(mix32(mix32((u32)position + (u32)key) ^ (u32)(key >> 32)) >> 8) * 0x1p-24F;
}
