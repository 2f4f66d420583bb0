/* Builds the key under which the cache holds a plan. The session writes what every plan depends on, and the client
 * appends whatever else its graph depends on. */
#ifndef LT_SESSION_KEY_H
#define LT_SESSION_KEY_H

#include "session/session.h"

typedef struct lt_key_builder {
    lt_key key;
    size_t capacity;
    lt_zone *zone;
    bool failed; /* True once an allocation has failed. Appending then does nothing. */
} lt_key_builder;

/* Starts a key in `zone` with the session's fixed bytes and its inputs as they are given. */
lt_key_builder lt_start_key(const lt_session *session, lt_zone *zone);

void lt_key_append(lt_key_builder *builder, const void *bytes, size_t length);
void lt_key_append_given(lt_key_builder *builder, const lt_given *given);

/* Appends how each input is decoded, and where and how each output is written. */
void lt_key_append_codecs(lt_key_builder *builder, const lt_session *session);

/* Fails if the key is incomplete for lack of memory. */
lt_status lt_key_status(const lt_key_builder *builder, lt_error *error);

#endif
