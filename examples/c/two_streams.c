/* Two streams with two notifies each: a record, and then a wait with a timeout of 1 ms.
 * An argument gives the number of times to do it. */

#include <stdio.h>
#include <stdlib.h>

#include "coresync.h"

static void must(int32_t status) {
    if (status != 0) {
        fprintf(stderr, "%s\n", coresync_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    const int rounds = argc > 1 ? atoi(argv[1]) : 1;
    HcclComm comm;
    aclrtStream streams[2];
    ThreadHandle threads[2];

    must(coresync_comm_create_with("atlas-a2", 2, &comm));
    for (int i = 0; i < 2; i++) {
        must(aclrtCreateStream(&streams[i]));
        must(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, streams[i], 2, &threads[i]));
    }
    for (int round = 0; round < rounds; round++) {
        must(HcommThreadNotifyRecordOnThread(threads[0], threads[1], 0));
        must(HcommThreadNotifyWaitOnThread(threads[1], 0, 1));
        must(aclrtSynchronizeStream(streams[1]));
    }
    for (int i = 0; i < 2; i++) {
        must(aclrtDestroyStream(streams[i]));
    }
    must(coresync_comm_destroy(comm));
    printf("%d of %d waits passed\n", rounds, rounds);
    return 0;
}
