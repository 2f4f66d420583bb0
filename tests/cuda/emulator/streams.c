#include "streams.h"

#include <stdlib.h>
#include <time.h>

#include "ordering.h"

/* A real stream makes the host wait at about this depth. */
#define QUEUE_DEPTH 1024

typedef struct CUstream_st stream;

/* A place in a stream. An event points to the latest that it has recorded, and a wait keeps the one that it saw. */
typedef struct marker {
    int holders;
    stream *stream; /* NULL once the stream has got here. */
    vector_clock clock;
    double seconds;
} marker;

typedef struct operation {
    struct operation *next;
    vector_clock host_clock;
    marker *awaited, *reached;
    const char *name;
    void (*run)(void *work);
    void *work;
} operation;

struct CUstream_st {
    bool exists, blocks, polled;
    operation *first, *last;
    int depth;
    vector_clock clock;
};

struct CUevent_st {
    marker *marker;
    bool times, polled;
};

static stream streams[MAX_STREAMS] = {{.exists = true, .blocks = true}};
static stream *const legacy = &streams[0];
static vector_clock host_clock;

static stream *stream_of(CUstream handle) {
    if ((uintptr_t)handle <= 1)
        return legacy;
    for (stream *s = streams; s < streams + MAX_STREAMS; s++)
        if (s == handle && s->exists)
            return s;
    return NULL;
}

static marker *hold(marker *m) {
    if (m)
        m->holders++;
    return m;
}

static void release(marker *m) {
    if (m && --m->holders == 0)
        free(m);
}

/* ---- Carrying work out ---- */

static void step(stream *s);

static void reach(const marker *m) {
    while (m->stream)
        step(m->stream);
}

static void step(stream *s) {
    operation *op = s->first;
    if (op->awaited) {
        reach(op->awaited);
        merge_clock(&s->clock, &op->awaited->clock);
    }
    merge_clock(&s->clock, &op->host_clock);
    if (op->run && fault_status() == CUDA_SUCCESS) {
        begin_operation((int)(s - streams), &s->clock, op->name);
        op->run(op->work);
        end_operation(&s->clock);
    }
    if (op->reached) {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        *op->reached = (marker){op->reached->holders, NULL, s->clock, (double)time.tv_sec + 1e-9 * time.tv_nsec};
    }
    s->first = op->next;
    s->depth--;
    release(op->awaited);
    release(op->reached);
    free(op->work);
    free(op);
}

static void drain(stream *s, int depth) {
    if (s->depth <= depth)
        return;
    while (s->depth > depth)
        step(s);
    hide_card_memory();
}

static CUresult finish_marker(const marker *m) {
    if (m && m->stream) {
        reach(m);
        hide_card_memory();
    }
    if (m)
        merge_clock(&host_clock, &m->clock);
    return fault_status();
}

/* ---- Adding work ---- */

static void append(stream *s, operation contents) {
    operation *op = allocate(sizeof *op);
    *op = contents;
    op->host_clock = host_clock;
    *(s->first ? &s->last->next : &s->first) = op;
    s->last = op;
    if (++s->depth > QUEUE_DEPTH)
        drain(s, QUEUE_DEPTH / 2);
}

static marker *mark(stream *s) {
    marker *m = allocate(sizeof *m);
    *m = (marker){.holders = 1, .stream = s};
    append(s, (operation){.reached = hold(m)});
    return m;
}

/* The legacy default stream and the streams that were made without CU_STREAM_NON_BLOCKING wait for each other. */
static void follow_blocking_streams(stream *s) {
    for (stream *other = streams; s->blocks && other < streams + MAX_STREAMS; other++)
        if (other->exists && other->blocks && (s == legacy) != (other == legacy))
            append(s, (operation){.awaited = mark(other)});
}

static CUresult unknown_stream(void) {
    return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream does not exist");
}

CUresult enqueue(CUstream handle, const char *name, void (*run)(void *work), void *work) {
    stream *s = stream_of(handle);
    if (!s) {
        free(work);
        return unknown_stream();
    }
    follow_blocking_streams(s);
    append(s, (operation){.name = name, .run = run, .work = work});
    s->polled = false;
    return CUDA_SUCCESS;
}

CUresult finish_stream(CUstream handle) {
    stream *s = stream_of(handle);
    if (!s)
        return unknown_stream();
    follow_blocking_streams(s);
    drain(s, 0);
    merge_clock(&host_clock, &s->clock);
    return fault_status();
}

CUresult finish_all_streams(void) {
    /* The newest stream goes first, since a copy that overtakes the computation is the harder case. */
    for (stream *s = streams + MAX_STREAMS; s-- > streams;) {
        drain(s, 0);
        merge_clock(&host_clock, &s->clock);
    }
    return fault_status();
}

/* ---- Entry points ---- */

ENTRY_POINT CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    IN_CONTEXT;
    for (stream *s = streams; s < streams + MAX_STREAMS; s++)
        if (!s->exists && !s->first) {
            *s = (stream){.exists = true, .blocks = !(flags & CU_STREAM_NON_BLOCKING)};
            *handle = s;
            return CUDA_SUCCESS;
        }
    return refuse(CUDA_ERROR_OUT_OF_MEMORY, "more than %d streams", MAX_STREAMS);
}

/* This and the next work after a fault too, so that a test's cleaning up leaks nothing. */
ENTRY_POINT CUresult cuStreamDestroy_v2(CUstream handle) {
    LOCKED;
    stream *s = stream_of(handle);
    if (!s || s == legacy)
        return unknown_stream();
    s->exists = false;
    return context_status();
}

ENTRY_POINT CUresult cuEventDestroy_v2(CUevent event) {
    LOCKED;
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    release(event->marker);
    free(event);
    return context_status();
}

ENTRY_POINT CUresult cuStreamSynchronize(CUstream handle) {
    IN_CONTEXT;
    return finish_stream(handle);
}

/* Work is never ready when it is first asked about. */
ENTRY_POINT CUresult cuStreamQuery(CUstream handle) {
    IN_CONTEXT;
    stream *s = stream_of(handle);
    if (s && s->first && !s->polled) {
        s->polled = true;
        return CUDA_ERROR_NOT_READY;
    }
    return finish_stream(handle);
}

ENTRY_POINT CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    IN_CONTEXT;
    stream *s = stream_of(handle);
    if (!s || !event || flags)
        return CUDA_ERROR_INVALID_HANDLE;
    append(s, (operation){.awaited = hold(event->marker)});
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    *event = allocate(sizeof **event);
    (*event)->times = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuEventRecord(CUevent event, CUstream handle) {
    IN_CONTEXT;
    stream *s = stream_of(handle);
    if (!s || !event)
        return CUDA_ERROR_INVALID_HANDLE;
    follow_blocking_streams(s);
    release(event->marker);
    event->marker = mark(s);
    event->polled = false;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuEventSynchronize(CUevent event) {
    IN_CONTEXT;
    return event ? finish_marker(event->marker) : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY_POINT CUresult cuEventQuery(CUevent event) {
    IN_CONTEXT;
    if (event && event->marker && event->marker->stream && !event->polled) {
        event->polled = true;
        return CUDA_ERROR_NOT_READY;
    }
    return event ? finish_marker(event->marker) : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY_POINT CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    IN_CONTEXT;
    if (!start || !end || !start->marker || !end->marker || !start->times || !end->times)
        return CUDA_ERROR_INVALID_HANDLE;
    if (start->marker->stream || end->marker->stream)
        return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(1e3 * (end->marker->seconds - start->marker->seconds));
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuCtxSynchronize(void) {
    IN_CONTEXT;
    return finish_all_streams();
}
