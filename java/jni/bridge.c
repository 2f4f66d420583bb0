#include "bridge.h"

#include <stdlib.h>
#include <string.h>

/* This is written once, as the library is loaded. */
static struct {
    JavaVM *machine;
    jclass native, run, tensor_info, plan;
    jmethodID fail, warn, progress, allocate, new_tensor_info, new_plan;
} java;

static bool find_class(JNIEnv *env, const char *name, jclass *found) {
    jclass local = (*env)->FindClass(env, name);
    *found = local ? (*env)->NewGlobalRef(env, local) : NULL;
    return *found != NULL;
}

static bool find_method(JNIEnv *env, jclass owner, const char *name, const char *signature, jmethodID *found) {
    *found = owner == java.native ? (*env)->GetStaticMethodID(env, owner, name, signature)
                                  : (*env)->GetMethodID(env, owner, name, signature);
    return *found != NULL;
}

bool bridge_load(JavaVM *machine, JNIEnv *env) {
    java.machine = machine;
    return find_class(env, "lowtide/Native", &java.native) && find_class(env, "lowtide/Native$Run", &java.run) &&
           find_class(env, "lowtide/TensorInfo", &java.tensor_info) && find_class(env, "lowtide/Plan", &java.plan) &&
           find_method(env, java.native, "fail", "(I[BJ)V", &java.fail) &&
           find_method(env, java.native, "warn", "([B)V", &java.warn) &&
           find_method(env, java.run, "progress", "(D)Z", &java.progress) &&
           find_method(env, java.run, "allocate", "(IJ)Ljava/nio/ByteBuffer;", &java.allocate) &&
           find_method(env, java.tensor_info, "<init>", "([BI[J)V", &java.new_tensor_info) &&
           find_method(env, java.plan, "<init>", "(JJJJJJD[B[B)V", &java.new_plan);
}

bool bridge_register(JNIEnv *env, const JNINativeMethod *methods, jint count) {
    return (*env)->RegisterNatives(env, java.native, methods, count) == JNI_OK;
}

/* ---- Exceptions ---- */

static jbyteArray new_bytes(JNIEnv *env, const char *text, size_t length) {
    jbyteArray bytes = (*env)->NewByteArray(env, (jsize)length);
    if (bytes)
        (*env)->SetByteArrayRegion(env, bytes, 0, (jsize)length, (const jbyte *)text);
    return bytes;
}

static void throw_failure(JNIEnv *env, lt_status status, const char *message, jlong min_bytes) {
    jbyteArray text = new_bytes(env, message, strlen(message));
    if (text)
        (*env)->CallStaticVoidMethod(env, java.native, java.fail, (jint)status, text, min_bytes);
}

bool bridge_failed(JNIEnv *env, const lt_session *session, lt_status status, const lt_error *error) {
    if (status != LT_OK && !(*env)->ExceptionCheck(env)) {
        bool refused = session && status == LT_ERROR_BUDGET;
        throw_failure(env, status, error->message, refused ? lt_session_summary(session)->min_bytes : 0);
    }
    return (*env)->ExceptionCheck(env);
}

/* ---- Values ---- */

void *bridge_allocate(JNIEnv *env, size_t bytes) {
    void *memory = calloc(1, bytes + 1);
    if (!memory)
        throw_failure(env, LT_ERROR_SYSTEM, "out of memory", 0);
    return memory;
}

char *bridge_string(JNIEnv *env, jbyteArray bytes) {
    if (!bytes || (*env)->ExceptionCheck(env))
        return NULL;
    jsize length = (*env)->GetArrayLength(env, bytes);
    char *text = bridge_allocate(env, (size_t)length);
    if (text)
        (*env)->GetByteArrayRegion(env, bytes, 0, length, (jbyte *)text);
    return text;
}

bool bridge_shape(JNIEnv *env, jlongArray sizes, lt_shape *shape) {
    *shape = (lt_shape){.rank = (*env)->GetArrayLength(env, sizes)};
    if (shape->rank > LT_MAX_RANK) {
        throw_failure(env, LT_ERROR_USAGE, "a tensor has at most 8 axes", 0);
        return false;
    }
    (*env)->GetLongArrayRegion(env, sizes, 0, shape->rank, (jlong *)shape->dims);
    return true;
}

