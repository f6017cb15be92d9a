/* Exercises the C interface. The argument names the test. */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "coresync.h"

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == 0)
#define FAILS(call, code, says) CHECK((call) == (code) && strstr(coresync_last_error(), says) != NULL)
#define REFUSED(call, says) FAILS(call, CORESYNC_ERROR_INVALID, says)

static void check(int holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\nlast error: %s\n", line, condition, coresync_last_error());
        exit(1);
    }
}

static HcclComm create(const char *profile, uint32_t count, uint32_t notifies, ThreadHandle *threads) {
    HcclComm comm;
    OK(coresync_comm_create(profile, &comm));
    OK(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, count, notifies, threads));
    return comm;
}

static void bad_arguments(void) {
    ThreadHandle own[2], foreign, bound, again;
    HcclComm comm = create("generic", 2, 2, own), other = create("generic", 1, 1, &foreign), none;
    aclrtStream stream;
    coresync_buffer bytes, elsewhere;

    CHECK(strcmp(coresync_last_error(), "") == 0);
    REFUSED(coresync_comm_create(NULL, &none), "null");
    REFUSED(coresync_comm_create("generic", NULL), "null");
    REFUSED(coresync_comm_create("atlas-a4", &none), "unknown profile");
    REFUSED(coresync_comm_create_with("generic", 2, NULL), "coresync_comm_create_with");
    REFUSED(aclrtCreateStream(NULL), "null");
    REFUSED(aclrtSynchronizeStream(NULL), "null");
    REFUSED(aclrtDestroyStream(&stream), "no stream handle");
    REFUSED(aclrtDestroyStream(comm), "no stream handle");
    REFUSED(HcclThreadAcquire(NULL, COMM_ENGINE_CPU_TS, 1, 1, &bound), "null");
    REFUSED(HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 1, 1, NULL), "null");
    REFUSED(HcclThreadAcquire(comm, (CommEngine)99, 1, 1, &bound), "unknown engine");
    REFUSED(HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 0, 1, &bound), "at least one");
    REFUSED(HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, UINT32_MAX, 1, &bound), "limit");
    REFUSED(HcommThreadNotifyRecordOnThread(own[0], own[1] + 1, 0), "no thread handle");
    REFUSED(HcommThreadNotifyRecordOnThread(own[0], foreign, 0), "another");
    REFUSED(HcommThreadNotifyRecordOnThread(own[0], own[1], 2), "0 to 1");
    REFUSED(HcommThreadNotifyWaitOnThread(own[0], 2, 0), "0 to 1");
    REFUSED(coresync_comm_check(comm, NULL), "no history");

    OK(coresync_buffer_create(comm, "bytes", CORESYNC_U8, 4, &bytes));
    OK(coresync_buffer_create(other, "bytes", CORESYNC_U8, 4, &elsewhere));
    REFUSED(coresync_buffer_create(comm, "bytes", CORESYNC_U8, 4, &bytes), "already");
    REFUSED(coresync_buffer_create(comm, "odd", (coresync_type)7, 4, &bytes), "unknown element type");
    FAILS(coresync_buffer_create(comm, "huge", CORESYNC_F32, 1u << 31, &bytes), CORESYNC_ERROR_DEVICE, "holds at most");
    REFUSED(coresync_buffer_read(bytes, 0, 4, NULL), "null");
    REFUSED(coresync_buffer_write(bytes, UINT64_MAX - 1, 4, "abcd"), "out of range");
    REFUSED(coresync_fill(own[0], bytes, 0, 4, 256), "does not fit");
    REFUSED(coresync_copy(own[0], bytes, 0, elsewhere, 0, 4), "another");
    REFUSED(coresync_reduce(own[0], (coresync_operator)-1, bytes, 0, bytes, 0, 1), "unknown operator");
    REFUSED(coresync_barrier(own[0], bytes, NULL, 2, CORESYNC_ENGINE_UNKNOWN, NULL), "null");

    OK(aclrtCreateStream(&stream));
    OK(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, stream, 1, &bound));
    OK(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, stream, 2, &again));
    CHECK(bound == again);
    OK(HcommThreadNotifyRecordOnThread(own[0], bound, 1));
    FAILS(aclrtDestroyStream(stream), CORESYNC_ERROR_FINDING, "unpaired-record");
    REFUSED(aclrtDestroyStream(stream), "destroyed");
    REFUSED(coresync_delay(bound, 1), "destroyed");

    OK(coresync_comm_destroy(comm));
    REFUSED(coresync_comm_destroy(comm), "destroyed");
    REFUSED(coresync_thread_synchronize(own[0]), "destroyed");
    REFUSED(coresync_buffer_write(bytes, 0, 4, "abcd"), "destroyed");
    OK(HcommThreadNotifyWaitOnThread(foreign, 0, 0));
    FAILS(coresync_thread_synchronize_within(foreign, 1), CORESYNC_ERROR_STILL_RUNNING, "had not drained");
    FAILS(coresync_comm_destroy(other), CORESYNC_ERROR_DEADLOCK, "notify 0");
}

