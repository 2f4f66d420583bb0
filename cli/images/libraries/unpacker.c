/* Reads a member of a zip archive in any order. A deflated stream can only be decoded forwards, and a run reads it in
 * several places at once, such as one in each channel. So several cursors go through it, each a decoder with its own
 * window. A read continues the nearest one before it. Some cursors stay where the first pass has left them, which
 * bounds the cost of going back. A member that fits in the cache or the spill directory is simply unpacked there. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "../../text.h"
#include "../codecs.h"
#include "reading.h"

#define CURSOR_BYTES (42 * 1024) /* zlib's state and window, and a struct below */
#define BUFFER_BYTES (32 * 1024)
#define LEAST_CURSORS 48
#define MOST_CACHE_BYTES (64 << 20)
#define LANDMARK_SHARE 3 /* One cursor in this many stays where it is. */

/* A cursor skips this many bytes itself. A longer way is left to a copy, since its own reader is likely to go on. */
#define SHORT_WAY (64 * 1024)

typedef struct cursor {
    z_stream stream;
    int64_t position, stored_position; /* in the array's file, and in the stream */
    int64_t last_use;                  /* 0 if the cursor is not set up */
} cursor;

typedef struct zip_unpacker {
    unpacker base;
    bool started;
    store whole; /* empty unless the member is unpacked */
    cursor *cursors;
    int64_t cursor_count, landmarks, uses;
    int64_t buffered_from, buffered_to; /* the part of the stream that `input` holds */
    uint8_t input[BUFFER_BYTES], skipped[BUFFER_BYTES];
} zip_unpacker;

static lt_status refuse(const zip_unpacker *self, const char *cause, lt_error *error) {
    return fail(error, LT_ERROR_DATA, "%s: cannot read the .npz archive: %s", lt_file_path(self->base.member.file),
                cause);
}

/* ---- Cursors ---- */

static void drop_cursor(cursor *at) {
    if (at->last_use)
        inflateEnd(&at->stream);
    *at = (cursor){0};
}

/* Without an `origin`, the cursor is at the member's start. */
static lt_status set_cursor(zip_unpacker *self, cursor *at, cursor *origin, lt_error *error) {
    drop_cursor(at);
    if ((origin ? inflateCopy(&at->stream, &origin->stream) : inflateInit2(&at->stream, -MAX_WBITS)) != Z_OK)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    at->position = origin ? origin->position : 0;
    at->stored_position = origin ? origin->stored_position : 0;
    at->last_use = ++self->uses;
    return LT_OK;
}

static lt_status supply(zip_unpacker *self, cursor *at, lt_error *error) {
    const zip_member *member = &self->base.member;
    int64_t from = at->stored_position;
    if (from < self->buffered_from || from >= self->buffered_to) {
        int64_t bytes = smaller(BUFFER_BYTES, member->stored_bytes - from);
        self->buffered_from = self->buffered_to = from;
        TRY(read_encoded(member->file, member->offset + from, self->input, bytes, error));
        self->buffered_to += bytes;
    }
    at->stream.next_in = self->input + (from - self->buffered_from);
    at->stream.avail_in = (uInt)(self->buffered_to - from);
    return LT_OK;
}

/* Without `data`, the bytes are skipped. */
static lt_status advance(zip_unpacker *self, cursor *at, uint8_t *data, int64_t bytes, lt_error *error) {
    z_stream *stream = &at->stream;
    for (int64_t start = at->position, end = start + bytes; at->position < end;) {
        TRY(supply(self, at, error));
        uInt supplied = stream->avail_in, asked = (uInt)smaller(end - at->position, data ? INT32_MAX : BUFFER_BYTES);
        stream->next_out = data ? data + (at->position - start) : self->skipped;
        stream->avail_out = asked;
        int result = inflate(stream, Z_NO_FLUSH);
        at->position += asked - stream->avail_out;
        at->stored_position += supplied - stream->avail_in;
        if (result == Z_MEM_ERROR)
            return fail(error, LT_ERROR_SYSTEM, "out of memory");
        if (result != Z_OK && (result != Z_STREAM_END || at->position < end))
            return refuse(self, "its compressed data is damaged", error);
    }
    return LT_OK;
}

