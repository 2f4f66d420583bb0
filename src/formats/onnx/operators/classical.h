/* What the operators of ai.onnx.ml share. They compute in float32, on a row of features for each sample. The reader has
 * turned their lists of strings into integers. */
#ifndef LT_FORMATS_ONNX_OPERATORS_CLASSICAL_H
#define LT_FORMATS_ONNX_OPERATORS_CLASSICAL_H

#include "formats/onnx/operators/arguments.h"

#define LT_CLASSICAL(name, inputs, lower, variant, note)                                                               \
    LT_OPERATOR("ai.onnx.ml." name, 0, inputs, inputs, lower, variant, note)

/* The first input as a float32 matrix. A vector is one sample. NULL if the node is refused. */
lt_node *lt_feature_rows(lt_operation *op);

/* A list of floats as a matrix with this many columns. `rows` is -1 for any number. Refuses a list that is absent. */
lt_node *lt_attr_matrix(lt_operation *op, const char *name, int64_t rows, int64_t columns);

/* Applies `post_transform` to each row. */
lt_node *lt_post_transformed(lt_operation *op, lt_node *scores);

/* The scores of two classes, from a lone score s for the second. They are 1 - s and s if `complements`, and otherwise
 * -s and s. Of the transforms only the logistic function applies, and makes them those of a margin. */
lt_node *lt_two_scores(lt_operation *op, lt_node *score, bool complements);

/* A classifier's labels, which set the form of its first output. `numbers` names the attribute for integers. */
lt_node *lt_class_labels(lt_operation *op, const char *numbers);

/* Sets a classifier's outputs, from the column of each sample's class, and the scores. */
void lt_give_classes(lt_operation *op, lt_node *labels, lt_node *chosen, lt_node *scores);

#endif
