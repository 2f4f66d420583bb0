/* Finds the tensors of a model that may be parameters, and how its nodes read them. */
#ifndef LT_FORMATS_ONNX_TRAINING_CANDIDATES_H
#define LT_FORMATS_ONNX_TRAINING_CANDIDATES_H

#include "formats/onnx/structure.h"
#include "formats/onnx/symbols.h"

/* How a value is read, directly or through nodes that only rearrange it. */
enum {
    LT_AS_FACTOR = 1,    /* a convolution's filters, or an operand of a matrix product */
    LT_AS_AFFINE = 2,    /* the bias of a convolution or a Gemm, or the scale or bias of a normalisation */
    LT_AS_STATISTIC = 4, /* the mean or variance of a BatchNormalization */
    LT_AS_MOVED = 8,     /* the mean or variance of a BatchNormalization in training mode */
    LT_AS_OPTION = 16,   /* a size or an option */
    LT_AS_ADDEND = 32,   /* added to a product without a bias, which is how ONNX writes most linear layers */
    LT_AS_OPERAND = 64   /* read directly by any node that does not stop its gradient */
};

/* What a tensor was in the module, where the exporter says so. */
typedef enum lt_stated { LT_STATED_NOTHING, LT_STATED_PARAMETER, LT_STATED_BUFFER, LT_STATED_CONSTANT } lt_stated;

typedef struct lt_weight_candidate {
    /* The initializer that the value is, or that it is an Identity of. NULL if the value is no candidate. */
    const lt_onnx_tensor *initializer;
    const char *name;
    const char *placeholder; /* The tensor's name in the exported program, if the file states it. */
    lt_stated stated;
    int reads; /* The number of times that nodes read the value. */
    /* True for the result of a convolution or matrix product that has no bias. Such a value is not a candidate. */
    bool lacks_bias;
} lt_weight_candidate;

typedef struct lt_parameter_search {
    const lt_onnx_model *model;
    lt_zone *work;
    lt_proto proto;             /* The error of this cursor serves the whole search. */
    lt_weight_candidate *items; /* for each value of the main graph */
    unsigned char *uses;        /* for each value of the model, a set of LT_AS_ flags */
    lt_symbols names;           /* Maps each candidate's name to its value. */
    lt_error flaw;              /* the first way in which the file is known to differ from its module */
} lt_parameter_search;

/* NULL unless the value belongs to the main graph and may be a parameter. */
static inline lt_weight_candidate *lt_weight_candidate_at(const lt_parameter_search *search, int value) {
    int index = value - search->model->graph.first_value;
    bool in_main = value != LT_NO_VALUE && index >= 0 && index < search->model->graph.value_count;
    return in_main && search->items[index].initializer ? &search->items[index] : NULL;
}

/* Fills in `uses`, and the `initializer` of each item. */
void lt_find_candidates(lt_parameter_search *search);

#endif