/* The header's enumerations must mean what the library's do. */
static void data(void) {
    const coresync_type types[] = {CORESYNC_F32, CORESYNC_I32, CORESYNC_U32, CORESYNC_F16,
                                   CORESYNC_BF16, CORESYNC_I8, CORESYNC_U8};
    const double values[] = {-2, -2, 4294967295.0, -3, -3, -2, 255};
    const uint32_t bits[] = {0xc0000000u, 0xfffffffeu, 0xffffffffu, 0xc200, 0xc040, 0xfe, 0xff};
    const coresync_operator operators[] = {CORESYNC_SUM, CORESYNC_PROD, CORESYNC_MAX, CORESYNC_MIN};
    const int8_t start[] = {3, 3, 3, 3, -5}, expected[] = {-2, -15, 3, -5, -5};
    int8_t found[5];
    ThreadHandle threads[2];
    HcclComm comm = create("generic", 2, 1, threads);
    coresync_buffer buffer;

    OK(coresync_comm_keep_history(comm));
    for (int i = 0; i < 7; i++) {
        const char name[] = {(char)('a' + i), 0};
        uint32_t word = 0;
        OK(coresync_buffer_create(comm, name, types[i], 1, &buffer));
        OK(coresync_fill(threads[0], buffer, 0, 1, values[i]));
        OK(coresync_thread_synchronize(threads[0]));
        OK(coresync_buffer_read(buffer, 0, 1, &word));
        CHECK(word == bits[i]);
    }
    OK(coresync_buffer_create(comm, "small", CORESYNC_I8, 5, &buffer));
    OK(coresync_buffer_write(buffer, 0, 5, start));
    for (int i = 0; i < 4; i++) {
        OK(coresync_reduce(threads[i % 2], operators[i], buffer, (uint64_t)i, buffer, 4, 1));
    }
    OK(coresync_barrier(threads[0], buffer, threads, 2, CORESYNC_ENGINE_DMA, "join"));
    OK(coresync_barrier(threads[1], buffer, NULL, 0, CORESYNC_ENGINE_DMA, "join"));
    OK(coresync_thread_synchronize(threads[0]));
    OK(coresync_buffer_read(buffer, 0, 5, found));
    CHECK(memcmp(found, expected, 5) == 0);
    OK(coresync_comm_check(comm, NULL));

    OK(coresync_barrier(threads[0], buffer, NULL, 0, CORESYNC_ENGINE_GPSIMD, "this"));
    OK(coresync_barrier(threads[1], buffer, NULL, 0, CORESYNC_ENGINE_SYNC, "that"));
    OK(coresync_fill(threads[0], buffer, 0, 2, 1));
    OK(coresync_fill(threads[1], buffer, 1, 2, 2));
    FAILS(coresync_comm_check(comm, NULL), CORESYNC_ERROR_FINDING, "`small[1]`");
    CHECK(strstr(coresync_last_error(), "(engine gpsimd)") && strstr(coresync_last_error(), "(engine sync)"));
    OK(coresync_comm_destroy(comm));
}

static void *synchronize(void *thread) {
    OK(coresync_thread_synchronize(*(ThreadHandle *)thread));
    return NULL;
}

static struct rusage usage(void) {
    struct rusage now;
    OK(getrusage(RUSAGE_SELF, &now));
    return now;
}

static void sleep_ms(long ms) {
    const struct timespec span = {ms / 1000, ms % 1000 * 1000000};
    OK(nanosleep(&span, NULL));
}

/* Blocks for longer than the 10 s after which the diagnosis is logged. */
static void long_wait(void) {
    ThreadHandle threads[2];
    HcclComm comm = create("generic", 2, 1, threads);
    pthread_t waiter;

    OK(HcommThreadNotifyWaitOnThread(threads[0], 0, 0));
    FAILS(coresync_thread_synchronize_within(threads[0], 1), CORESYNC_ERROR_STILL_RUNNING, "notify 0");
    OK(pthread_create(&waiter, NULL, synchronize, &threads[0]));
    sleep_ms(12000);
    OK(HcommThreadNotifyRecordOnThread(threads[1], threads[0], 0));
    OK(pthread_join(waiter, NULL));
    OK(coresync_comm_destroy(comm));
}

