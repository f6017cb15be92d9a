/* coresync: HCOMM's thread notifies on any GPU. C99 and C++.
 * Compile with `pkg-config --cflags --libs coresync`. Run with CORESYNC_STRICT=1 to check a program as it is.
 *
 * Every function may be called from any host thread, and returns 0 or one of the codes below.
 * Offsets and counts are in elements. Logs go to standard error, as RUST_LOG says. */

#ifndef CORESYNC_H
#define CORESYNC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    CORESYNC_SUCCESS = 0,
    CORESYNC_ERROR_INVALID = 1,       /* a bad argument or a broken rule; nothing was enqueued */
    CORESYNC_ERROR_TIMEOUT = 2,       /* a wait's time ran out */
    CORESYNC_ERROR_DEADLOCK = 3,      /* a wait that nothing can release */
    CORESYNC_ERROR_FINDING = 4,       /* another fault: a lost or unpaired record, a race */
    CORESYNC_ERROR_DEVICE = 5,        /* no adapter, too little memory, a lost device */
    CORESYNC_ERROR_STILL_RUNNING = 6, /* the host's time limit passed; the work stays enqueued */
    CORESYNC_ERROR_INTERNAL = 7       /* a bug in coresync */
};

/* ---- The vendor's names ---- */

typedef void *HcclComm;
typedef void *aclrtStream;
typedef uint64_t ThreadHandle;
typedef int32_t HcclResult;
typedef int32_t aclError;
typedef enum { COMM_ENGINE_CPU_TS = 1, COMM_ENGINE_AICPU_TS = 2 } CommEngine;

#define HCCL_SUCCESS 0
#define ACL_SUCCESS 0

int32_t aclrtCreateStream(aclrtStream *stream);
/* Runs the device until the stream's threads have drained or failed. A timeout shows here. */
int32_t aclrtSynchronizeStream(aclrtStream stream);
/* Runs what is enqueued, returns what went wrong, and destroys the stream either way. */
int32_t aclrtDestroyStream(aclrtStream stream);

/* `threads` has room for `threadNum` handles. Notifies are numbered 0 to notifyNumPerThread - 1. */
HcclResult HcclThreadAcquire(HcclComm comm, CommEngine engine, uint32_t threadNum, uint32_t notifyNumPerThread,
                             ThreadHandle *threads);
/* A stream has one thread in each communicator; asking again gives the same one. */
HcclResult HcclThreadAcquireWithStream(HcclComm comm, CommEngine engine, aclrtStream stream, uint32_t notifyNum,
                                       ThreadHandle *thread);

/* These enqueue on `thread` and return. A timeout is in milliseconds; 0 waits forever. */
int32_t HcommThreadNotifyRecordOnThread(ThreadHandle thread, ThreadHandle dstThread, uint32_t dstNotifyIdx);
int32_t HcommThreadNotifyWaitOnThread(ThreadHandle thread, uint32_t notifyIdx, uint32_t timeout);

/* ---- The project's names ---- */

typedef uint64_t coresync_buffer;

/* These numbers never change. Later releases may add others. */
typedef enum {
    CORESYNC_F32 = 0,
    CORESYNC_I32 = 1,
    CORESYNC_U32 = 2,
    CORESYNC_F16 = 3,
    CORESYNC_BF16 = 4,
    CORESYNC_I8 = 5,
    CORESYNC_U8 = 6
} coresync_type;
typedef enum { CORESYNC_SUM = 0, CORESYNC_PROD = 1, CORESYNC_MAX = 2, CORESYNC_MIN = 3 } coresync_operator;
typedef enum {
    CORESYNC_ENGINE_UNKNOWN = 0,
    CORESYNC_ENGINE_TENSOR = 1,
    CORESYNC_ENGINE_SCALAR = 2,
    CORESYNC_ENGINE_VECTOR = 3,
    CORESYNC_ENGINE_GPSIMD = 4,
    CORESYNC_ENGINE_DMA = 5,
    CORESYNC_ENGINE_SYNC = 6
} coresync_engine;

/* This host thread's last failure, in full. Never null; valid until its next failure. */
const char *coresync_last_error(void);

/* `profile` is as in a .sync file: "generic", "atlas-350", "atlas-a2 server 900-a2-pod". With no adapter
 * work can be enqueued and checked, but a synchronize or a read gives CORESYNC_ERROR_DEVICE. */
int32_t coresync_comm_create(const char *profile, HcclComm *comm);
/* The same, with the threads spread over up to so many workgroups. 0 leaves that to the adapter's default. */
int32_t coresync_comm_create_with(const char *profile, uint32_t workgroups, HcclComm *comm);
/* Runs what is enqueued, returns what went wrong, and destroys the communicator, its threads and its
 * buffers either way. A wait that nothing releases ends at once. */
int32_t coresync_comm_destroy(HcclComm comm);
/* Keeps what is enqueued, written or read, for coresync_comm_check. Call it first. */
int32_t coresync_comm_keep_history(HcclComm comm);
/* Checks every interleaving of the history. Warnings are logged. `timeline_path` is an SVG file to
 * write, or NULL. */
int32_t coresync_comm_check(HcclComm comm, const char *timeline_path);
/* Writes the whole history and its findings as a trace for Perfetto. A finding does not make it fail. */
int32_t coresync_comm_trace(HcclComm comm, const char *path);
/* As CORESYNC_STRICT=1, with this patience in place of 1,000 ms. Call it first. The history is kept, and
 * coresync_comm_destroy checks it and fails on any finding. Findings go to standard error, once each. A hang ends when
 * a synchronize has waited `patience_ms` with nothing run and nothing enqueued. */
