/* What the native methods of lowtide.Native share. The Java classes check the arguments and take the locks.
 *
 * A function here that fails leaves an exception pending, after which JNI allows almost no call. */
#ifndef LOWTIDE_JNI_BRIDGE_H
#define LOWTIDE_JNI_BRIDGE_H

#include <jni.h>

#include <lowtide.h>

typedef struct handle handle;

typedef struct output_slot {
    handle *owner;
    jint index;
    enum { OUTPUT_IN_MEMORY, OUTPUT_IN_FILE, OUTPUT_DROPPED } place;
} output_slot;

/* What a Java session holds as a long. */
struct handle {
    lt_session *session;
    lt_stream *stream;
    jobject run; /* the Native.Run of the run in progress */
    output_slot outputs[];
};

static inline handle *handle_of(jlong address) {
    return (handle *)(intptr_t)address;
}

/* Looks up the classes and methods that the functions below use, and registers the native methods of one table. */
bool bridge_load(JavaVM *machine, JNIEnv *env);
bool bridge_register(JNIEnv *env, const JNINativeMethod *methods, jint count);

/* Throws a LowtideException for a status other than LT_OK, unless a callback has thrown already. `session` may be
 * NULL. Returns whether an exception is pending. */
bool bridge_failed(JNIEnv *env, const lt_session *session, lt_status status, const lt_error *error);

/* Returns zeroed memory for free(), or NULL with an exception. */
void *bridge_allocate(JNIEnv *env, size_t bytes);

/* Returns a copy for free() of an array that ends with NUL. It is NULL for null, and with an exception. */
char *bridge_string(JNIEnv *env, jbyteArray bytes);

/* Fails for more than LT_MAX_RANK sizes. */
bool bridge_shape(JNIEnv *env, jlongArray sizes, lt_shape *shape);

/* These make a TensorInfo, and a Plan from a report, which is freed. */
jobject bridge_tensor_info(JNIEnv *env, const char *name, lt_dtype dtype, const lt_shape *shape);
jobject bridge_plan(JNIEnv *env, const lt_session *session, lt_report *report);

/* The library's callbacks. The second takes a handle as `user`, and the third an output_slot. */
void bridge_warn(void *user, const char *message);
bool bridge_progress(void *user, double done);
void *bridge_output(void *user, const lt_tensor_info *output, size_t bytes);

#endif
