/* A ring all-reduce as an operator: one host thread a rank, each with a main thread on its stream and a worker.
 *
 *     cc ring_all_reduce.c -pthread $(pkg-config --cflags --libs coresync) -o ring
 *     CORESYNC_STRICT=1 ./ring
 *
 * Take out any record, wait or coresync_host_sync, and strict mode names the lines. */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "coresync.h"

enum { RANKS = 4, CHUNK = 256, COUNT = RANKS * CHUNK, STEPS = 2 * (RANKS - 1), FOREVER = 0 };

/* The worker's notifies, and the main thread's one. */
enum { START, FULL, FREE, WORKER_NOTIFIES };
enum { DONE, MAIN_NOTIFIES };

typedef struct {
    int number;
    aclrtStream stream;
    ThreadHandle main, worker;
    coresync_buffer input, sum, inbox;
    int32_t result[COUNT];
} Rank;

static HcclComm comm;
static Rank ranks[RANKS];

#define CHECK(call) check((call), __LINE__)

static void check(int32_t code, int line) {
    if (code != CORESYNC_SUCCESS) {
        fprintf(stderr, "line %d: %s\n", line, coresync_last_error());
        /* Other ranks are still at work, so no exit handler may run. */
        _Exit(1);
    }
}

static int32_t input_of(int rank, int element) { return (rank + 1) * element; }

static uint64_t chunk_start(int chunk) { return (uint64_t)((chunk + 2 * RANKS) % RANKS * CHUNK); }

static const char *name_of(const Rank *rank, const char *part) {
    static char name[32];
    snprintf(name, sizeof name, "rank%d.%s", rank->number, part);
    return name;
}

static void set_up(Rank *own, int number) {
    int32_t input[COUNT];

    own->number = number;
    CHECK(aclrtCreateStream(&own->stream));
    CHECK(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, own->stream, MAIN_NOTIFIES, &own->main));
    CHECK(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 1, WORKER_NOTIFIES, &own->worker));
    CHECK(coresync_thread_name(own->main, name_of(own, "main")));
    CHECK(coresync_thread_name(own->worker, name_of(own, "worker")));
    CHECK(coresync_buffer_create(comm, name_of(own, "input"), CORESYNC_I32, COUNT, &own->input));
    CHECK(coresync_buffer_create(comm, name_of(own, "sum"), CORESYNC_I32, COUNT, &own->sum));
    CHECK(coresync_buffer_create(comm, name_of(own, "inbox"), CORESYNC_I32, CHUNK, &own->inbox));
    for (int element = 0; element < COUNT; element++) {
        input[element] = input_of(number, element);
    }
    CHECK(coresync_buffer_write(own->input, 0, COUNT, input));
}

/* The first half of the steps sums each chunk on its way round the ring. The second half hands the sums round. */
static void enqueue_ring(const Rank *own) {
    const Rank *left = &ranks[(own->number + RANKS - 1) % RANKS], *right = &ranks[(own->number + 1) % RANKS];

    for (int step = 0; step < STEPS; step++) {
        const uint64_t sent = chunk_start(own->number - step), received = chunk_start(own->number - step - 1);

        /* The credit: this rank's inbox is free. */
        CHECK(HcommThreadNotifyRecordOnThread(own->worker, left->worker, FREE));
        CHECK(HcommThreadNotifyWaitOnThread(own->worker, FREE, FOREVER));
        CHECK(coresync_copy(own->worker, right->inbox, 0, own->sum, sent, CHUNK));
        CHECK(HcommThreadNotifyRecordOnThread(own->worker, right->worker, FULL));
        CHECK(HcommThreadNotifyWaitOnThread(own->worker, FULL, FOREVER));
        if (step < RANKS - 1) {
            CHECK(coresync_reduce(own->worker, CORESYNC_SUM, own->sum, received, own->inbox, 0, CHUNK));
        } else {
            CHECK(coresync_copy(own->worker, own->sum, received, own->inbox, 0, CHUNK));
        }
    }
}

static void *run_rank(void *argument) {
    Rank *own = (Rank *)argument;

    CHECK(coresync_host_sync(comm)); /* the inputs were written before this host thread was created */
    CHECK(coresync_copy(own->main, own->sum, 0, own->input, 0, COUNT));
    CHECK(HcommThreadNotifyRecordOnThread(own->main, own->worker, START));
    CHECK(HcommThreadNotifyWaitOnThread(own->worker, START, FOREVER));
    enqueue_ring(own);
    CHECK(HcommThreadNotifyRecordOnThread(own->worker, own->main, DONE));
    CHECK(HcommThreadNotifyWaitOnThread(own->main, DONE, FOREVER));
    CHECK(aclrtSynchronizeStream(own->stream));
    CHECK(coresync_buffer_read(own->sum, 0, COUNT, own->result));
    return NULL;
}

static int count_wrong(const Rank *own) {
    int wrong = 0;

    for (int element = 0; element < COUNT; element++) {
        int32_t expected = 0;
        for (int rank = 0; rank < RANKS; rank++) {
            expected += input_of(rank, element);
        }
        wrong += own->result[element] != expected;
    }
    return wrong;
}

int main(void) {
    pthread_t hosts[RANKS];
    int wrong = 0;

    CHECK(coresync_comm_create_with("atlas-a3", RANKS, &comm));
    for (int rank = 0; rank < RANKS; rank++) {
        set_up(&ranks[rank], rank);
    }
    CHECK(coresync_host_sync(comm));
    for (int rank = 0; rank < RANKS; rank++) {
        if (pthread_create(&hosts[rank], NULL, run_rank, &ranks[rank]) != 0) {
            fputs("cannot start a host thread\n", stderr);
            _Exit(1);
        }
    }
    for (int rank = 0; rank < RANKS; rank++) {
        pthread_join(hosts[rank], NULL);
        wrong += count_wrong(&ranks[rank]);
    }
    CHECK(coresync_comm_destroy(comm));
    if (wrong > 0) {
        printf("%d elements are wrong\n", wrong);
        return 1;
    }
    printf("%d ranks agree on all %d sums\n", RANKS, COUNT);
    return 0;
}
