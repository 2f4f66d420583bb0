#include "formats/onnx/lowering/axis_evidence.h"

#include <string.h>

typedef enum evidence { CHANNELS_FIRST, HINT_FIRST, HINT_LAST, HINT_AXIS, HINT_CLASSES } evidence;

/* Exporters write a group norm as an instance norm over groups, so that is only a hint. */
static const struct {
    const char *type;
    evidence shows;
} layers[] = {
    {"Conv", CHANNELS_FIRST},
    {"ConvInteger", CHANNELS_FIRST},
    {"ConvTranspose", CHANNELS_FIRST},
    {"QLinearConv", CHANNELS_FIRST},
    {"DeformConv", CHANNELS_FIRST},
    {"com.microsoft.FusedConv", CHANNELS_FIRST},
    {"com.microsoft.nchwc.Conv", CHANNELS_FIRST},
    {"AveragePool", CHANNELS_FIRST},
    {"LpPool", CHANNELS_FIRST},
    {"MaxPool", CHANNELS_FIRST},
    {"MaxUnpool", CHANNELS_FIRST},
    {"GlobalAveragePool", CHANNELS_FIRST},
    {"GlobalLpPool", CHANNELS_FIRST},
    {"GlobalMaxPool", CHANNELS_FIRST},
    {"BatchNormalization", CHANNELS_FIRST},
    {"GroupNormalization", CHANNELS_FIRST},
    {"LRN", CHANNELS_FIRST},
    {"DepthToSpace", CHANNELS_FIRST},
    {"SpaceToDepth", CHANNELS_FIRST},
    {"GridSample", CHANNELS_FIRST},
    {"RoiAlign", CHANNELS_FIRST},
    {"InstanceNormalization", HINT_FIRST},
    {"LayerNormalization", HINT_LAST},
    {"RMSNormalization", HINT_LAST},
    {"Softmax", HINT_AXIS},
    {"LogSoftmax", HINT_AXIS},
    {"Hardmax", HINT_AXIS},
    {"ArgMax", HINT_CLASSES},
};

typedef struct reporter {
    lt_lowering *lowering;
    lt_evidence_callback report;
    void *user;
} reporter;

static int64_t axis_attribute(const lt_onnx_node *node, int64_t fallback, int rank) {
    const lt_onnx_attribute *attribute = lt_onnx_attribute_named(&node->attributes, "axis");
    int64_t axis = !attribute                            ? fallback
                   : attribute->type == LT_ATTRIBUTE_INT ? *(const int64_t *)attribute->data
                                                         : LT_MAX_RANK;
    return axis < 0 ? axis + rank : axis;
}

/* An axis that holds the channels in neither layout is no hint. */
static int channel_axis(evidence shows, const lt_onnx_node *node, int opset, int rank) {
    if (shows == CHANNELS_FIRST || shows == HINT_FIRST)
        return 1;
    int64_t axis = axis_attribute(node, shows == HINT_CLASSES ? 0 : shows == HINT_AXIS && opset < 13 ? 1 : -1, rank);
    bool plausible = axis == rank - 1 || (axis == 1 && shows != HINT_LAST);
    return plausible ? (int)axis : LT_NO_CHANNELS;
}

static void show_value(const reporter *to, lt_frame *frame, const lt_onnx_node *node, int value, evidence shows) {
    const lt_node *tensor = lt_frame_value(to->lowering, frame, value).tensor;
    if (!tensor || tensor->shape.rank < 2)
        return;
    int channels = channel_axis(shows, node, frame->graph->opset, tensor->shape.rank);
    to->report(to->user, &(lt_axis_evidence){tensor, channels, shows == CHANNELS_FIRST});
}

static void show_frame(const reporter *to, lt_frame *frame) {
    for (int n = 0; n < frame->graph->order_count; n++) {
        const lt_onnx_node *node = &frame->graph->nodes[frame->graph->order[n]];
        for (lt_frame *inner = frame->progress[n].frames; inner; inner = inner->next)
            show_frame(to, inner);
        for (int i = 0; i < LT_COUNT(layers) && node->entry && node->input_count && node->output_count; i++) {
            if (strcmp(node->type, layers[i].type) != 0)
                continue;
            show_value(to, frame, node, node->reads[0], layers[i].shows);
            if (layers[i].shows != HINT_CLASSES)
                show_value(to, frame, node, node->first_output, layers[i].shows);
        }
    }
}

void lt_onnx_show_axes(lt_lowering *lowering, lt_evidence_callback report, void *user) {
    if (lt_main_frame(lowering))
        show_frame(&(reporter){lowering, report, user}, lt_main_frame(lowering));
}
