#include "formats/onnx/lowering/forms.h"

#include "formats/onnx/lowering/sequence.h"
#include "formats/onnx/types.h"

/* Lists of operators. Each name is followed by a space, and a name that ends in '*' stands for all that begin so. */
#define MOVE_ELEMENTS                                                                                                  \
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose Gather* Concat Slice Split Expand Tile Where "               \
    "ai.onnx.ml.ArrayFeatureExtractor "
#define READ_STRINGS "Shape Size Equal ai.onnx.ml.LabelEncoder ai.onnx.ml.CategoryMapper "
#define READ_SEQUENCES "Identity Loop Sequence* Optional* ConcatFromSequence "
#define KEEP_BLOCKS                                                                                                    \
    "Identity Add Sum Mul Concat Reshape Relu LeakyRelu Clip Sigmoid Tanh HardSigmoid HardSwish Gelu "                 \
    "com.microsoft.Gelu com.microsoft.QuickGelu com.microsoft.nchwc.* "

static bool is_listed(const lt_operation *op, const char *list) {
    for (size_t length; (length = strcspn(list, " ")) > 0; list += length + 1) {
        bool prefix = list[length - 1] == '*';
        if (strncmp(op->entry->name, list, length - prefix) == 0 && (prefix || !op->entry->name[length]))
            return true;
    }
    return false;
}

/* Narrow integers have their true values, so any operator may read them. */
static void pass_form(lt_operation *op, int input, lt_form form) {
    if (is_listed(op, form == LT_BLOCKED ? KEEP_BLOCKS : form == LT_MAPS ? "" : MOVE_ELEMENTS))
        memset(op->output_forms, form, (size_t)op->output_count);
    else if (!lt_onnx_narrow_bits(form) && !(form == LT_ONNX_STRING && is_listed(op, READ_STRINGS)))
        lt_refuse(op, "input %d is %s, which lowtide does not support for this operator", input,
                  form == LT_BLOCKED ? "in the NCHWc layout"
                  : form == LT_MAPS  ? "a list of maps"
                                     : "a tensor of strings");
}

/* A plain tensor that ONNX Runtime combined with a blocked one would have to be in the blocked order. */
static void refuse_mixed_layouts(lt_operation *op) {
    for (int i = 0; i < op->input_count && !is_listed(op, "Reshape com.microsoft.nchwc.* "); i++)
        if (op->input_forms[i] != LT_BLOCKED && op->inputs[i] && lt_shape_elements(&op->inputs[i]->shape) > 1)
            lt_refuse(op, "only some of its inputs are in the NCHWc layout");
}

void lt_pass_forms(lt_operation *op) {
    lt_form *forms = lt_operation_array(op, op->input_count, sizeof *forms);
    op->input_forms = forms;
    for (int i = 0; forms && i < op->input_count; i++) {
        forms[i] = lt_frame_form(op->frame, op->node->reads[i]);
        if (op->entry && forms[i] != LT_PLAIN)
            pass_form(op, i, forms[i]);
        if (op->entry && lt_sequence_of(op->lowering, op->inputs[i]) && !is_listed(op, READ_SEQUENCES))
            lt_refuse(op, "input %d is a sequence or an absent value, and must be a tensor", i);
    }
    if (forms && op->entry && op->output_forms[0] == LT_BLOCKED)
        refuse_mixed_layouts(op);
}
