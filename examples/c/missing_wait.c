/* The host reads a result that nothing has waited for. Run it with CORESYNC_STRICT=1. */

#include <stdio.h>

#include "coresync.h"

int main(void) {
    HcclComm comm;
    ThreadHandle threads[2];
    coresync_buffer out;
    float result = 0;

    if (coresync_comm_create("atlas-a3", &comm) || HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 2, 1, threads) ||
        coresync_buffer_create(comm, "out", CORESYNC_F32, 1, &out) || coresync_thread_name(threads[1], "worker")) {
        fprintf(stderr, "%s\n", coresync_last_error());
        return 1;
    }
    const ThreadHandle first = threads[0], worker = threads[1];

    HcommThreadNotifyRecordOnThread(first, worker, 0);
    HcommThreadNotifyWaitOnThread(worker, 0, 1000);
    coresync_fill(worker, out, 0, 1, 42);
    coresync_thread_synchronize(first);
    coresync_buffer_read(out, 0, 1, &result);
    return coresync_comm_destroy(comm);
}
