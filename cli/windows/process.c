#include "../process.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <psapi.h>

/* The stack, the heap, and the pages of the system's libraries that a run touches. Wine's come to nearly 8 MiB. */
#define SYSTEM_BYTES (INT64_C(9) << 20)

static atomic_bool interrupted;
static UINT console_code_page; /* to put back, since the console outlives the process */

static void restore_console(void) {
    fflush(NULL);
    if (console_code_page)
        SetConsoleOutputCP(console_code_page);
}

/* The streams carry the same bytes as on other systems. A console needs each character in one write. */
static void prepare_streams(void) {
    static char error_buffer[BUFSIZ], output_buffer[BUFSIZ];
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    setvbuf(stderr, error_buffer, _IOFBF, sizeof error_buffer);
    console_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
}

static char *narrow(const wchar_t *word) {
    int bytes = WideCharToMultiByte(CP_UTF8, 0, word, -1, NULL, 0, NULL, NULL);
    char *text = calloc((size_t)bytes + 1, 1);
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, word, -1, text, bytes, NULL, NULL);
    return text;
}

int wmain(int count, wchar_t **wide_words);

int wmain(int count, wchar_t **wide_words) {
    static char **words; /* for as long as the process lasts, like those of main */
    prepare_streams();
    bool converted = (words = calloc((size_t)count + 1, sizeof *words)) != NULL;
    for (int i = 0; converted && i < count; i++)
        converted = (words[i] = narrow(wide_words[i])) != NULL;
    if (converted)
        return command_main(count, words);
    fputs("lowtide: out of memory\n", stderr);
    return EXIT_FAILURE;
}

int64_t process_reserved_bytes(void) {
    MODULEINFO program = {0};
    GetModuleInformation(GetCurrentProcess(), GetModuleHandleW(NULL), &program, sizeof program);
    return program.SizeOfImage + SYSTEM_BYTES;
}

int64_t process_peak_bytes(void) {
    PROCESS_MEMORY_COUNTERS counters = {0};
    GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return (int64_t)counters.PeakWorkingSetSize;
}

double process_seconds(void) {
    LARGE_INTEGER now, frequency;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&now);
    return (double)now.QuadPart / (double)frequency.QuadPart;
}

bool process_has_terminal(void) {
    return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &(DWORD){0});
}

/* Windows has no small limit on handles. */
void process_allow_many_files(void) {}

/* Runs on a thread of its own. Declining an event lets it end the process. */
static BOOL WINAPI note_event(DWORD event) {
    static _Atomic double first_interrupt;
    interrupted = true;
    /* When the console closes, the process ends as this returns, or else some seconds later. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    double first = 0, now = process_seconds();
    return atomic_compare_exchange_strong(&first_interrupt, &first, now) || now - first < INSISTING_SECONDS;
}

void process_catch_signals(void) {
    static bool catching;
    catching = catching || SetConsoleCtrlHandler(note_event, TRUE);
}

bool process_interrupted(void) {
    return interrupted;
}

void process_obey_signal(void) {
    if (interrupted)
        exit((int)STATUS_CONTROL_C_EXIT);
}
