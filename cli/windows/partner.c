#include "../partner.h"

#include <stdlib.h>
#include <wchar.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define PARTNER L"\\lowtide-cuda.exe"
#define LONGEST_PATH 4096

/* The partner shares the console, so it gets each Ctrl-C itself. */
static BOOL WINAPI ignore_event(DWORD event) {
    (void)event;
    return TRUE;
}

/* Whatever ends this process then ends the partner too. */
static void tie_to_this_process(HANDLE partner) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, partner);
}

/* Windows cannot replace a process, so this one waits, and takes its partner's exit status. */
void hand_over_to_partner(char **words) {
    (void)words;
    wchar_t path[LONGEST_PATH + sizeof PARTNER] = L"";
    wchar_t *name = GetModuleFileNameW(NULL, path, LONGEST_PATH) ? wcsrchr(path, L'\\') : NULL;
    if (!name || _wcsicmp(name, PARTNER) == 0)
        return;
    wcscpy(name, PARTNER);
    STARTUPINFOW start;
    PROCESS_INFORMATION partner;
    GetStartupInfoW(&start);
    if (!CreateProcessW(path, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &start, &partner))
        return;
    tie_to_this_process(partner.hProcess);
    SetConsoleCtrlHandler(ignore_event, TRUE);
    DWORD status = EXIT_FAILURE;
    WaitForSingleObject(partner.hProcess, INFINITE);
    GetExitCodeProcess(partner.hProcess, &status);
    exit((int)status);
}
