/* The native methods for sessions, and the library's entry point. */
#include <stdlib.h>

#include "stream.h"

static const double PROGRESS_SECONDS = 0.01;

static jlong buffer_address(JNIEnv *env, jclass native, jobject buffer) {
    return (jlong)(intptr_t)(*env)->GetDirectBufferAddress(env, buffer);
}

/* ---- Opening and closing ---- */

static void close_session(JNIEnv *env, jclass native, jlong address) {
    handle *h = handle_of(address);
    lt_stream_close(h->stream);
    lt_session_close(h->session);
    free(h);
}

static handle *new_handle(JNIEnv *env, lt_session *session) {
    int count = lt_session_output_count(session);
    handle *h = bridge_allocate(env, sizeof *h + count * sizeof *h->outputs);
    if (!h)
        return NULL;
    h->session = session;
    for (int i = 0; i < count; i++) {
        lt_error error;
        h->outputs[i] = (output_slot){.owner = h, .index = i};
        lt_status status = lt_bind_output_allocator(session, i, bridge_output, &h->outputs[i], &error);
        if (bridge_failed(env, session, status, &error)) {
            free(h);
            return NULL;
        }
    }
    return h;
}

static jlong open_session(JNIEnv *env, jclass native, jbyteArray path_bytes, jobject model, jlong budget_bytes,
                          jlong reserved_bytes, jint threads, jbyteArray spill_bytes, jint precision) {
    lt_model_source source = {.size = sizeof source};
    if (model) {
        source.data = (*env)->GetDirectBufferAddress(env, model);
        source.bytes = (size_t)(*env)->GetDirectBufferCapacity(env, model);
    }
    char *path = bridge_string(env, path_bytes), *spill_directory = bridge_string(env, spill_bytes);
    source.path = path;
    lt_session_options options = {.size = sizeof options,
                                  .budget_bytes = budget_bytes,
                                  .reserved_bytes = reserved_bytes,
                                  .spill_directory = spill_directory,
                                  .warn = bridge_warn,
                                  .threads = threads,
                                  .precision = (lt_precision)precision};
    lt_session *session = NULL;
    lt_error error;
    bool failed = (*env)->ExceptionCheck(env) ||
                  bridge_failed(env, NULL, lt_session_open_from(&source, &options, &session, &error), &error);
    free(path);
    free(spill_directory);
    handle *h = failed ? NULL : new_handle(env, session);
    if (!h)
        lt_session_close(session);
    return (jlong)(intptr_t)h;
}

static jobject describe(JNIEnv *env, const lt_tensor_info *info) {
    return info ? bridge_tensor_info(env, info->name, info->dtype, &info->shape) : NULL;
}

static jobject declaration(JNIEnv *env, jclass native, jlong address, jboolean output, jint index) {
    const lt_session *session = handle_of(address)->session;
    return describe(env, output ? lt_session_output(session, index) : lt_session_input(session, index));
}

/* ---- Bindings ---- */

static void bind_input_memory(JNIEnv *env, jclass native, jlong address, jint input, jint type, jlongArray sizes,
                              jobject buffer) {
    lt_session *session = handle_of(address)->session;
    const void *data = (*env)->GetDirectBufferAddress(env, buffer);
    lt_shape shape;
    lt_error error;
    if (bridge_shape(env, sizes, &shape))
        bridge_failed(env, session, lt_bind_input_memory(session, input, (lt_dtype)type, &shape, data, &error), &error);
}

static void bind_input_shape(JNIEnv *env, jclass native, jlong address, jint input, jlongArray sizes) {
    lt_session *session = handle_of(address)->session;
    lt_shape shape;
    lt_error error;
    if (bridge_shape(env, sizes, &shape))
        bridge_failed(env, session, lt_bind_input_shape(session, input, &shape, &error), &error);
}

static bool bind_file(JNIEnv *env, lt_session *session, jint index, jbyteArray path_bytes,
                      lt_status (*bind)(lt_session *, int, const char *, lt_error *)) {
    char *path = bridge_string(env, path_bytes);
    lt_error error;
    bool bound = path && !bridge_failed(env, session, bind(session, index, path, &error), &error);
    free(path);
    return bound;
}

