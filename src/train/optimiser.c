#include "train/optimiser.h"

#include <math.h>

const char *lt_optimiser_text(lt_optimizer optimizer) {
    static const char *const texts[] = {"none", "sgd", "adam", "adamw"};
    return (unsigned)optimizer < LT_COUNT(texts) ? texts[optimizer] : NULL;
}

static double or_default(double given, double usual) {
    return given == 0 ? usual : given == LT_EXACTLY_ZERO ? 0 : given;
}

lt_status lt_settle_optimiser(lt_trainer_options *options, lt_error *error) {
    if (!lt_optimiser_text(options->optimizer))
        return lt_fail(error, LT_ERROR_USAGE, "%d is not an optimiser", (int)options->optimizer);
    options->beta1 = or_default(options->beta1, 0.9);
    options->beta2 = or_default(options->beta2, 0.999);
    options->epsilon = options->epsilon == 0 ? 1e-8 : options->epsilon;
    const struct {
        const char *name;
        double value, limit;
    } settings[] = {
        {"the rate", options->rate, INFINITY},
        {"the momentum", options->momentum, 1},
        {"beta1", options->beta1, 1},
        {"beta2", options->beta2, 1},
        {"epsilon", options->epsilon, INFINITY},
        {"the weight decay", options->weight_decay, INFINITY},
        {"the norm to clip to", options->clip_norm, INFINITY},
    };
    for (int i = 0; i < LT_COUNT(settings); i++)
        if (!(settings[i].value >= 0 && settings[i].value < settings[i].limit))
            return lt_fail(error, LT_ERROR_USAGE, "%s must be at least 0 and %s, not %g", settings[i].name,
                           settings[i].limit == 1 ? "below 1" : "finite", settings[i].value);
    if (options->momentum != 0 && options->optimizer != LT_OPTIMIZER_SGD)
        return lt_fail(error, LT_ERROR_USAGE, "momentum is for SGD; Adam has its betas");
    return LT_OK;
}

int lt_moment_count(const lt_trainer_options *options) {
    return options->optimizer == LT_OPTIMIZER_ADAM || options->optimizer == LT_OPTIMIZER_ADAMW ? 2
                                                                                               : options->momentum != 0;
}

const char *lt_moment_name(const lt_trainer_options *options, int moment) {
    return options->optimizer == LT_OPTIMIZER_SGD ? "momentum_buffer" : moment == 0 ? "exp_avg" : "exp_avg_sq";
}

lt_update_rule lt_rule_for(const lt_trainer_options *options, double rate, int64_t step, double norm) {
    bool decoupled = options->optimizer == LT_OPTIMIZER_ADAMW;
    double scale = options->clip_norm > 0 ? options->clip_norm / (norm + 1e-6) : 1;
    lt_update_rule rule = {.moments = lt_moment_count(options),
                           .scale = scale > 1 ? 1 : (float)scale,
                           .decay = decoupled ? 0 : (float)options->weight_decay,
                           .keep = decoupled ? (float)(1 - rate * options->weight_decay) : 1,
                           .rate = (float)rate,
                           .first_keep = (float)options->momentum};
    if (rule.moments < 2)
        return rule;
    rule.rate = (float)(rate / (1 - pow(options->beta1, (double)step)));
    rule.first_gain = (float)(1 - options->beta1);
    rule.second_keep = (float)options->beta2;
    rule.second_gain = (float)(1 - options->beta2);
    rule.root_scale = (float)(1 / sqrt(1 - pow(options->beta2, (double)step)));
    rule.epsilon = (float)options->epsilon;
    return rule;
}

const lt_update_rule lt_rule_add = {.scale = 1, .keep = 1, .rate = -1};
