/* The system's threads, mutexes and condition variables, beneath the pool. */
#ifndef LT_BASE_NATIVE_THREAD_H
#define LT_BASE_NATIVE_THREAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32)
#include <fenv.h>
typedef void *lt_thread_handle, *lt_mutex, *lt_condition; /* on Windows each is one pointer */
#else
#include <pthread.h>
typedef pthread_t lt_thread_handle;
typedef pthread_mutex_t lt_mutex;
typedef pthread_cond_t lt_condition;
#endif

/* A thread must stay at one address until it is joined. */
typedef struct lt_thread {
    void (*run)(void *argument);
    void *argument;
    lt_thread_handle handle;
#if defined(_WIN32)
    /* A POSIX thread inherits this. Without it, MinGW's sine of a huge angle depends on the thread that computes it. */
    fenv_t environment;
#endif
} lt_thread;

/* The thread receives no signals, so that the program's handlers run on its own threads. */
bool lt_thread_start(lt_thread *thread, size_t stack_bytes);
void lt_thread_join(lt_thread *thread);

void lt_sleep(double seconds);

/* Returns what a worker adds to the process: the touched part of its stack, and what the system keeps for it. */
int64_t lt_thread_resident_bytes(void);

void lt_mutex_init(lt_mutex *mutex);
void lt_mutex_destroy(lt_mutex *mutex);
void lt_mutex_acquire(lt_mutex *mutex);
void lt_mutex_release(lt_mutex *mutex);

void lt_condition_init(lt_condition *condition);
void lt_condition_destroy(lt_condition *condition);
void lt_condition_wait(lt_condition *condition, lt_mutex *mutex);
void lt_condition_wake_all(lt_condition *condition);

#endif
