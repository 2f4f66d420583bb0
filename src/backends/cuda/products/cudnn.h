/* The part of cuDNN's graph API that lowtide uses, with the numbers of cudnn_graph.h. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_CUDNN_H
#define LT_BACKENDS_CUDA_PRODUCTS_CUDNN_H

#include "backends/cuda/device/driver.h"

typedef int lt_cudnn_status;
typedef struct cudnnContext *lt_cudnn_handle;
typedef void *lt_cudnn_descriptor;

enum {
    LT_CUDNN_STATUS_SUCCESS = 0,
    LT_CUDNN_STATUS_NOT_INITIALIZED = 1001,
    LT_CUDNN_STATUS_NOT_SUPPORTED = 3000,

    LT_CUDNN_DATA_FLOAT = 0,
    LT_CUDNN_DATA_HALF = 2,
    LT_CUDNN_DATA_BFLOAT16 = 9,

    LT_CUDNN_CROSS_CORRELATION = 1,
    LT_CUDNN_POINTWISE_ADD = 0,
    LT_CUDNN_HEUR_MODE_A = 3,
    LT_CUDNN_HEUR_MODE_FALLBACK = 2,

    LT_CUDNN_TYPE_HANDLE = 0,
    LT_CUDNN_TYPE_DATA_TYPE = 1,
    LT_CUDNN_TYPE_BOOLEAN = 2,
    LT_CUDNN_TYPE_INT64 = 3,
    LT_CUDNN_TYPE_FLOAT = 4,
    LT_CUDNN_TYPE_VOID_PTR = 6,
    LT_CUDNN_TYPE_CONVOLUTION_MODE = 7,
    LT_CUDNN_TYPE_HEUR_MODE = 8,
    LT_CUDNN_TYPE_NUMERICAL_NOTE = 11,
    LT_CUDNN_TYPE_POINTWISE_MODE = 14,
    LT_CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
    LT_CUDNN_TYPE_BEHAVIOR_NOTE = 19,

    LT_CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0,
    LT_CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1,
    LT_CUDNN_BACKEND_ENGINE_DESCRIPTOR = 2,
    LT_CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
    LT_CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
    LT_CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
    LT_CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
    LT_CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR = 11,
    LT_CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 13,
    LT_CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
    LT_CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
    LT_CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,

    LT_CUDNN_ATTR_POINTWISE_MODE = 0,
    LT_CUDNN_ATTR_POINTWISE_MATH_PREC = 1,
    LT_CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100,
    LT_CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101,
    LT_CUDNN_ATTR_CONVOLUTION_DILATIONS = 102,
    LT_CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103,
    LT_CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104,
    LT_CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105,
    LT_CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106,
    LT_CUDNN_ATTR_ENGINEHEUR_MODE = 200,
    LT_CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
    LT_CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
    LT_CUDNN_ATTR_ENGINEHEUR_DEVICEPROP = 204,
    LT_CUDNN_ATTR_ENGINECFG_ENGINE = 300,
    LT_CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
    LT_CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
    LT_CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    LT_CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP = 407,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA = 701,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W = 703,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X = 704,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y = 705,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA = 712,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA = 713,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC = 714,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW = 715,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X = 716,
    LT_CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY = 717,
    LT_CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750,
    LT_CUDNN_ATTR_OPERATION_POINTWISE_XDESC = 751,
    LT_CUDNN_ATTR_OPERATION_POINTWISE_BDESC = 752,
    LT_CUDNN_ATTR_OPERATION_POINTWISE_YDESC = 753,
    LT_CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
    LT_CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
    LT_CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
    LT_CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
    LT_CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
    LT_CUDNN_ATTR_TENSOR_STRIDES = 903,
    LT_CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
    LT_CUDNN_ATTR_TENSOR_IS_VIRTUAL = 907,
    LT_CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
    LT_CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
    LT_CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
    LT_CUDNN_ATTR_ENGINE_NUMERICAL_NOTE = 1303,
    LT_CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE = 1305,

    LT_CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0,
    LT_CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1,
    LT_CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2,
    LT_CUDNN_NUMERICAL_NOTE_FFT = 3,
    LT_CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC = 4,
    LT_CUDNN_NUMERICAL_NOTE_WINOGRAD = 5,

    LT_CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0
};

/* clang-format off */
#define LT_CUDNN_CALLS(X)                                                                                              \
    X(const char *, cudnnGetErrorString, (lt_cudnn_status status))                                                     \
    X(lt_cudnn_status, cudnnCreate, (lt_cudnn_handle *handle))                                                         \
    X(lt_cudnn_status, cudnnDestroy, (lt_cudnn_handle handle))                                                         \
    X(lt_cudnn_status, cudnnSetStream, (lt_cudnn_handle handle, lt_cu_stream stream))                                  \
    X(lt_cudnn_status, cudnnBackendCreateDescriptor, (int kind, lt_cudnn_descriptor *descriptor))                      \
    X(lt_cudnn_status, cudnnBackendDestroyDescriptor, (lt_cudnn_descriptor descriptor))                                \
    X(lt_cudnn_status, cudnnBackendFinalize, (lt_cudnn_descriptor descriptor))                                         \
    X(lt_cudnn_status, cudnnBackendSetAttribute, (lt_cudnn_descriptor descriptor, int name, int type, int64_t count,   \
                                                  const void *values))                                                 \
    X(lt_cudnn_status, cudnnBackendGetAttribute, (lt_cudnn_descriptor descriptor, int name, int type, int64_t room,    \
                                                  int64_t *count, void *values))                                       \
    X(lt_cudnn_status, cudnnBackendExecute, (lt_cudnn_handle handle, lt_cudnn_descriptor plan, lt_cudnn_descriptor on))
/* clang-format on */

typedef struct lt_cudnn_calls {
    LT_CUDNN_CALLS(LT_CUDA_MEMBER)
} lt_cudnn_calls;

typedef struct lt_cudnn {
    lt_cudnn_calls calls;
    lt_cudnn_handle handle;

    /* NULL, or a descriptor of a card's properties. With that, cuDNN makes plans without a card or a handle. */
    lt_cudnn_descriptor card;
} lt_cudnn;

lt_status lt_cudnn_load(lt_cudnn *cudnn, lt_error *error);

/* Returns LT_OK for success. Any other status is recorded as LT_ERROR_SYSTEM. */
lt_status lt_cudnn_check(const lt_cudnn *cudnn, lt_cudnn_status status, const char *doing, lt_error *error);

/* Makes the handle if there is none yet, and has it work in this stream. */
lt_status lt_cudnn_begin(lt_cudnn *cudnn, lt_cu_stream stream, lt_error *error);

#endif
