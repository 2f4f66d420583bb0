/* The operators of ai.onnx.ml that prepare features, and that name classes. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/classical.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/reading/strings.h"
#include "formats/onnx/types.h"
#include "ops/compose.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

/* A list with one value, or with one for each feature. */
static lt_node *per_feature(lt_operation *op, const char *name, bool floats) {
    lt_node *values = lt_attr_vector(op, name, floats);
    if (!values)
        return lt_refuse(op, "%s is missing", name);
    return lt_require_broadcast(op, values, name, &op->inputs[0]->shape) ? values : NULL;
}

static void lower_scaler(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_binary(graph, LT_FN_SUB, lt_cast(graph, op->inputs[0], LT_F32), per_feature(op, "offset", true));
    op->outputs[0] = lt_binary(graph, LT_FN_MUL, x, per_feature(op, "scale", true));
}

/* As in ONNX Runtime, MAX divides by the largest value, and not by the largest magnitude. */
static void lower_normalizer(lt_operation *op) {
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    lt_graph *graph = op->graph;
    int p = lt_choice(op, "norm", norms);
    lt_node *x = lt_feature_rows(op);
    lt_node *norm = p ? lt_norm(graph, x, 1U << 1, p) : lt_reduce(graph, LT_REDUCE_MAX, x, 1U << 1);
    x = lt_select(graph, lt_by_number(graph, LT_FN_EQUAL, norm, 0), x, lt_binary(graph, LT_FN_DIV, x, norm));
    op->outputs[0] = lt_reshape(graph, x, &op->inputs[0]->shape);
}

static void lower_binarizer(lt_operation *op) {
    lt_node *x = lt_cast(op->graph, op->inputs[0], LT_F64);
    lt_give(op, lt_number_by(op->graph, LT_FN_LESS, lt_attr_float(op, "threshold", 0), x));
}

/* Equality in which NaN equals itself. */
static lt_node *same(lt_graph *graph, lt_node *a, lt_node *b) {
    lt_node *either_is_number =
        lt_binary(graph, LT_FN_OR, lt_binary(graph, LT_FN_EQUAL, a, a), lt_binary(graph, LT_FN_EQUAL, b, b));
    return lt_binary(graph, LT_FN_OR, lt_binary(graph, LT_FN_EQUAL, a, b),
                     lt_unary(graph, LT_FN_NOT, either_is_number));
}

static void lower_imputer(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    bool floats = lt_dtype_is_float(x->dtype);
    double real = lt_attr_float(op, "replaced_value_float", 0),
           whole = (double)lt_attr_int(op, "replaced_value_int64", 0);
    lt_node *missing = same(graph, x, lt_scalar(graph, x->dtype, floats ? real : whole));
    lt_node *values = per_feature(op, floats ? "imputed_value_floats" : "imputed_value_int64s", floats);
    op->outputs[0] = lt_select(graph, missing, lt_cast_like(graph, values, x), x);
}

static void lower_array_feature_extractor(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_with_rank(graph, op->inputs[0], 2), *indices = lt_cast(graph, op->inputs[1], LT_I64);
    if (!x)
        return;
    int last = x->shape.rank - 1;
    indices = lt_range_check(graph, indices, 0, x->shape.dims[last] - 1, "the index");
    op->outputs[0] = lt_gather(graph, x, lt_laid_along(graph, indices, last, last + 1), last);
}

/* The output's declaration carries the keys. */
static void lower_zip_map(lt_operation *op) {
    lt_node *scores = lt_feature_rows(op), *keys = lt_class_labels(op, "classlabels_int64s");
    if (scores && keys && lt_require_vector(op, keys, "the list of classes", scores->shape.dims[1], "scores"))
        op->outputs[0] = scores;
    op->output_forms[0] = LT_MAPS;
}

/* ---- Looking labels up ---- */

/* A column of a table, or one value. */
typedef struct column {
    lt_node *values;
    lt_form form;
} column;

/* Reads the attribute of whichever type the node has. `names` are those for strings, integers, floats and a tensor. */
static column read_column(lt_operation *op, const char (*names)[15]) {
    column found = {0};
    for (int i = 0; i < 3 && !found.values; i++)
        found = (column){lt_attr_vector(op, names[i], i == 2), i == 0 ? LT_ONNX_STRING : LT_PLAIN};
    if (!found.values)
        found.values = lt_laid_along(op->graph, lt_attr_tensor(op, names[3], &found.form), 0, 1);
    return found;
}

