/* A record and a wait on two AICPU threads of the Atlas 350, where only such threads may wait. */

#include <stdio.h>
#include <stdlib.h>

#include "coresync.h"

static void must(int32_t status) {
    if (status != 0) {
        fprintf(stderr, "%s\n", coresync_last_error());
        exit(1);
    }
}

int main(void) {
    HcclComm comm;
    ThreadHandle threads[2];
    coresync_buffer words;
    uint32_t received = 0;

    must(coresync_comm_create_with("atlas-350", 2, &comm));
    must(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 2, 2, threads));
    must(coresync_buffer_create(comm, "words", CORESYNC_U32, 2, &words));

    must(coresync_fill(threads[0], words, 0, 1, 42));
    must(HcommThreadNotifyRecordOnThread(threads[0], threads[1], 0));
    /* This product ignores the timeout and always waits for up to 18 minutes. */
    must(HcommThreadNotifyWaitOnThread(threads[1], 0, 1));
    must(coresync_copy(threads[1], words, 1, words, 0, 1));

    must(coresync_thread_synchronize(threads[1]));
    must(coresync_buffer_read(words, 1, 1, &received));
    must(coresync_comm_destroy(comm));
    printf("received %u\n", (unsigned)received);
    return received == 42 ? 0 : 1;
}
