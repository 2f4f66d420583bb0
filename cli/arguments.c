#define _POSIX_C_SOURCE 200809L
#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "text.h"

#define MAX_REPEAT 10000
#define MAX_THREADS 1024

const char usage_text[] =
    "Runs convolutional networks inside a memory budget.\n"
    "\n"
    "usage: lowtide run  MODEL.onnx --input [NAME=]FILE.npy... --output-dir DIR [OPTION]...\n"
    "       lowtide plan MODEL.onnx [--shape [NAME=]1x3x224x224]... [--input ...] [OPTION]...\n"
    "\n"
    "  --input [NAME=]FILE   a .npy file for an input; NAME= may be left out where there is one choice\n"
    "  --shape [NAME=]SHAPE  the shape of an input that has dynamic axes and no file\n"
    "  --budget SIZE         peak memory of the whole process: 64M, 1.5G, 500MB, or min\n"
    "                        (default: what the system and the cgroup have free)\n"
    "  --spill-dir DIR       let tensors go to an unnamed temporary file there\n"
    "  --threads N           (default: the cores that the process may use)\n"
    "  --no-winograd         take direct sums in every convolution\n"
    "  --json                print one JSON object in place of the tables\n"
    "  --help, --version\n"
    "\n"
    "for run:\n"
    "  --output-dir DIR      write each output as DIR/NAME.npy, once all are complete\n"
    "  --random-inputs       make up the inputs that have no file; --output-dir is then optional\n"
    "  --repeat N            run N times, reading the inputs and writing the outputs each time\n"
    "  --profile             time each stage and node, beside the estimate and the processor's limit\n"
    "\n"
    "exit status: 1 the system failed, 2 wrong usage, 3 a model or input that cannot be used,\n"
    "             4 the budget is too small\n";