jobject bridge_tensor_info(JNIEnv *env, const char *name, lt_dtype dtype, const lt_shape *shape) {
    jlongArray sizes = NULL;
    if (shape->rank >= 0) {
        sizes = (*env)->NewLongArray(env, shape->rank);
        if (!sizes)
            return NULL;
        (*env)->SetLongArrayRegion(env, sizes, 0, shape->rank, (const jlong *)shape->dims);
    }
    jbyteArray text = new_bytes(env, name, strlen(name));
    return text ? (*env)->NewObject(env, java.tensor_info, java.new_tensor_info, text, (jint)dtype, sizes) : NULL;
}

/* A report is written twice: without an array to find its length, and then into one of that length. */
typedef struct report_text {
    JNIEnv *env;
    jbyteArray bytes;
    jsize length;
} report_text;

static int append(void *user, const char *piece, size_t length) {
    report_text *text = user;
    if (text->bytes)
        (*text->env)->SetByteArrayRegion(text->env, text->bytes, text->length, (jsize)length, (const jbyte *)piece);
    text->length += (jsize)length;
    return (*text->env)->ExceptionCheck(text->env);
}

static jbyteArray write_report(JNIEnv *env, const lt_report *report, lt_format format) {
    lt_error error;
    report_text text = {.env = env};
    if (bridge_failed(env, NULL, lt_report_write(report, format, append, &text, &error), &error))
        return NULL;
    text = (report_text){.env = env, .bytes = (*env)->NewByteArray(env, text.length)};
    if (!text.bytes || bridge_failed(env, NULL, lt_report_write(report, format, append, &text, &error), &error))
        return NULL;
    return text.bytes;
}

jobject bridge_plan(JNIEnv *env, const lt_session *session, lt_report *report) {
    jbyteArray json = (*env)->ExceptionCheck(env) ? NULL : write_report(env, report, LT_FORMAT_JSON);
    jbyteArray text = json ? write_report(env, report, LT_FORMAT_TEXT) : NULL;
    lt_report_free(report);
    if (!text)
        return NULL;
    const lt_summary *s = lt_session_summary(session);
    return (*env)->NewObject(env, java.plan, java.new_plan, s->budget_bytes, s->planned_bytes, s->min_bytes,
                             s->spill_bytes, s->chunk_frames, s->delay_frames, s->estimated_seconds, json, text);
}

/* ---- Callbacks ---- */

/* Callbacks run on the thread that has called the library. Once one has thrown, the others get NULL here. */
static JNIEnv *calling_thread(void) {
    JNIEnv *env = NULL;
    (*java.machine)->GetEnv(java.machine, (void **)&env, JNI_VERSION_1_6);
    return env && !(*env)->ExceptionCheck(env) ? env : NULL;
}

void bridge_warn(void *user, const char *message) {
    (void)user;
    JNIEnv *env = calling_thread();
    jbyteArray text = env ? new_bytes(env, message, strlen(message)) : NULL;
    if (text) {
        (*env)->CallStaticVoidMethod(env, java.native, java.warn, text);
        (*env)->DeleteLocalRef(env, text);
    }
}

bool bridge_progress(void *user, double done) {
    const handle *h = user;
    JNIEnv *env = calling_thread();
    if (!env)
        return false;
    bool wanted = (*env)->CallBooleanMethod(env, h->run, java.progress, done);
    return !(*env)->ExceptionCheck(env) && wanted;
}

void *bridge_output(void *user, const lt_tensor_info *output, size_t bytes) {
    (void)output;
    const output_slot *slot = user;
    JNIEnv *env = calling_thread();
    jobject buffer =
        env ? (*env)->CallObjectMethod(env, slot->owner->run, java.allocate, slot->index, (jlong)bytes) : NULL;
    if (!env || (*env)->ExceptionCheck(env))
        return NULL;
    void *data = (*env)->GetDirectBufferAddress(env, buffer);
    (*env)->DeleteLocalRef(env, buffer); /* The run keeps the buffer, and Android has few local references. */
    return data;
}
