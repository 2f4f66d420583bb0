#define _POSIX_C_SOURCE 200809L
#include "arguments.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "text.h"

#define MAX_REPEAT 10000
#define MAX_THREADS 1024

const char usage_text[] =
    "Runs and trains convolutional networks inside a memory budget.\n"
    "\n"
    "usage: lowtide run  MODEL.onnx --input [NAME=]FILE... --output-dir DIR [OPTION]...\n"
    "       lowtide plan MODEL.onnx [--shape [NAME=]1x3x224x224]... [--input ...] [--train] [OPTION]...\n"
    "       lowtide stream MODEL.onnx --axis N --shape 1x1x1024 [OPTION]... <FRAMES >FRAMES\n"
    "       lowtide train MODEL.onnx --input [NAME=]FILE.npy... --target [NAME=]FILE.npy... --loss LOSS\n"
    "                     --optimizer sgd|adam|adamw --lr X --save FILE [OPTION]...\n"
    "       lowtide info MODEL.onnx [--json]\n"
    "\n"
    "  --input [NAME=]FILE   .npy, .npz, PNG, JPEG, TIFF or WebP; NAME= may be left out where there is one choice\n"
    "  --input [NAME=]DIR    run each picture or array in it, into OUTPUT-DIR/STEM/\n"
    "  --shape [NAME=]SHAPE  the shape of an input that has dynamic axes and no file\n"
    "  --budget SIZE         peak memory of the whole process: 64M, 1.5G, 500MB, or min\n"
    "                        (default: what the system and the cgroup have free)\n"
    "  --spill-dir DIR       let tensors go to an unnamed temporary file there\n"
    "  --device NAME         cpu (the default), or cuda[:N]; --budget is then for the card's memory\n"
    "  --host-budget SIZE    with a GPU, peak memory of the process on the host (default: what is free)\n"
    "  --threads N           (default: the cores that the process may use)\n"
    "  --precision TYPE      keep activations and weights as fp32, bf16 or fp16 (default: as the model says);\n"
    "                        tf32 is fp32 with the faster, rounded products of a GPU\n"
    "  --no-winograd         take direct sums in every convolution\n"
    "  --eval                run layers that were saved in training mode as in evaluation mode\n"
    "  --seed N              for the model's random numbers, and for shuffling (default: 0)\n"
    "  --json                print one JSON object in place of the tables\n"
    "  --help, --version\n"
    "\n"
    "for run, stream and plan; NAME= before a value keeps it to one tensor:\n"
    "  --channel-axis N      the model's axis for channels, where its graph does not show that\n"
    "  --layout LAYOUT       the files are channels-last or channels-first (default: as the model is)\n"
    "  --resize N|HxW        bilinear and antialiased, as in torchvision; N is for the shorter side\n"
    "  --crop N|HxW          then keep the centre, padded with black if it is too small\n"
    "  --scale X, --mean X, --std X\n"
    "                        the model gets (input * scale - mean) / std; X is 0.5, 1/255, or R,G,B\n"
    "  --pad-to N            pad the spatial axes with zeros to a multiple of N, and crop the outputs\n"
    "  --argmax[=NAME]       write each position's best channel, in place of the scores\n"
    "  --window 96x96x96     run the model on sliding windows, and average them with Gaussian weights\n"
    "  --overlap X           the share of a window that the next one covers too (default: 0.5)\n"
    "  --output-format KIND  write png or tiff images in place of .npy files\n"
    "  --output-scale X      multiply floats by this to make bytes (default: 255; tiff keeps floats)\n"
    "\n"
    "for plan:\n"
    "  --gpu-profile NAME    plan for a card that is not here: h100, rtx4060 or a .json file\n"
    "  --full                list every layer, stage and task\n"
    "  --html FILE           also write a page, with memory over time and a sortable table\n"
    "\n"
    "for run:\n"
    "  --output-dir DIR      write each output as DIR/NAME.npy, once all are complete\n"
    "  --random-inputs       make up the inputs that have no file; --output-dir is then optional\n"
    "  --repeat N            run N times, reading the inputs and writing the outputs each time\n"
    "  --profile             time each stage and node, beside the estimate and the processor's limit\n"
    "\n"
    "for stream, and for plan to show a stream; --shape is that of the largest push:\n"
    "  --axis N              the axis of that shape along which the frames come\n"
    "  --dtype TYPE          of the frames on standard input, such as int16 (default: the model's)\n"
    "  --output NAME         the output that goes to standard output, if there are several\n"
    "  --output-scale X      write bytes: multiply floats by this, and round and clip them\n"
    "\n"
    "for train and plan --train:\n"
    "  --target [NAME=]FILE  a .npy file with what an output should be; samples lie along the first axis\n"
    "  --loss [NAME=]LOSS    mse, l1, bce (with logits), cross-entropy, output (the model's own), or none\n"
    "  --optimizer NAME      with --lr X; also --momentum X, --betas X,Y, --eps X, --weight-decay X\n"
    "  --clip NORM           scale the gradients down to this joint norm\n"
    "  --schedule KIND       constant, or linear or cosine down to 0; after --warmup STEPS\n"
    "  --batch N             (default: what the model was exported with, or 32 if that is dynamic)\n"
    "  --steps N, --epochs N (default: one epoch)\n"
    "  --shuffle             an order of its own for each epoch\n"
    "  --drop-last           leave out an epoch's last batch if it is short\n"
    "  --freeze GLOB         leave the weights with these names alone\n"
    "  --unfreeze GLOB       tensors with these names are parameters, where the file leaves that in doubt\n"
    "  --save FILE           the trained weights as .safetensors, or the whole model as .onnx\n"
    "  --checkpoint FILE     resume from it if it exists; write it every minute, on Ctrl-C and at the end\n"
    "  --checkpoint-every N  write it every N steps instead\n"
    "  --profile             as for run, of the fastest step\n"
    "\n"
    "exit status: 1 the system failed, 2 wrong usage, 3 a model or input that cannot be used,\n"
    "             4 the budget is too small\n";