static const struct option known[] = {
    {"input", required_argument, NULL, 'i'},
    {"shape", required_argument, NULL, 's'},
    {"output-dir", required_argument, NULL, 'o'},
    {"budget", required_argument, NULL, 'b'},
    {"spill-dir", required_argument, NULL, 'd'},
    {"threads", required_argument, NULL, 't'},
    {"repeat", required_argument, NULL, 'n'},
    {"random-inputs", no_argument, NULL, 'r'},
    {"no-winograd", no_argument, NULL, 'w'},
    {"profile", no_argument, NULL, 'p'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

/* K, KiB, M, MiB and so on are powers of two, and KB, MB and so on of ten. Returns 0 for anything else. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    double base = strcasecmp(unit + 1, "b") == 0 ? 1000 : !unit[1] || strcasecmp(unit + 1, "ib") == 0 ? 1024 : 0;
    double bytes = prefix ? base : 0;
    for (const char *smaller = prefixes; prefix && smaller < prefix; smaller++)
        bytes *= base;
    return bytes;
}

static lt_status parse_budget(const char *text, int64_t *budget, lt_error *error) {
    if (strcasecmp(text, "min") == 0) {
        *budget = LT_BUDGET_SMALLEST;
        return LT_OK;
    }
    char *end;
    double number = strtod(text, &end);
    bool plain = end > text && end == text + strspn(text, "0123456789.");
    double unit = plain ? unit_bytes(end + (*end == ' ')) : 0;
    if (unit == 0 || number * unit > 0x1p62)
        return fail(error, LT_ERROR_USAGE, "--budget takes a size such as 64M, 1.5G or 500MB, or min; not '%s'", text);
    /* To the library 0 means the default, but a budget of nothing is to be refused. */
    *budget = number * unit < 1 ? 1 : (int64_t)(number * unit);
    return LT_OK;
}

/* Reads digits alone, and moves `text` past them. */
static bool read_number(const char **text, int64_t *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0;
}

static lt_status parse_count(const char *option, const char *text, int most, int *count, lt_error *error) {
    const char *end = text;
    int64_t number;
    if (!read_number(&end, &number) || *end || number < 1 || number > most)
        return fail(error, LT_ERROR_USAGE, "%s takes a number from 1 to %d, not '%s'", option, most, text);
    *count = (int)number;
    return LT_OK;
}

bool parse_shape(const char *text, lt_shape *shape) {
    *shape = (lt_shape){0};
    if (strcmp(text, "scalar") == 0)
        return true;
    while (shape->rank < LT_MAX_RANK && read_number(&text, &shape->dims[shape->rank++])) {
        if (!*text)
            return true;
        if (!strchr("xX,", *text++))
            break;
    }
    return false;
}

static lt_status take_word(arguments *parsed, const char *word, lt_error *error) {
    if (parsed->model)
        return fail(error, LT_ERROR_USAGE, "unexpected '%s': there is one model, and each input takes its own --input",
                    word);
    parsed->model = word;
    return LT_OK;
}

static void take_plain_option(arguments *parsed, int option, const char *value) {
    if (option == 'i')
        parsed->inputs.words[parsed->inputs.count++] = value;
    if (option == 's')
        parsed->shapes.words[parsed->shapes.count++] = value;
    if (option == 'o')
        parsed->output_directory = value;
    if (option == 'd')
        parsed->spill_directory = value;
    if (option == 'h' || option == 'V')
        parsed->command = option == 'h' ? COMMAND_HELP : COMMAND_VERSION;
    parsed->random_inputs |= option == 'r';
    parsed->no_winograd |= option == 'w';
    parsed->profile |= option == 'p';
    parsed->json |= option == 'j';
}

static lt_status take_option(arguments *parsed, int option, const char *word, lt_error *error) {
    switch (option) {
    case 1:
        return take_word(parsed, optarg, error);
    case 'b':
        return parse_budget(optarg, &parsed->budget, error);
    case 't':
        return parse_count("--threads", optarg, MAX_THREADS, &parsed->threads, error);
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

static lt_status check_complete(const arguments *parsed, lt_error *error) {
    if (parsed->command != COMMAND_RUN && parsed->command != COMMAND_PLAN)
        return LT_OK;
    if (!parsed->model)
        return fail(error, LT_ERROR_USAGE, "no model is named");
    if (parsed->command == COMMAND_PLAN)
        return parsed->profile ? fail(error, LT_ERROR_USAGE, "--profile is for run") : LT_OK;
    if (!parsed->output_directory && !parsed->random_inputs)
        return fail(error, LT_ERROR_USAGE, "run needs --output-dir");
    if (parsed->shapes.count && !parsed->random_inputs)
        return fail(error, LT_ERROR_USAGE, "--shape is for plan, or for run with --random-inputs");
    return LT_OK;
}

static lt_status parse_command(const char *word, command *chosen, lt_error *error) {
    if (strcmp(word, "run") == 0 || strcmp(word, "plan") == 0)
        *chosen = *word == 'r' ? COMMAND_RUN : COMMAND_PLAN;
    else if (strcmp(word, "--version") == 0)
        *chosen = COMMAND_VERSION;
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        *chosen = COMMAND_HELP;
    else
        return fail(error, LT_ERROR_USAGE, "unknown command '%s': the commands are run and plan", word);
    return LT_OK;
}

lt_status parse_arguments(int count, char **words, arguments *parsed, lt_error *error) {
    *parsed = (arguments){.repeat = 1};
    if (count < 2)
        return fail(error, LT_ERROR_USAGE, "no command is given: the commands are run and plan");
    TRY(parse_command(words[1], &parsed->command, error));
    parsed->inputs.words = calloc((size_t)count, sizeof(char *));
    parsed->shapes.words = calloc((size_t)count, sizeof(char *));
    if (!parsed->inputs.words || !parsed->shapes.words)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    count--, words++;
    for (int option, at = 1; (option = getopt_long(count, words, "-:h", known, NULL)) != -1; at = optind)
        TRY(take_option(parsed, option, words[at], error));
    for (; optind < count; optind++)
        TRY(take_word(parsed, words[optind], error));
    return check_complete(parsed, error);
}

void free_arguments(arguments *parsed) {
    free(parsed->inputs.words);
    free(parsed->shapes.words);
}