int32_t coresync_comm_strict(HcclComm comm, uint32_t patience_ms);
/* Declares the order that a mutex, a barrier or a join gives: all that a host thread did before its call comes before
 * all that another does after a later one. It does not block. */
int32_t coresync_host_sync(HcclComm comm);

/* Names a thread in findings, in place of the line that acquired it. */
int32_t coresync_thread_name(ThreadHandle thread, const char *name);
int32_t coresync_thread_synchronize(ThreadHandle thread);
int32_t coresync_thread_synchronize_within(ThreadHandle thread, uint32_t limit_ms);

/* A shared buffer that reads as zero. `name` is unique in the communicator. */
int32_t coresync_buffer_create(HcclComm comm, const char *name, coresync_type type, uint64_t count,
                               coresync_buffer *buffer);
/* These act at once, not in any thread's order. `values` has `count` elements of the buffer's type. */
int32_t coresync_buffer_write(coresync_buffer buffer, uint64_t offset, uint64_t count, const void *values);
int32_t coresync_buffer_read(coresync_buffer buffer, uint64_t offset, uint64_t count, void *values);

/* These enqueue on `thread` and return. */
int32_t coresync_fill(ThreadHandle thread, coresync_buffer dst, uint64_t offset, uint64_t count, double value);
int32_t coresync_copy(ThreadHandle thread, coresync_buffer dst, uint64_t dst_offset, coresync_buffer src,
                      uint64_t src_offset, uint64_t count);
int32_t coresync_reduce(ThreadHandle thread, coresync_operator op, coresync_buffer dst, uint64_t dst_offset,
                        coresync_buffer src, uint64_t src_offset, uint64_t count);
/* With a `member_count` of 0 all of the communicator's threads meet. `name` may be NULL. */
int32_t coresync_barrier(ThreadHandle thread, coresync_buffer data, const ThreadHandle *members,
                         uint32_t member_count, coresync_engine engine, const char *name);
int32_t coresync_delay(ThreadHandle thread, uint32_t ms);

/* ---- Source lines ----
 *
 * The macros below give findings the file and line of each call. A wrapper of your own can pass on its caller's to
 * these functions. Define CORESYNC_NO_LINES if the macros get in the way, as of your own declaration of a function. */

int32_t coresync_acquire_at(const char *file, uint32_t line, HcclComm comm, CommEngine engine, uint32_t threadNum,
                            uint32_t notifyNumPerThread, ThreadHandle *threads);
int32_t coresync_acquire_with_stream_at(const char *file, uint32_t line, HcclComm comm, CommEngine engine,
                                        aclrtStream stream, uint32_t notifyNum, ThreadHandle *thread);
int32_t coresync_record_at(const char *file, uint32_t line, ThreadHandle thread, ThreadHandle dstThread,
                           uint32_t dstNotifyIdx);
int32_t coresync_wait_at(const char *file, uint32_t line, ThreadHandle thread, uint32_t notifyIdx, uint32_t timeout);
int32_t coresync_buffer_create_at(const char *file, uint32_t line, HcclComm comm, const char *name,
                                  coresync_type type, uint64_t count, coresync_buffer *buffer);
int32_t coresync_buffer_write_at(const char *file, uint32_t line, coresync_buffer buffer, uint64_t offset,
                                 uint64_t count, const void *values);
int32_t coresync_buffer_read_at(const char *file, uint32_t line, coresync_buffer buffer, uint64_t offset,
                                uint64_t count, void *values);
int32_t coresync_fill_at(const char *file, uint32_t line, ThreadHandle thread, coresync_buffer dst, uint64_t offset,
                         uint64_t count, double value);
int32_t coresync_copy_at(const char *file, uint32_t line, ThreadHandle thread, coresync_buffer dst,
                         uint64_t dst_offset, coresync_buffer src, uint64_t src_offset, uint64_t count);
int32_t coresync_reduce_at(const char *file, uint32_t line, ThreadHandle thread, coresync_operator op,
                           coresync_buffer dst, uint64_t dst_offset, coresync_buffer src, uint64_t src_offset,
                           uint64_t count);
int32_t coresync_barrier_at(const char *file, uint32_t line, ThreadHandle thread, coresync_buffer data,
                            const ThreadHandle *members, uint32_t member_count, coresync_engine engine,
                            const char *name);
int32_t coresync_delay_at(const char *file, uint32_t line, ThreadHandle thread, uint32_t ms);

#ifndef CORESYNC_NO_LINES
#define HcclThreadAcquire(...) coresync_acquire_at(__FILE__, __LINE__, __VA_ARGS__)
#define HcclThreadAcquireWithStream(...) coresync_acquire_with_stream_at(__FILE__, __LINE__, __VA_ARGS__)
#define HcommThreadNotifyRecordOnThread(...) coresync_record_at(__FILE__, __LINE__, __VA_ARGS__)
#define HcommThreadNotifyWaitOnThread(...) coresync_wait_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_buffer_create(...) coresync_buffer_create_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_buffer_write(...) coresync_buffer_write_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_buffer_read(...) coresync_buffer_read_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_fill(...) coresync_fill_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_copy(...) coresync_copy_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_reduce(...) coresync_reduce_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_barrier(...) coresync_barrier_at(__FILE__, __LINE__, __VA_ARGS__)
#define coresync_delay(...) coresync_delay_at(__FILE__, __LINE__, __VA_ARGS__)
#endif

#ifdef __cplusplus
}
#endif

#endif
