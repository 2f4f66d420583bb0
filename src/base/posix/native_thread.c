#define _POSIX_C_SOURCE 200809L
#include "base/native_thread.h"

#include <signal.h>
#include <time.h>

#include "base/cpu.h"
#include "base/integers.h"

static void *enter(void *argument) {
    lt_thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

bool lt_thread_start(lt_thread *thread, size_t stack_bytes) {
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread->handle, &attributes, enter, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void lt_thread_join(lt_thread *thread) {
    pthread_join(thread->handle, NULL);
}

void lt_sleep(double seconds) {
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    nanosleep(&time, NULL);
}

int64_t lt_thread_resident_bytes(void) {
    return 64 * LT_KIB;
}

void lt_mutex_init(lt_mutex *mutex) {
    pthread_mutex_init(mutex, NULL);
}

void lt_mutex_destroy(lt_mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

void lt_mutex_acquire(lt_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void lt_mutex_release(lt_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void lt_condition_init(lt_condition *condition) {
    pthread_cond_init(condition, NULL);
}

void lt_condition_destroy(lt_condition *condition) {
    pthread_cond_destroy(condition);
}

void lt_condition_wait(lt_condition *condition, lt_mutex *mutex) {
    pthread_cond_wait(condition, mutex);
}

void lt_condition_wake_all(lt_condition *condition) {
    pthread_cond_broadcast(condition);
}

double lt_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
