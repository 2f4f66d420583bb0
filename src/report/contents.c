#include "report/contents.h"

int64_t lt_stage_total(const lt_stage_row *stage) {
    int64_t total = 0;
    for (int kind = 0; kind < LT_KIND_COUNT; kind++)
        total += stage->memory[kind];
    return total;
}

const char *lt_keeping_name(lt_keeping keeping) {
    static const char *const names[] = {"nothing", "in place", "part", "whole", "spilled"};
    return names[keeping];
}

const char *lt_precision_name(lt_precision precision) {
    return precision == LT_PRECISION_FP32 ? "fp32" : precision == LT_PRECISION_BF16 ? "bf16" : "fp16";
}
