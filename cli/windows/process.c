#include "../process.h"

#include <io.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <psapi.h>

/* The stack, the heap, and the pages of the system's libraries that a run touches. Wine's come to nearly 8 MiB. */
#define SYSTEM_BYTES (INT64_C(9) << 20)

static atomic_bool interrupted;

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

bool process_is_terminal(FILE *stream) {
    DWORD number = stream == stdin ? STD_INPUT_HANDLE : stream == stdout ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE;
    return GetConsoleMode(GetStdHandle(number), &(DWORD){0});
}

int64_t process_read_input(void *data, size_t size) {
    return _read(_fileno(stdin), data, size < INT_MAX ? (unsigned)size : INT_MAX);
}

/* A pipe cannot be waited on. Peeking fails for a file or a closed pipe, from which a read does not wait. */
bool process_input_comes_within(int milliseconds) {
    ULONGLONG deadline = GetTickCount64() + (ULONGLONG)milliseconds;
    DWORD bytes;
    while (PeekNamedPipe(GetStdHandle(STD_INPUT_HANDLE), NULL, 0, NULL, &bytes, NULL) && bytes == 0) {
        if (GetTickCount64() >= deadline)
            return false;
        Sleep(1);
    }
    return true;
}

/* Windows has no small limit on handles. */
void process_allow_many_files(void) {}

/* Windows calls this on a thread of its own. Returning FALSE lets the event end the process. */
static BOOL WINAPI note_event(DWORD event) {
    static _Atomic double first_interrupt;
    interrupted = true;
    /* When the console closes, the process ends as this returns, or else some seconds later. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    double first = 0, now = process_seconds();
    return atomic_compare_exchange_strong(&first_interrupt, &first, now) || now - first < FORCED_EXIT_SECONDS;
}

void process_catch_signals(void) {
    static bool catching;
    catching = catching || SetConsoleCtrlHandler(note_event, TRUE);
}

bool process_interrupted(void) {
    return interrupted;
}

void process_exit_if_interrupted(void) {
    if (interrupted)
        exit((int)STATUS_CONTROL_C_EXIT);
}
