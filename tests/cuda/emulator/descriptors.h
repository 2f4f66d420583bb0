/* The descriptors of the stand-in for cuDNN. As in the real one, each keeps a copy of those that it is given. */
#ifndef LT_TESTS_EMULATOR_DESCRIPTORS_H
#define LT_TESTS_EMULATOR_DESCRIPTORS_H

#include "engines.h"

#define MAX_ATTRIBUTES 8

/* What a finalised descriptor stands for. Its kind decides which members count. */
typedef struct meaning {
    tensor tensor;
    int64_t axes, window[4][3]; /* The strides, dilations and the two paddings of a convolution's descriptor. */
    graph graph;                /* An addition has the tensors X, FIRST_ADDEND and Y. */
    int mode;
    const engine *engine;
    int64_t ids[MAX_TENSORS];
    void *pointers[MAX_TENSORS], *workspace;
} meaning;

typedef struct attribute {
    int name, type;
    int64_t count;
    void *values; /* For descriptors, these are struct part. */
} attribute;

typedef struct part {
    int kind;
    meaning meaning;
} part;

typedef struct descriptor {
    part self;
    bool is_final;
    int attribute_count;
    attribute attributes[MAX_ATTRIBUTES];
} descriptor;

/* Sets the meaning from the attributes, and checks them. */
cudnnStatus_t finalise(descriptor *d);

#endif