static void bind_input_file(JNIEnv *env, jclass native, jlong address, jint input, jbyteArray path) {
    bind_file(env, handle_of(address)->session, input, path, lt_bind_input_file);
}

static void bind_output_file(JNIEnv *env, jclass native, jlong address, jint output, jbyteArray path) {
    handle *h = handle_of(address);
    if (bind_file(env, h->session, output, path, lt_bind_output_file))
        h->outputs[output].place = OUTPUT_IN_FILE;
}

static void bind_output_memory(JNIEnv *env, jclass native, jlong address, jint output, jobject buffer) {
    handle *h = handle_of(address);
    void *data = (*env)->GetDirectBufferAddress(env, buffer);
    size_t capacity = (size_t)(*env)->GetDirectBufferCapacity(env, buffer);
    lt_error error;
    if (!bridge_failed(env, h->session, lt_bind_output_memory(h->session, output, data, capacity, &error), &error))
        h->outputs[output].place = OUTPUT_IN_MEMORY;
}

static void drop_output(JNIEnv *env, jclass native, jlong address, jint output) {
    handle *h = handle_of(address);
    lt_error error;
    if (!bridge_failed(env, h->session, lt_unbind_output(h->session, output, &error), &error))
        h->outputs[output].place = OUTPUT_DROPPED;
}

/* ---- Planning and running ---- */

static jobject plan(JNIEnv *env, jclass native, jlong address) {
    lt_session *session = handle_of(address)->session;
    lt_report *report = NULL;
    lt_error error;
    bridge_failed(env, session, lt_session_plan(session, &report, &error), &error);
    return bridge_plan(env, session, report);
}

static void run(JNIEnv *env, jclass native, jlong address, jobject callbacks) {
    handle *h = handle_of(address);
    lt_run_options options = {
        .size = sizeof options, .progress = bridge_progress, .user = h, .progress_seconds = PROGRESS_SECONDS};
    lt_error error;
    h->run = callbacks;
    bridge_failed(env, h->session, lt_session_run(h->session, &options, &error), &error);
    h->run = NULL;
}

static jobject result(JNIEnv *env, jclass native, jlong address, jint output) {
    const handle *h = handle_of(address);
    return h->outputs[output].place == OUTPUT_IN_MEMORY ? describe(env, lt_session_result(h->session, output)) : NULL;
}

static void rest(JNIEnv *env, jclass native, jlong address) {
    lt_session_rest(handle_of(address)->session);
}

JNIEXPORT jint JNI_OnLoad(JavaVM *machine, void *reserved) {
    const JNINativeMethod methods[] = {
        {"address", "(Ljava/nio/ByteBuffer;)J", buffer_address},
        {"open", "([BLjava/nio/ByteBuffer;JJI[BI)J", open_session},
        {"close", "(J)V", close_session},
        {"declaration", "(JZI)Llowtide/TensorInfo;", declaration},
        {"bindInputMemory", "(JII[JLjava/nio/ByteBuffer;)V", bind_input_memory},
        {"bindInputFile", "(JI[B)V", bind_input_file},
        {"bindInputShape", "(JI[J)V", bind_input_shape},
        {"bindOutputMemory", "(JILjava/nio/ByteBuffer;)V", bind_output_memory},
        {"bindOutputFile", "(JI[B)V", bind_output_file},
        {"dropOutput", "(JI)V", drop_output},
        {"plan", "(J)Llowtide/Plan;", plan},
        {"run", "(JLlowtide/Native$Run;)V", run},
        {"result", "(JI)Llowtide/TensorInfo;", result},
        {"rest", "(J)V", rest},
    };
    JNIEnv *env;
    bool loaded = (*machine)->GetEnv(machine, (void **)&env, JNI_VERSION_1_6) == JNI_OK && bridge_load(machine, env) &&
                  bridge_register(env, methods, sizeof methods / sizeof *methods) && register_stream_methods(env);
    return loaded ? JNI_VERSION_1_6 : JNI_ERR;
}
