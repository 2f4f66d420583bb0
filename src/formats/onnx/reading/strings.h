/* Dictionary encoding of the strings that a model computes with, such as the names of its classes. All go into one
 * table, and a tensor or an attribute holds their int64 indices. So the operators that move or compare elements handle
 * strings as they handle integers. */
#ifndef LT_FORMATS_ONNX_READING_STRINGS_H
#define LT_FORMATS_ONNX_READING_STRINGS_H

#include "formats/onnx/reading/reader.h"

/* What a LabelEncoder or a CategoryMapper gives for an unknown key, unless it names a default. */
#define LT_DEFAULT_STRING "_Unused"

/* The form of an output that is declared as a list of maps, until lt_name_classes has found its keys. */
extern const lt_value_form lt_maps_without_keys;

/* The indices of the strings in a repeated field. */
const int64_t *lt_read_strings(lt_reader *reader, lt_span message, int number, int *count);

/* ONNX ends the names of the attributes that hold such strings with "_string" or "_strings". This reads one of those as
 * an integer or as a list of them, and returns false for any other attribute. */
bool lt_read_string_attribute(lt_reader *reader, lt_span message, lt_onnx_attribute *attribute);

/* Adds LT_DEFAULT_STRING to the table if the node may give it. */
void lt_list_default_string(lt_reader *reader, const lt_onnx_node *node);

/* Once the model is linked, sets its table of strings, and the keys of each output that is a list of maps. */
void lt_name_classes(lt_reader *reader);

#endif
