/* coresync: HCOMM's thread notifies on any GPU. C99 and C++. Link with -lcoresync.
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
typedef enum {
    CORESYNC_F32,
    CORESYNC_I32,
    CORESYNC_U32,
    CORESYNC_F16,
    CORESYNC_BF16,
    CORESYNC_I8,
    CORESYNC_U8
} coresync_type;
typedef enum { CORESYNC_SUM, CORESYNC_PROD, CORESYNC_MAX, CORESYNC_MIN } coresync_operator;
typedef enum {
    CORESYNC_ENGINE_UNKNOWN,
    CORESYNC_ENGINE_TENSOR,
    CORESYNC_ENGINE_SCALAR,
    CORESYNC_ENGINE_VECTOR,
    CORESYNC_ENGINE_GPSIMD,
    CORESYNC_ENGINE_DMA,
    CORESYNC_ENGINE_SYNC
} coresync_engine;

/* This host thread's last failure, in full. Never null; valid until its next failure. */
const char *coresync_last_error(void);

/* `profile` is as in a .sync file: "generic", "atlas-350", "atlas-a2 server 900-a2-pod". */
int32_t coresync_comm_create(const char *profile, HcclComm *comm);
/* Runs what is enqueued, returns what went wrong, and destroys the communicator, its threads and its
 * buffers either way. A wait that nothing releases ends at once. */
int32_t coresync_comm_destroy(HcclComm comm);
/* Keeps what is enqueued or written, for coresync_comm_check. Call it before either. */
int32_t coresync_comm_keep_history(HcclComm comm);
/* Checks every interleaving of the history. Warnings are logged. `timeline_path` is an SVG file to
 * write, or NULL. */
int32_t coresync_comm_check(HcclComm comm, const char *timeline_path);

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

#ifdef __cplusplus
}
#endif

#endif
