/* What the search for a model's parameters knows of the tensors that may be some. */
#ifndef LT_FORMATS_ONNX_CANDIDATES_H
#define LT_FORMATS_ONNX_CANDIDATES_H

#include "formats/onnx/model.h"
#include "formats/onnx/symbols.h"

/* How a value is read, directly or through nodes that only rearrange it. */
enum {
    LT_AS_FACTOR = 1,    /* a convolution's filters, or an operand of a matrix product */
    LT_AS_AFFINE = 2,    /* the bias of one of those, or the scale or bias of a normalisation */
    LT_AS_STATISTIC = 4, /* the mean or variance of a BatchNormalization */
    LT_AS_MOVED = 8,     /* likewise, of one in training mode */
    LT_AS_OPTION = 16,   /* a size or an option */
    LT_AS_ADDEND = 32,   /* added to a product without a bias, which is how ONNX writes most linear layers */
    LT_AS_OPERAND = 64   /* directly, by any node that does not stop its gradient */
};

/* What a tensor was in the module, where the exporter says so. */
typedef enum lt_stated { LT_STATED_NOTHING, LT_STATED_PARAMETER, LT_STATED_BUFFER, LT_STATED_CONSTANT } lt_stated;

typedef struct lt_candidate {
    const lt_onnx_tensor *initializer; /* that the value is, or that an Identity makes it of; NULL for other values */
    const char *name;
    const char *placeholder; /* its name in the exported program, if that is stated */
    lt_stated stated;
    int reads;
    bool lacks_bias; /* the value is no candidate, but the result of a convolution or product without a bias */
} lt_candidate;

typedef struct lt_candidates {
    const lt_model *model;
    lt_zone *work;
    lt_proto proto;      /* its error is that of the whole search */
    lt_candidate *items; /* for each value of the main graph */
    unsigned char *uses; /* for each value of the model */
    lt_symbols names;    /* each means its value */
    lt_error flaw;       /* the first way in which the file is known to differ from its module */
} lt_candidates;

/* NULL unless the value belongs to the main graph and may be a parameter. */
static inline lt_candidate *lt_candidate_at(const lt_candidates *found, int value) {
    int index = value - found->model->graph.first_value;
    bool in_main = value != LT_NO_VALUE && index >= 0 && index < found->model->graph.value_count;
    return in_main && found->items[index].initializer ? &found->items[index] : NULL;
}

/* ---- candidates.c ---- */

/* Fills in each `initializer`, and `uses`. */
void lt_find_candidates(lt_candidates *found);

/* ---- provenance.c ---- */

/* A string of the file, copied to `zone`. It is empty after a failure. */
char *lt_read_string(lt_candidates *found, lt_zone *zone, lt_span span);

/* The value for `key` among the metadata in the fields `number` of a message. It is empty if there is none. */
char *lt_read_metadatum(lt_candidates *found, lt_span message, int number, const char *key);

/* Fills in each `name`, which lies in `zone`, and `names`. */
void lt_name_candidates(lt_candidates *found, lt_zone *zone);

/* The value that has this name, or LT_NO_VALUE. */
int lt_value_named(lt_candidates *found, const char *name);

/* ---- dynamo.c ---- */

/* PyTorch's dynamo exporter lists the module's tensors in the graph's metadata. This fills in `stated` from that list,
 * and notes a `flaw` where the file does not train as the module would. It returns false if there is no list. */
bool lt_read_signature(lt_candidates *found);

/* For a file of that exporter whose metadata has been stripped: notes a `flaw` where weights may have been merged, or
 * have taken in a BatchNorm. */
void lt_suspect_flaws(lt_candidates *found);

#endif