/* The value for a key that is not in the table, as a vector. */
static lt_node *default_value(lt_operation *op, column values) {
    const lt_value_form *table = &lt_as_onnx(op->lowering->model)->strings;
    int64_t unused = 0;
    while (unused < table->count && strcmp(table->strings[unused], LT_DEFAULT_STRING) != 0)
        unused++;
    int64_t string = lt_attr_int(op, "default_string", unused), whole = lt_attr_int(op, "default_int64", -1);
    lt_node *real = lt_scalar(op->graph, LT_F32, lt_attr_float(op, "default_float", -0.0F));
    lt_form form;
    lt_node *value = lt_attr_tensor(op, "default_tensor", &form);
    if (value && (form != values.form || lt_shape_elements(&value->shape) != 1))
        return lt_refuse(op, "default_tensor must be one element of the values' type");
    if (!value && !lt_dtype_is_float(values.values->dtype))
        value = lt_graph_literal(op->graph, LT_I64, &(lt_shape){0}, values.form == LT_ONNX_STRING ? &string : &whole);
    return lt_laid_along(op->graph, lt_cast_like(op->graph, value ? value : real, values.values), 0, 1);
}

/* Of equal keys the last counts. An unknown key gets the position -1, which is that of the default. */
static void give_looked_up(lt_operation *op, column keys, column values) {
    lt_graph *graph = op->graph;
    if (!LT_REQUIRE(op,
                    keys.values && values.values && lt_shape_equal(&keys.values->shape, &values.values->shape) &&
                        keys.values->shape.dims[0] > 0 && keys.form == op->input_forms[0],
                    "it needs as many keys as values, and keys of its input's type"))
        return;
    lt_node *matches = same(graph, lt_laid_along(graph, op->inputs[0], 0, 2), keys.values);
    lt_node *places = lt_masked(graph, matches, lt_iota(graph, keys.values->shape.dims[0]), -1);
    places = lt_laid_along(graph, lt_reduce(graph, LT_REDUCE_MAX, places, 1U << 1), 0, 1);
    lt_node *table = lt_concat(graph, (lt_node *[]){values.values, default_value(op, values)}, 2, 0);
    op->outputs[0] = lt_reshape(graph, lt_gather(graph, table, places, 0), &op->inputs[0]->shape);
    op->output_forms[0] = values.form;
}

/* Maps strings to integers, or the other way round, whichever the input is. */
static void give_mapped(lt_operation *op, lt_node *strings, lt_node *numbers) {
    column sides[] = {{numbers, LT_PLAIN}, {strings, LT_ONNX_STRING}};
    bool from_strings = op->input_forms[0] == LT_ONNX_STRING;
    give_looked_up(op, sides[from_strings], sides[!from_strings]);
}

static void lower_category_mapper(lt_operation *op) {
    lt_node *strings = lt_attr_vector(op, "cats_strings", false);
    give_mapped(op, strings, lt_attr_vector(op, "cats_int64s", false));
}

/* Its first version has only a list of classes, which it numbers. */
static void lower_label_encoder(lt_operation *op) {
    static const char names[][15] = {"keys_strings",   "keys_int64s",   "keys_floats",   "keys_tensor",
                                     "values_strings", "values_int64s", "values_floats", "values_tensor"};
    lt_node *classes = lt_attr_vector(op, "classes_strings", false);
    if (classes) {
        give_mapped(op, classes, lt_iota(op->graph, classes->shape.dims[0]));
        return;
    }
    column keys = read_column(op, names);
    give_looked_up(op, keys, read_column(op, names + 4));
}

static const lt_operator entries[] = {
    LT_CLASSICAL("ArrayFeatureExtractor", 2, lower_array_feature_extractor, 0, NULL),
    LT_CLASSICAL("Binarizer", 1, lower_binarizer, 0, NULL),
    LT_CLASSICAL("CategoryMapper", 1, lower_category_mapper, 0, NULL),
    LT_CLASSICAL("Imputer", 1, lower_imputer, 0, NULL),
    LT_CLASSICAL("LabelEncoder", 1, lower_label_encoder, 0, NULL),
    LT_CLASSICAL("Normalizer", 1, lower_normalizer, 0, NULL),
    LT_CLASSICAL("Scaler", 1, lower_scaler, 0, NULL),
    LT_CLASSICAL("ZipMap", 1, lower_zip_map, 0, NULL),
};

const lt_family lt_family_features = {entries, LT_COUNT(entries)};
