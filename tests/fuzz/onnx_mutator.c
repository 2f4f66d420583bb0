/* Changes one field of a model, and mends the lengths of the messages around it. Changes to plain bytes mostly leave a
 * file that the reader refuses, and so seldom reach the operators and the planner. */
#include <string.h>

#include "formats/onnx/fields.h"
#include "formats/onnx/operators/table.h"
#include "support/testing.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t count, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t room, unsigned seed);

#define ROOM 8192
#define DEEPEST 16
#define HEAVIEST_FIELD 256 /* larger fields are picked no more often than one of this size */

typedef struct text {
    uint8_t bytes[ROOM];
    size_t count;
} text;

typedef struct field {
    uint64_t tag;
    size_t start, value, end;
} field;

static void put(text *to, const void *bytes, size_t count) {
    count = (size_t)lt_min((int64_t)count, ROOM - (int64_t)to->count);
    memcpy(to->bytes + to->count, bytes, count);
    to->count += count;
}

static void put_varint(text *to, uint64_t value) {
    do {
        put(to, &(uint8_t){(value & 127) | (value > 127 ? 128 : 0)}, 1);
    } while (value >>= 7);
}

static bool take_varint(const text *from, size_t *at, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < from->count; shift += 7) {
        *value |= (uint64_t)(from->bytes[*at] & 127) << shift;
        if (from->bytes[(*at)++] < 128)
            return true;
    }
    return false;
}

static bool take_field(const text *from, size_t at, field *found) {
    uint64_t length = 4;
    found->start = at;
    if (!take_varint(from, &at, &found->tag) || found->tag < 8)
        return false;
    int wire = (int)(found->tag & 7);
    found->value = at;
    if (wire != LT_WIRE_FIXED32 &&
        ((wire != LT_WIRE_VARINT && wire != LT_WIRE_BYTES) || !take_varint(from, &at, &length)))
        return false;
    if (wire == LT_WIRE_VARINT)
        length = 0;
    else
        found->value = at;
    found->end = at + length;
    return length <= from->count - at;
}

/* Picks one of a message's fields at random. False if the bytes are not a message. */
static bool pick_field(const text *message, rng *random, field *picked) {
    int64_t total = 0;
    for (field next = {0}; next.end < message->count;) {
        if (!take_field(message, next.end, &next))
            return false;
        int64_t weight = lt_min((int64_t)(next.end - next.start), HEAVIEST_FIELD);
        total += weight;
        if (random_int(random, 1, total) <= weight)
            *picked = next;
    }
    return total > 0;
}

/* A number that is small, or next to a power of two. */
static uint64_t awkward_number(rng *random) {
    if (random_chance(random, 0.7))
        return (uint64_t)random_int(random, -3, 20);
    uint64_t number = (UINT64_C(1) << random_int(random, 4, 63)) + (uint64_t)random_int(random, -1, 1);
    return random_chance(random, 0.25) ? -number : number;
}

static void change_operator(text *name, rng *random) {
    int count = 0;
    while (lt_operator_at(count))
        count++;
    const char *other = lt_operator_at((int)random_int(random, 0, count - 1))->name;
    name->count = 0;
    put(name, other, strlen(other));
}

static void change_bytes(text *value, rng *random) {
    static const float reals[] = {0, -1, 0.5F, 3, 1e-30F, 1e10F, 3e38F, __builtin_inff(), __builtin_nanf("")};
    int64_t count = (int64_t)value->count;
    if (count >= 8 && count % 8 == 0 && random_chance(random, 0.7))
        memcpy(value->bytes + 8 * random_int(random, 0, count / 8 - 1), &(uint64_t){awkward_number(random)}, 8);
    else if (count >= 4 && count % 4 == 0)
        memcpy(value->bytes + 4 * random_int(random, 0, count / 4 - 1),
               &reals[random_int(random, 0, LT_COUNT(reals) - 1)], 4);
    else
        value->count = LLVMFuzzerMutate(value->bytes, value->count, (size_t)lt_min(count + 16, ROOM));
}

static void change(text *message, rng *random, int depth);

static void put_changed_field(text *to, const text *message, const field *old, rng *random, int depth) {
    put_varint(to, old->tag);
    if ((old->tag & 7) == LT_WIRE_VARINT) {
        put_varint(to, awkward_number(random));
        return;
    }
    text value = {0};
    put(&value, message->bytes + old->value, old->end - old->value);
    if (depth == 2 && old->tag >> 3 == NODE_TYPE)
        change_operator(&value, random);
    else
        change(&value, random, depth + 1);
    if ((old->tag & 7) == LT_WIRE_BYTES)
        put_varint(to, value.count);
    put(to, value.bytes, value.count);
}

/* Drops a field, repeats it, or changes what it holds. `depth` is the number of messages around this one. */
static void change(text *message, rng *random, int depth) {
    field picked = {0};
    if (depth == DEEPEST || !pick_field(message, random, &picked)) {
        change_bytes(message, random);
        return;
    }
    text changed = {0};
    put(&changed, message->bytes, picked.start);
    if (depth == 0 || random_chance(random, 0.9))
        put_changed_field(&changed, message, &picked, random, depth);
    else
        for (int copies = random_chance(random, 0.5) ? 2 : 0; copies > 0; copies--)
            put(&changed, message->bytes + picked.start, picked.end - picked.start);
    put(&changed, message->bytes + picked.end, message->count - picked.end);
    *message = changed;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t room, unsigned seed) {
    rng random = {seed};
    text model = {0};
    put(&model, bytes, count);
    change(&model, &random, 0);
    if (model.count > room || random_chance(&random, 0.1))
        return LLVMFuzzerMutate(bytes, count, room);
    memcpy(bytes, model.bytes, model.count);
    return model.count;
}
