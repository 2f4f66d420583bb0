/* The values of a model while it is lowered. As in an interpreter, each use of a graph has a frame: the main graph, a
 * branch of an If, an iteration of a Loop, or a call of a function. */
#ifndef LT_FORMATS_ONNX_LOWERING_FRAME_H
#define LT_FORMATS_ONNX_LOWERING_FRAME_H

#include "formats/onnx/structure.h"
#include "passes/lowering/lowering.h"

typedef struct lt_frame lt_frame;

/* What a value's tensor stands for. It is one of these, or the ONNX type of elements that have no lt_dtype. */
typedef unsigned char lt_form;
enum {
    LT_PLAIN = 0,
    LT_MAPS = 254,   /* the result of a ZipMap, as a matrix of scores */
    LT_BLOCKED = 255 /* a tensor of ONNX Runtime's NCHWc layout, as NCHW with its channels padded to whole blocks */
};

/* What is kept of a node between the attempts to lower it. */
typedef struct lt_node_progress {
    lt_frame *frames; /* a list: the node's branches, its call or its iterations */
    lt_node *padded;  /* the vector given to lt_ask_unpadded, or NULL */
    lt_node *count;   /* computes how many entries of `padded` are valid */
    bool detached;    /* true if the rest of its lowering reads only the members above, and not the node's inputs */
    bool done;
} lt_node_progress;

struct lt_frame {
    const lt_onnx_graph *graph;
    lt_frame *outer;            /* the frame around a subgraph, whose values it may read */
    const lt_onnx_node *call;   /* the node that called the enclosing function, or NULL */
    const lt_frame *caller;     /* the frame of `call` */
    lt_frame *next;             /* the next frame of the same node */
    lt_value *values;           /* One entry for each value, from the graph's first value on. */
    lt_form *forms;             /* One entry for each value. */
    lt_node_progress *progress; /* for each node, in the graph's order */
    int first_open;             /* all nodes before this one are done */
    int first_awaited;          /* the outputs before this one have been passed on to the next iteration */
};

/* What ONNX keeps in lt_lowering.state. */
typedef struct lt_onnx_state {
    lt_frame *main;
    int operation_count; /* counts towards LT_ONNX_MAX_OPERATIONS */
    bool blamed;         /* true once the lowering's error names the node that failed */
    int *last_read;      /* for each value of the main graph: see layer_sizes.c */

    /* Holds the arrays of lt_operation_array. Those that do not fit go to the lowering's scratch zone. */
    size_t buffer_used;
    _Alignas(16) char buffer[2048];
} lt_onnx_state;

static inline lt_onnx_state *lt_state_of(const lt_lowering *lowering) {
    return lowering->state;
}

/* NULL if lowering has not started, or could not. */
static inline lt_frame *lt_main_frame(const lt_lowering *lowering) {
    return lowering->state ? lt_state_of(lowering)->main : NULL;
}

/* A frame in which only the initializers are known. NULL after a failure. */
lt_frame *lt_frame_start(lt_lowering *lowering, const lt_onnx_graph *graph, lt_frame *outer);

/* A value of the frame or of one around it. An initializer or a parameter gets its tensor when it is first read. */
lt_value lt_frame_value(lt_lowering *lowering, lt_frame *frame, int value);
lt_value lt_frame_output(lt_lowering *lowering, lt_frame *frame, int index);
lt_form lt_frame_form(lt_frame *frame, int value);

bool lt_frame_knows(lt_frame *frame, const int *values, int count);

/* Sets live[id] for the graph's nodes that the frame's remaining ONNX nodes will read. */
void lt_frame_mark_live(lt_lowering *lowering, lt_frame *frame, bool *live);

/* The tensor for an initializer or an attribute, and the form that it has. */
lt_form lt_form_of_type(int64_t onnx_type);
lt_node *lt_lower_tensor(lt_lowering *lowering, const lt_onnx_tensor *tensor);

#endif
