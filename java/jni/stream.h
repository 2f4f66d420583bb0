#ifndef LOWTIDE_JNI_STREAM_H
#define LOWTIDE_JNI_STREAM_H

#include "bridge.h"

/* Registers the native methods for live streams. */
bool register_stream_methods(JNIEnv *env);

#endif
