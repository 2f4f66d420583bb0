#include "training_arguments.h"

#include <string.h>

#include "text.h"

lt_status parse_loss(const char *text, lt_loss *loss, lt_error *error) {
    static const lt_loss losses[] = {LT_LOSS_MSE,           LT_LOSS_L1,     LT_LOSS_BCE,
                                     LT_LOSS_CROSS_ENTROPY, LT_LOSS_OUTPUT, LT_LOSS_NONE};
    int chosen;
    TRY(parse_choice("--loss", "mse|l1|bce|cross-entropy|output|none", text, &chosen, error));
    *loss = losses[chosen];
    return LT_OK;
}

static lt_status parse_betas(const char *text, lt_trainer_options *options, lt_error *error) {
    const char *end = text;
    if (!read_real(&end, &options->beta1) || *end++ != ',' || !read_real(&end, &options->beta2) || *end)
        return fail(error, LT_ERROR_USAGE, "--betas takes two numbers, such as 0.9,0.999; not '%s'", text);
    options->beta1 = options->beta1 == 0 ? LT_EXACTLY_ZERO : options->beta1;
    options->beta2 = options->beta2 == 0 ? LT_EXACTLY_ZERO : options->beta2;
    return LT_OK;
}

static lt_status take_optimiser_option(training_arguments *parsed, int option, const char *value, lt_error *error) {
    lt_trainer_options *options = &parsed->options;
    int chosen;
    switch (option) {
    case OPTION_OPTIMIZER:
        TRY(parse_choice("--optimizer", "sgd|adam|adamw", value, &chosen, error));
        options->optimizer = (lt_optimizer)(LT_OPTIMIZER_SGD + chosen);
        return LT_OK;
    case OPTION_RATE:
        parsed->has_rate = true;
        return parse_real("--lr", value, &options->rate, error);
    case OPTION_MOMENTUM:
        return parse_real("--momentum", value, &options->momentum, error);
    case OPTION_BETAS:
        return parse_betas(value, options, error);
    case OPTION_EPSILON:
        return parse_positive("--eps", value, &options->epsilon, error);
    case OPTION_WEIGHT_DECAY:
        parsed->has_weight_decay = true;
        return parse_real("--weight-decay", value, &options->weight_decay, error);
    case OPTION_CLIP:
        return parse_positive("--clip", value, &options->clip_norm, error);
    case OPTION_SCHEDULE:
        TRY(parse_choice("--schedule", "constant|linear|cosine", value, &chosen, error));
        parsed->schedule = (schedule)chosen;
        return LT_OK;
    default:
        return parse_count("--warmup", value, MAX_STEPS, &parsed->warmup, error);
    }
}

static void take_plain_option(training_arguments *parsed, int option, const char *value) {
    if (option == OPTION_SAVE)
        parsed->save = value;
    if (option == OPTION_CHECKPOINT)
        parsed->checkpoint = value;
    parsed->options.shuffle |= option == OPTION_SHUFFLE;
    parsed->options.drop_last |= option == OPTION_DROP_LAST;
}

lt_status take_training_option(training_arguments *parsed, int option, const char *value, lt_error *error) {
    int batch;
    if (option >= OPTION_OPTIMIZER && option <= OPTION_WARMUP)
        return take_optimiser_option(parsed, option, value, error);
    switch (option) {
    case OPTION_BATCH:
        TRY(parse_count("--batch", value, MAX_STEPS, &batch, error));
        parsed->options.batch = batch;
        return LT_OK;
    case OPTION_STEPS:
        return parse_count("--steps", value, MAX_STEPS, &parsed->steps, error);
    case OPTION_EPOCHS:
        return parse_count("--epochs", value, MAX_STEPS, &parsed->epochs, error);
    case OPTION_CHECKPOINT_EVERY:
        return parse_count("--checkpoint-every", value, MAX_STEPS, &parsed->checkpoint_every, error);
    default:
        take_plain_option(parsed, option, value);
        return LT_OK;
    }
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

lt_status complete_training_arguments(training_arguments *parsed, bool only_plan, lt_error *error) {
    lt_trainer_options *options = &parsed->options;
    const char *missing = !parsed->losses.count                  ? "--loss"
                          : !options->optimizer                  ? "--optimizer"
                          : !parsed->has_rate                    ? "--lr"
                          : !parsed->save && !parsed->checkpoint ? "--save"
                                                                 : NULL;
    if (missing && !only_plan)
        return fail(error, LT_ERROR_USAGE, "train needs %s", missing);
    if (parsed->steps && parsed->epochs)
        return fail(error, LT_ERROR_USAGE, "give --steps or --epochs, not both");
    if (parsed->checkpoint_every && !parsed->checkpoint)
        return fail(error, LT_ERROR_USAGE, "--checkpoint-every needs --checkpoint");
    if (options->optimizer == LT_OPTIMIZER_SGD && (options->beta1 != 0 || options->epsilon != 0))
        return fail(error, LT_ERROR_USAGE, "--betas and --eps are for adam and adamw");
    if (parsed->save && !ends_with(parsed->save, ".safetensors") && !ends_with(parsed->save, ".onnx"))
        return fail(error, LT_ERROR_USAGE, "--save writes a .safetensors or an .onnx file, not '%s'", parsed->save);
    options->size = sizeof *options;
    options->optimizer = options->optimizer ? options->optimizer : LT_OPTIMIZER_ADAM;
    if (options->optimizer == LT_OPTIMIZER_ADAMW && !parsed->has_weight_decay)
        options->weight_decay = 0.01;
    return LT_OK;
}