static const char *const precision_names[LT_PRECISION_TF32 + 1] = {[LT_PRECISION_FP32] = "fp32",
                                                                   [LT_PRECISION_BF16] = "bf16",
                                                                   [LT_PRECISION_FP16] = "fp16",
                                                                   [LT_PRECISION_TF32] = "tf32"};

static const struct option known[] = {
    {"input", required_argument, NULL, 'i'},
    {"shape", required_argument, NULL, 's'},
    {"output-dir", required_argument, NULL, 'o'},
    {"budget", required_argument, NULL, 'b'},
    {"spill-dir", required_argument, NULL, 'd'},
    {"device", required_argument, NULL, 'E'},
    {"host-budget", required_argument, NULL, 'B'},
    {"gpu-profile", required_argument, NULL, 'U'},
    {"threads", required_argument, NULL, 't'},
    {"precision", required_argument, NULL, 'P'},
    {"repeat", required_argument, NULL, 'n'},
    {"random-inputs", no_argument, NULL, 'r'},
    {"no-winograd", no_argument, NULL, 'w'},
    {"eval", no_argument, NULL, 'e'},
    {"seed", required_argument, NULL, 'R'},
    {"profile", no_argument, NULL, 'p'},
    {"json", no_argument, NULL, 'j'},
    {"full", no_argument, NULL, 'F'},
    {"html", required_argument, NULL, 'H'},
    {"channel-axis", required_argument, NULL, 'C'},
    {"layout", required_argument, NULL, 'L'},
    {"resize", required_argument, NULL, 'Z'},
    {"crop", required_argument, NULL, 'K'},
    {"scale", required_argument, NULL, 'S'},
    {"mean", required_argument, NULL, 'M'},
    {"std", required_argument, NULL, 'D'},
    {"pad-to", required_argument, NULL, 'G'},
    {"argmax", optional_argument, NULL, 'A'},
    {"output-format", required_argument, NULL, 'f'},
    {"output-scale", required_argument, NULL, 'c'},
    {"window", required_argument, NULL, 'W'},
    {"overlap", required_argument, NULL, 'v'},
    {"axis", required_argument, NULL, 'x'},
    {"dtype", required_argument, NULL, 'y'},
    {"output", required_argument, NULL, 'O'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {"train", no_argument, NULL, 'T'},
    {"target", required_argument, NULL, OPTION_TARGET},
    {"loss", required_argument, NULL, OPTION_LOSS},
    {"freeze", required_argument, NULL, OPTION_FREEZE},
    {"unfreeze", required_argument, NULL, OPTION_UNFREEZE},
    {"optimizer", required_argument, NULL, OPTION_OPTIMIZER},
    {"lr", required_argument, NULL, OPTION_RATE},
    {"momentum", required_argument, NULL, OPTION_MOMENTUM},
    {"betas", required_argument, NULL, OPTION_BETAS},
    {"eps", required_argument, NULL, OPTION_EPSILON},
    {"weight-decay", required_argument, NULL, OPTION_WEIGHT_DECAY},
    {"clip", required_argument, NULL, OPTION_CLIP},
    {"schedule", required_argument, NULL, OPTION_SCHEDULE},
    {"warmup", required_argument, NULL, OPTION_WARMUP},
    {"batch", required_argument, NULL, OPTION_BATCH},
    {"steps", required_argument, NULL, OPTION_STEPS},
    {"epochs", required_argument, NULL, OPTION_EPOCHS},
    {"shuffle", no_argument, NULL, OPTION_SHUFFLE},
    {"drop-last", no_argument, NULL, OPTION_DROP_LAST},
    {"save", required_argument, NULL, OPTION_SAVE},
    {"checkpoint", required_argument, NULL, OPTION_CHECKPOINT},
    {"checkpoint-every", required_argument, NULL, OPTION_CHECKPOINT_EVERY},
    {0},
};

static lt_status parse_precision(const char *text, lt_precision *precision, lt_error *error) {
    for (*precision = LT_PRECISION_FP32; *precision <= LT_PRECISION_TF32; (*precision)++)
        if (strcasecmp(text, precision_names[*precision]) == 0)
            return LT_OK;
    return fail(error, LT_ERROR_USAGE, "--precision takes fp32, tf32, bf16 or fp16, not '%s'", text);
}

static lt_status parse_host_budget(const char *text, int64_t *budget, lt_error *error) {
    if (lt_parse_budget(text, budget, NULL) != LT_OK || *budget == LT_BUDGET_SMALLEST)
        return fail(error, LT_ERROR_USAGE, "--host-budget takes a size such as 8G or 1500MB, not '%s'", text);
    return LT_OK;
}

static lt_status parse_output_format(const char *text, output_format *format, lt_error *error) {
    bool tiff = strcasecmp(text, "tiff") == 0 || strcasecmp(text, "tif") == 0;
    *format = tiff ? OUTPUT_TIFF : strcasecmp(text, "png") == 0 ? OUTPUT_PNG : OUTPUT_NPY;
    if (*format == OUTPUT_NPY && strcasecmp(text, "npy") != 0)
        return fail(error, LT_ERROR_USAGE, "--output-format takes npy, png or tiff, not '%s'", text);
    return LT_OK;
}

static lt_status parse_window(const char *text, lt_shape *window, lt_error *error) {
    if (!parse_shape(text, window) || window->rank == 0)
        return fail(error, LT_ERROR_USAGE, "--window takes sizes such as 96x96x96, or one for all axes; not '%s'",
                    text);
    return LT_OK;
}

static lt_status parse_overlap(const char *text, double *overlap, lt_error *error) {
    TRY(parse_real("--overlap", text, overlap, error));
    *overlap = *overlap == 0 ? LT_EXACTLY_ZERO : *overlap;
    return LT_OK;
}

static lt_status parse_seed(const char *text, uint64_t *seed, lt_error *error) {
    const char *end = text;
    int64_t number;
    if (!read_number(&end, &number) || *end)
        return fail(error, LT_ERROR_USAGE, "--seed takes a whole number from 0 to 2^63 - 1, not '%s'", text);
    *seed = (uint64_t)number;
    return LT_OK;
}

static lt_status take_word(arguments *parsed, const char *word, lt_error *error) {
    if (parsed->model)
        return fail(error, LT_ERROR_USAGE, "unexpected '%s': there is one model, and each input takes its own --input",
                    word);
    parsed->model = word;
    return LT_OK;
}

/* Returns the list that collects an option's values, or NULL if the option cannot be repeated. */
static word_list *list_for(arguments *parsed, int option) {
    processing_arguments *processing = &parsed->processing;
    training_arguments *training = &parsed->training;
    const struct {
        int option;
        word_list *list;
    } lists[] = {{'i', &parsed->inputs},
                 {'s', &parsed->shapes},
                 {'C', &processing->channel_axes},
                 {'L', &processing->layouts},
                 {'Z', &processing->resizes},
                 {'K', &processing->crops},
                 {'S', &processing->scales},
                 {'M', &processing->means},
                 {'D', &processing->deviations},
                 {'G', &processing->paddings},
                 {'A', &processing->labelled},
                 {OPTION_TARGET, &training->targets},
                 {OPTION_LOSS, &training->losses},
                 {OPTION_FREEZE, &training->frozen},
                 {OPTION_UNFREEZE, &training->unfrozen}};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        if (lists[i].option == option)
            return lists[i].list;
    return NULL;
}

static lt_status append_word(word_list *list, const char *word, lt_error *error) {
    const char **words = realloc(list->words, ((size_t)list->count + 1) * sizeof *words);
    if (!words)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    words[list->count++] = word;
    list->words = words;
    return LT_OK;
}

static void take_plain_option(arguments *parsed, int option, const char *value) {
    if (option == 'o')
        parsed->output_directory = value;
    if (option == 'd')
        parsed->spill_directory = value;
    if (option == 'E')
        parsed->device = value;
    if (option == 'U')
        parsed->gpu_profile = value;
    if (option == 'x')
        parsed->stream.axis = value;
    if (option == 'y')
        parsed->stream.dtype = value;
    if (option == 'O')
        parsed->stream.output = value;
    if (option == 'H')
        parsed->html = value;
    if (option == 'h' || option == 'V')
        parsed->command = option == 'h' ? COMMAND_HELP : COMMAND_VERSION;
    parsed->random_inputs |= option == 'r';
    parsed->no_winograd |= option == 'w';
    parsed->eval |= option == 'e';
    parsed->profile |= option == 'p';
    parsed->trains |= option == 'T';
    parsed->json |= option == 'j';
    parsed->full |= option == 'F';
}

static lt_status take_option(arguments *parsed, int option, const char *word, lt_error *error) {
    if (parsed->command == COMMAND_INFO && option != 1 && option != 'j' && option != 'h')
        return fail(error, LT_ERROR_USAGE, "info takes only --json, and not '%s'", word);
    if (option >= OPTION_TARGET && !parsed->training.first_word)
        parsed->training.first_word = word;
    word_list *list = list_for(parsed, option);
    if (list)
        return append_word(list, optarg ? optarg : "", error);
    if (option >= OPTION_TARGET)
        return take_training_option(&parsed->training, option, optarg, error);
    switch (option) {
    case 1:
        return take_word(parsed, optarg, error);
    case 'b':
        return parse_budget(optarg, &parsed->budget, error);
    case 'B':
        return parse_host_budget(optarg, &parsed->host_budget, error);
    case 't':
        return parse_count("--threads", optarg, MAX_THREADS, &parsed->threads, error);
    case 'R':
        return parse_seed(optarg, &parsed->seed, error);
    case 'P':
        return parse_precision(optarg, &parsed->precision, error);
    case 'f':
        return parse_output_format(optarg, &parsed->output_format, error);
    case 'c':
        return parse_positive("--output-scale", optarg, &parsed->output_scale, error);
    case 'W':
        return parse_window(optarg, &parsed->windows.shape, error);
    case 'v':
        return parse_overlap(optarg, &parsed->windows.overlap, error);
    case 'n':
        return parse_count("--repeat", optarg, MAX_REPEAT, &parsed->repeat, error);
    case ':':
        return fail(error, LT_ERROR_USAGE, "%s needs a value", word);
    case '?':
        return fail(error, LT_ERROR_USAGE, "unknown option '%s'", word);
    default:
        take_plain_option(parsed, option, optarg);
        return LT_OK;
    }
}

static lt_status check_training(arguments *parsed, lt_error *error) {
    if (parsed->command == COMMAND_RUN)
        return fail(error, LT_ERROR_USAGE, "--train is for plan");
    if (parsed->output_directory || parsed->random_inputs || parsed->repeat > 1 || parsed->output_format)
        return fail(error, LT_ERROR_USAGE,
                    "--output-format, --output-dir, --random-inputs and --repeat are not for training");
    if (has_processing(&parsed->processing))
        return fail(
            error, LT_ERROR_USAGE,
            "--channel-axis, --layout, --resize, --crop, --scale, --mean, --std, --pad-to and --argmax are not for "
            "training");
    if (parsed->shapes.count && parsed->command == COMMAND_TRAIN)
        return fail(error, LT_ERROR_USAGE, "--shape is for plan");
    parsed->training.options.seed = parsed->seed;
    return complete_training_arguments(&parsed->training, parsed->command == COMMAND_PLAN, error);
}

static lt_status check_streaming(const arguments *parsed, lt_error *error) {
    if (parsed->command == COMMAND_RUN || parsed->trains)
        return fail(error, LT_ERROR_USAGE, "--axis, --dtype and --output are for stream, and for planning one");
    if (!parsed->stream.axis)
        return fail(error, LT_ERROR_USAGE, "a stream needs --axis, the axis along which its frames come");
    if (parsed->output_directory || parsed->random_inputs || parsed->repeat > 1 || parsed->output_format ||
        parsed->profile || (parsed->json && parsed->command == COMMAND_STREAM))
        return fail(
            error, LT_ERROR_USAGE,
            "--output-dir, --output-format, --random-inputs, --repeat, --profile and --json are not for stream");
    return LT_OK;
}

static lt_status check_complete(arguments *parsed, lt_error *error) {
    if (parsed->command == COMMAND_HELP || parsed->command == COMMAND_VERSION)
        return LT_OK;
    if (!parsed->model)
        return fail(error, LT_ERROR_USAGE, "no model is named");
    if (parsed->command == COMMAND_INFO)
        return LT_OK;
    if (parsed->command == COMMAND_PLAN && parsed->profile)
        return fail(error, LT_ERROR_USAGE, "--profile is for run and train");
    if (parsed->command != COMMAND_PLAN && (parsed->html || parsed->full))
        return fail(error, LT_ERROR_USAGE, "--html and --full are for plan");
    if (parsed->command != COMMAND_PLAN && parsed->gpu_profile)
        return fail(error, LT_ERROR_USAGE, "--gpu-profile is for plan");
    parsed->trains |= parsed->command == COMMAND_TRAIN;
    parsed->streams =
        parsed->command == COMMAND_STREAM || parsed->stream.axis || parsed->stream.dtype || parsed->stream.output;
    if (parsed->windows.shape.rank > 0 ? parsed->streams || parsed->trains : parsed->windows.overlap != 0)
        return fail(error, LT_ERROR_USAGE, "--window is for run and its plan, and --overlap needs it");
    if (parsed->windows.shape.rank > 0 && (parsed->processing.resizes.count || parsed->processing.crops.count))
        return fail(error, LT_ERROR_USAGE, "--window cannot be combined with --resize or --crop");
    if (parsed->streams)
        TRY(check_streaming(parsed, error));
    else if (parsed->output_scale != 0 && !parsed->output_format)
        return fail(error, LT_ERROR_USAGE, "--output-scale is for --output-format png or tiff, and for stream");
    if (parsed->trains)
        return check_training(parsed, error);
    if (parsed->training.first_word)
        return fail(error, LT_ERROR_USAGE, "%s is for train, or for plan with --train", parsed->training.first_word);
    if (parsed->command != COMMAND_RUN)
        return LT_OK;
    if (!parsed->output_directory && !parsed->random_inputs)
        return fail(error, LT_ERROR_USAGE, "run needs --output-dir");
    if (parsed->shapes.count && !parsed->random_inputs)
        return fail(error, LT_ERROR_USAGE, "--shape is for plan, or for run with --random-inputs");
    return LT_OK;
}

static lt_status parse_command(const char *word, command *chosen, lt_error *error) {
    if (strcmp(word, "run") == 0 || strcmp(word, "plan") == 0)
        *chosen = *word == 'r' ? COMMAND_RUN : COMMAND_PLAN;
    else if (strcmp(word, "train") == 0)
        *chosen = COMMAND_TRAIN;
    else if (strcmp(word, "stream") == 0)
        *chosen = COMMAND_STREAM;
    else if (strcmp(word, "info") == 0)
        *chosen = COMMAND_INFO;
    else if (strcmp(word, "--version") == 0)
        *chosen = COMMAND_VERSION;
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        *chosen = COMMAND_HELP;
    else
        return fail(error, LT_ERROR_USAGE, "unknown command '%s': the commands are run, plan, stream, train and info",
                    word);
    return LT_OK;
}

lt_status parse_arguments(int count, char **words, arguments *parsed, lt_error *error) {
    *parsed = (arguments){.windows.size = sizeof(lt_windows), .repeat = 1};
    if (count < 2)
        return fail(error, LT_ERROR_USAGE, "no command is given: the commands are run, plan, stream, train and info");
    TRY(parse_command(words[1], &parsed->command, error));
    count--, words++;
    for (int option, at = 1; (option = getopt_long(count, words, "-:h", known, NULL)) != -1; at = optind)
        TRY(take_option(parsed, option, words[at], error));
    for (; optind < count; optind++)
        TRY(take_word(parsed, words[optind], error));
    return check_complete(parsed, error);
}

void free_arguments(arguments *parsed) {
    for (const struct option *option = known; option->name; option++) {
        word_list *list = list_for(parsed, option->val);
        if (!list)
            continue;
        free(list->words);
        *list = (word_list){0};
    }
}
