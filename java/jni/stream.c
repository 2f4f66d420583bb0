#include "stream.h"

#include <stdlib.h>
#include <string.h>

static bool read_input(JNIEnv *env, jintArray axes, jintArray types, jobjectArray shapes, jsize index,
                       lt_stream_input *input) {
    jlongArray sizes = (*env)->GetObjectArrayElement(env, shapes, index);
    jint axis, type;
    (*env)->GetIntArrayRegion(env, axes, index, 1, &axis);
    (*env)->GetIntArrayRegion(env, types, index, 1, &type);
    *input = (lt_stream_input){.axis = sizes ? axis : LT_NOT_STREAMED, .dtype = (lt_dtype)type};
    bool read = !sizes || bridge_shape(env, sizes, &input->shape);
    (*env)->DeleteLocalRef(env, sizes);
    return read;
}

/* Returns the memory that `options` points into, for free(); or NULL with an exception. */
static void *read_options(JNIEnv *env, const handle *h, jintArray axes, jintArray types, jobjectArray shapes,
                          lt_stream_options *options) {
    int input_count = lt_session_input_count(h->session), output_count = lt_session_output_count(h->session);
    lt_stream_input *inputs = bridge_allocate(env, input_count * sizeof *inputs + output_count * sizeof(bool));
    if (!inputs)
        return NULL;
    bool *dropped = (bool *)(inputs + input_count);
    for (int i = 0; i < output_count; i++)
        dropped[i] = h->outputs[i].place == OUTPUT_DROPPED;
    *options = (lt_stream_options){.size = sizeof *options, .inputs = inputs, .dropped = dropped};
    for (int i = 0; i < input_count; i++) {
        if (!read_input(env, axes, types, shapes, i, &inputs[i])) {
            free(inputs);
            return NULL;
        }
    }
    return inputs;
}

static jobject plan_stream(JNIEnv *env, jclass native, jlong address, jintArray axes, jintArray types,
                           jobjectArray shapes) {
    handle *h = handle_of(address);
    lt_stream_options options;
    lt_report *report = NULL;
    lt_error error;
    void *memory = read_options(env, h, axes, types, shapes, &options);
    if (memory)
        bridge_failed(env, h->session, lt_stream_plan(h->session, &options, &report, &error), &error);
    free(memory);
    return bridge_plan(env, h->session, report);
}

static void close_stream(JNIEnv *env, jclass native, jlong address) {
    handle *h = handle_of(address);
    lt_stream_close(h->stream);
    h->stream = NULL;
}

static void open_stream(JNIEnv *env, jclass native, jlong address, jintArray axes, jintArray types,
                        jobjectArray shapes) {
    handle *h = handle_of(address);
    lt_stream_options options;
    lt_error error;
    void *memory = read_options(env, h, axes, types, shapes, &options);
    if (memory && bridge_failed(env, h->session, lt_stream_open(h->session, &options, &h->stream, &error), &error))
        close_stream(env, native, address);
    free(memory);
}

static void push(JNIEnv *env, jclass native, jlong address, jobjectArray buffers, jlongArray counts) {
    handle *h = handle_of(address);
    int count = lt_session_input_count(h->session);
    int64_t *frames = bridge_allocate(env, count * (sizeof *frames + sizeof(void *)));
    if (!frames)
        return;
    const void **data = (const void **)(frames + count);
    (*env)->GetLongArrayRegion(env, counts, 0, count, (jlong *)frames);
    for (int i = 0; i < count; i++) {
        jobject buffer = (*env)->GetObjectArrayElement(env, buffers, i);
        data[i] = buffer ? (*env)->GetDirectBufferAddress(env, buffer) : NULL;
        (*env)->DeleteLocalRef(env, buffer);
    }
    lt_error error;
    bridge_failed(env, h->session, lt_stream_push(h->stream, 0, data, frames, &error), &error);
    free(frames);
}

static jboolean flush(JNIEnv *env, jclass native, jlong address) {
    handle *h = handle_of(address);
    bool done = false;
    lt_error error;
    bridge_failed(env, h->session, lt_stream_flush(h->stream, 0, &done, &error), &error);
    return done;
}

static void reset(JNIEnv *env, jclass native, jlong address) {
    handle *h = handle_of(address);
    lt_error error;
    bridge_failed(env, h->session, lt_stream_reset(h->stream, 0, &error), &error);
}

static jobject describe_frames(JNIEnv *env, jclass native, jlong address, jint output) {
    const lt_stream_frames *frames = lt_stream_result(handle_of(address)->stream, output);
    if (!frames || frames->shape.dims[frames->axis] == 0)
        return NULL;
    lt_shape shape = frames->shape;
    memcpy(shape.dims + 1, frames->shape.dims, frames->axis * sizeof *shape.dims);
    shape.dims[0] = frames->shape.dims[frames->axis];
    return bridge_tensor_info(env, "", frames->dtype, &shape);
}

static void copy_frames(JNIEnv *env, jclass native, jlong address, jint output, jobject target) {
    const lt_stream_frames *frames = lt_stream_result(handle_of(address)->stream, output);
    if (frames->bytes)
        memcpy((*env)->GetDirectBufferAddress(env, target), frames->data, frames->bytes);
}

bool register_stream_methods(JNIEnv *env) {
    const JNINativeMethod methods[] = {
        {"planStream", "(J[I[I[[J)Llowtide/Plan;", plan_stream},
        {"openStream", "(J[I[I[[J)V", open_stream},
        {"closeStream", "(J)V", close_stream},
        {"push", "(J[Ljava/nio/ByteBuffer;[J)V", push},
        {"flush", "(J)Z", flush},
        {"reset", "(J)V", reset},
        {"frames", "(JI)Llowtide/TensorInfo;", describe_frames},
        {"copyFrames", "(JILjava/nio/ByteBuffer;)V", copy_frames},
    };
    return bridge_register(env, methods, sizeof methods / sizeof *methods);
}