static void ping_pong(const ThreadHandle *threads, int thousands) {
    for (int round = 1; round <= thousands * 250; round++) {
        for (int side = 0; side < 2; side++) {
            OK(HcommThreadNotifyRecordOnThread(threads[side], threads[1 - side], 0));
            OK(HcommThreadNotifyWaitOnThread(threads[1 - side], 0, 1));
        }
        if (round % 50 == 0) {
            OK(coresync_thread_synchronize(threads[0]));
        }
    }
}

static void flat_memory(void) {
    ThreadHandle threads[2];
    HcclComm comm = create("generic", 2, 1, threads);

    ping_pong(threads, 100);
    const long before = usage().ru_maxrss;
    ping_pong(threads, 1000);
    printf("peak memory grew by %ld KiB\n", usage().ru_maxrss - before);
    /* Keeping the operations would take over 40,000. */
    CHECK(usage().ru_maxrss - before < 4000);
    OK(coresync_comm_destroy(comm));
}

static void after_fork(void) {
    ThreadHandle thread;
    HcclComm comm = create("generic", 1, 1, &thread), other;
    int status;

    OK(coresync_delay(thread, 1));
    if (fork() == 0) {
        FAILS(coresync_thread_synchronize(thread), CORESYNC_ERROR_DEVICE, "forked");
        FAILS(coresync_comm_create("generic", &other), CORESYNC_ERROR_DEVICE, "forked");
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    OK(coresync_comm_destroy(comm));
}

static HcclComm left_open;

static void exit_with_work(void) {
    ThreadHandle thread;
    left_open = create("generic", 1, 1, &thread);
    REFUSED(coresync_thread_name(thread, ""), "1 to 256 bytes");
    OK(coresync_thread_name(thread, "late"));
    OK(HcommThreadNotifyRecordOnThread(thread, thread, 0));
    OK(HcommThreadNotifyWaitOnThread(thread, 0, 0));
}

static void destroy_left_open(void) { CHECK(coresync_comm_destroy(left_open) == CORESYNC_ERROR_DEVICE); }

static void destroy_at_exit(void) {
    OK(atexit(destroy_left_open));
    exit_with_work();
}

static void strict_and_never_destroyed(void) {
    ThreadHandle thread;
    OK(coresync_comm_strict(create("generic", 1, 1, &thread), 1000));
    OK(HcommThreadNotifyRecordOnThread(thread, thread, 0));
    OK(coresync_thread_synchronize(thread));
}

static const char *output_path;

static void no_adapter(void) {
    const float values[] = {1, 2};
    float found[2];
    ThreadHandle threads[2];
    HcclComm comm = create("atlas-a3", 2, 1, threads);
    coresync_buffer buffer;

    OK(coresync_comm_keep_history(comm));
    OK(coresync_buffer_create(comm, "x", CORESYNC_F32, 2, &buffer));
    OK(coresync_buffer_write(buffer, 0, 2, values));
    OK(coresync_copy(threads[0], buffer, 0, buffer, 1, 1));
    OK(coresync_comm_check(comm, NULL));
    OK(coresync_fill(threads[1], buffer, 1, 1, 3));
    FAILS(coresync_comm_check(comm, NULL), CORESYNC_ERROR_FINDING, "coresync_fill(threads[1], buffer, 1, 1, 3)");
    OK(coresync_comm_trace(comm, output_path));
    FAILS(coresync_thread_synchronize(threads[0]), CORESYNC_ERROR_DEVICE, "no such adapter");
    FAILS(coresync_buffer_read(buffer, 0, 2, found), CORESYNC_ERROR_DEVICE, "no such adapter");
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } tests[] = {
        {"bad_arguments", bad_arguments},
        {"data", data},
        {"long_wait", long_wait},
        {"flat_memory", flat_memory},
        {"fork", after_fork},
        {"exit_with_work", exit_with_work},
        {"destroy_at_exit", destroy_at_exit},
        {"never_destroyed", strict_and_never_destroyed},
        {"no_adapter", no_adapter},
    };
    output_path = argv[argc - 1];
    for (size_t i = 0; argc >= 2 && i < sizeof tests / sizeof *tests; i++) {
        if (strcmp(argv[1], tests[i].name) == 0) {
            tests[i].run();
            return 0;
        }
    }
    return 2;
}