static lt_status read_deflated(zip_unpacker *self, int64_t offset, uint8_t *data, int64_t bytes, lt_error *error) {
    cursor *moving = self->cursors + self->landmarks, *nearest = self->cursors, *oldest = moving;
    for (cursor *at = self->cursors; at < self->cursors + self->cursor_count; at++) {
        if (at->last_use && at->position <= offset && at->position >= nearest->position)
            nearest = at;
        if (at > moving && at->last_use < oldest->last_use)
            oldest = at;
    }
    if (nearest != oldest && (nearest < moving || offset - nearest->position > SHORT_WAY)) {
        TRY(set_cursor(self, oldest, nearest, error));
        nearest = oldest;
    }
    nearest->last_use = ++self->uses;
    TRY(advance(self, nearest, NULL, offset - nearest->position, error));
    return advance(self, nearest, data, bytes, error);
}

static lt_status read_beginning(zip_unpacker *self, uint8_t *data, int64_t bytes, lt_error *error) {
    cursor once = {0};
    TRY(set_cursor(self, &once, NULL, error));
    lt_status status = advance(self, &once, data, bytes, error);
    drop_cursor(&once);
    return status;
}

static lt_status read_member(unpacker *base, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    zip_unpacker *self = (zip_unpacker *)base;
    if (!base->member.deflated)
        return read_encoded(base->member.file, base->member.offset + offset, data, bytes, error);
    if (!self->started)
        return read_beginning(self, data, bytes, error);
    return self->whole.bytes ? store_read(&self->whole, offset, data, bytes, error)
                             : read_deflated(self, offset, data, bytes, error);
}

/* ---- The first pass ---- */

static void release(zip_unpacker *self) {
    for (int64_t i = 0; i < self->cursor_count; i++)
        drop_cursor(&self->cursors[i]);
    free(self->cursors);
    store_close(&self->whole);
    self->cursors = NULL;
    self->whole = (store){0};
    self->cursor_count = self->landmarks = 0;
    self->started = false;
}

static lt_status make_cursors(zip_unpacker *self, lt_error *error) {
    const unpacker *base = &self->base;
    if (base->spill || base->cache.granted >= base->member.bytes)
        self->whole = (store){.bytes = base->member.bytes, .file = base->spill};
    int64_t count = self->whole.bytes ? 1 : base->cache.granted / CURSOR_BYTES;
    if (!(self->cursors = calloc((size_t)count, sizeof *self->cursors)))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    self->cursor_count = count;
    self->landmarks = count / LANDMARK_SHARE;
    return set_cursor(self, &self->cursors[count - 1], NULL, error);
}

/* Reads the next part of the member into `skipped`. */
static lt_status pass_over(zip_unpacker *self, int64_t offset, int64_t bytes, lt_error *error) {
    if (!self->base.member.deflated)
        return read_member(&self->base, offset, self->skipped, bytes, error);
    cursor *at = &self->cursors[self->cursor_count - 1];
    int64_t landmark = self->landmarks ? offset / divide_up(self->base.member.bytes, self->landmarks) : -1;
    if (landmark >= 0 && !self->cursors[landmark].last_use)
        TRY(set_cursor(self, &self->cursors[landmark], at, error));
    TRY(advance(self, at, self->skipped, bytes, error));
    return self->whole.bytes ? store_write(&self->whole, offset, self->skipped, bytes, error) : LT_OK;
}

static lt_status start(unpacker *base, lt_error *error) {
    zip_unpacker *self = (zip_unpacker *)base;
    const zip_member *member = &base->member;
    release(self);
    if (member->deflated)
        TRY(make_cursors(self, error));
    uLong checksum = 0;
    for (int64_t offset = 0; offset < member->bytes; offset += BUFFER_BYTES) {
        int64_t bytes = smaller(BUFFER_BYTES, member->bytes - offset);
        TRY(pass_over(self, offset, bytes, error));
        checksum = crc32(checksum, self->skipped, (uInt)bytes);
    }
    self->started = true;
    return checksum == member->checksum ? LT_OK : refuse(self, "its data is damaged: the checksum differs", error);
}

/* ---- Opening ---- */

static void close_unpacker(unpacker *base) {
    release((zip_unpacker *)base);
    free(base);
}

lt_status open_unpacker(const zip_member *member, const lt_file *spill, unpacker **opened, lt_error *error) {
    zip_unpacker *self = calloc(1, sizeof *self);
    if (!self)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    int64_t cached = member->deflated && !spill ? member->bytes : 0;
    self->base =
        (unpacker){.member = *member,
                   .working_bytes = (int64_t)sizeof *self + CURSOR_BYTES,
                   .cache = {smaller(cached, (int64_t)LEAST_CURSORS * CURSOR_BYTES), smaller(cached, MOST_CACHE_BYTES)},
                   .spill = spill,
                   .start = start,
                   .read = read_member,
                   .close = close_unpacker};
    *opened = &self->base;
    return LT_OK;
}
