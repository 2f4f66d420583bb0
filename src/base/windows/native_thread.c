#include "base/native_thread.h"

#include <process.h>

#include "base/cpu.h"
#include "base/integers.h"
#include "base/windows/wide.h"

_Static_assert(sizeof(SRWLOCK) == sizeof(lt_mutex) && sizeof(CONDITION_VARIABLE) == sizeof(lt_condition),
               "native_thread.h stands in for these types");

static unsigned __stdcall enter(void *argument) {
    lt_thread *thread = argument;
    (void)fesetenv(&thread->environment);
    thread->run(thread->argument);
    return 0;
}

bool lt_thread_start(lt_thread *thread, size_t stack_bytes) {
    (void)fegetenv(&thread->environment);
    thread->handle =
        (HANDLE)_beginthreadex(NULL, (unsigned)stack_bytes, enter, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}

void lt_thread_join(lt_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

/* Wine gives every stack at least 1 MiB, and nearly all of that is resident as soon as the thread starts. */
int64_t lt_thread_resident_bytes(void) {
    bool under_wine = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version") != NULL;
    return 128 * LT_KIB + (under_wine ? LT_MIB : 0);
}

void lt_sleep(double seconds) {
    Sleep((DWORD)(seconds * 1000) + 1);
}

void lt_mutex_init(lt_mutex *mutex) {
    InitializeSRWLock((SRWLOCK *)mutex);
}

void lt_mutex_destroy(lt_mutex *mutex) {
    (void)mutex;
}

void lt_mutex_acquire(lt_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void lt_mutex_release(lt_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void lt_condition_init(lt_condition *condition) {
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void lt_condition_destroy(lt_condition *condition) {
    (void)condition;
}

void lt_condition_wait(lt_condition *condition, lt_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void lt_condition_wake_all(lt_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

double lt_now(void) {
    LARGE_INTEGER ticks, each_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&each_second);
    return (double)ticks.QuadPart / (double)each_second.QuadPart;
}
