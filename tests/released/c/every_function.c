/* Calls every function of the header. The argument is a path for the timeline. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <coresync.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == CORESYNC_SUCCESS)

static void check(int holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\nlast error: %s\n", line, condition, coresync_last_error());
        exit(1);
    }
}

/* A changed parameter or result does not compile. */
const struct {
    int32_t (*create_stream)(void **);
    int32_t (*synchronize_stream)(void *);
    int32_t (*destroy_stream)(void *);
    int32_t (*acquire)(void *, CommEngine, uint32_t, uint32_t, uint64_t *);
    int32_t (*acquire_with_stream)(void *, CommEngine, void *, uint32_t, uint64_t *);
    int32_t (*record)(uint64_t, uint64_t, uint32_t);
    int32_t (*wait)(uint64_t, uint32_t, uint32_t);
    const char *(*last_error)(void);
    int32_t (*comm_create)(const char *, void **);
    int32_t (*comm_destroy)(void *);
    int32_t (*keep_history)(void *);
    int32_t (*comm_check)(void *, const char *);
    int32_t (*synchronize)(uint64_t);
    int32_t (*synchronize_within)(uint64_t, uint32_t);
    int32_t (*buffer_create)(void *, const char *, coresync_type, uint64_t, uint64_t *);
    int32_t (*buffer_write)(uint64_t, uint64_t, uint64_t, const void *);
    int32_t (*buffer_read)(uint64_t, uint64_t, uint64_t, void *);
    int32_t (*fill)(uint64_t, uint64_t, uint64_t, uint64_t, double);
    int32_t (*copy)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    int32_t (*reduce)(uint64_t, coresync_operator, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    int32_t (*barrier)(uint64_t, uint64_t, const uint64_t *, uint32_t, coresync_engine, const char *);
    int32_t (*delay)(uint64_t, uint32_t);
} functions = {aclrtCreateStream, aclrtSynchronizeStream, aclrtDestroyStream, HcclThreadAcquire,
               HcclThreadAcquireWithStream, HcommThreadNotifyRecordOnThread, HcommThreadNotifyWaitOnThread,
               coresync_last_error, coresync_comm_create, coresync_comm_destroy, coresync_comm_keep_history,
               coresync_comm_check, coresync_thread_synchronize, coresync_thread_synchronize_within,
               coresync_buffer_create, coresync_buffer_write, coresync_buffer_read, coresync_fill, coresync_copy,
               coresync_reduce, coresync_barrier, coresync_delay};

static void numbers(void) {
    const int codes[] = {CORESYNC_SUCCESS,        CORESYNC_ERROR_INVALID, CORESYNC_ERROR_TIMEOUT,
                         CORESYNC_ERROR_DEADLOCK, CORESYNC_ERROR_FINDING, CORESYNC_ERROR_DEVICE,
                         CORESYNC_ERROR_STILL_RUNNING, CORESYNC_ERROR_INTERNAL};
    for (int i = 0; i < 8; i++) {
        CHECK(codes[i] == i);
    }
    CHECK(HCCL_SUCCESS == 0 && ACL_SUCCESS == 0 && COMM_ENGINE_CPU_TS == 1 && COMM_ENGINE_AICPU_TS == 2);
}

static void a_message_on_a_stream(const char *timeline) {
    const int32_t sent[] = {7, 8, 9}, expected[] = {0, 8, 9};
    int32_t found[3];
    char start[64] = {0};
    HcclComm comm;
    aclrtStream stream;
    ThreadHandle sender, receiver;
    coresync_buffer from, to;

    OK(coresync_comm_create("atlas-a2 server 900-a2-pod", &comm));
    OK(coresync_comm_keep_history(comm));
    const aclError created = aclrtCreateStream(&stream);
    const HcclResult acquired = HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 1, 0, &sender);
    CHECK(created == ACL_SUCCESS && acquired == HCCL_SUCCESS);
    OK(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, stream, 2, &receiver));
    OK(coresync_buffer_create(comm, "from", CORESYNC_I32, 5, &from));
    OK(coresync_buffer_create(comm, "to", CORESYNC_I32, 4, &to));
    OK(coresync_buffer_write(from, 2, 3, sent));

    OK(HcommThreadNotifyWaitOnThread(receiver, 1, 1000));
    OK(coresync_delay(sender, 1));
    OK(coresync_copy(sender, to, 2, from, 3, 2));
    OK(HcommThreadNotifyRecordOnThread(sender, receiver, 1));
    OK(aclrtSynchronizeStream(stream));
    OK(coresync_buffer_read(to, 1, 3, found));
    CHECK(memcmp(found, expected, sizeof found) == 0);

    OK(coresync_comm_check(comm, NULL));
    OK(coresync_comm_check(comm, timeline));
    FILE *picture = fopen(timeline, "r");
    CHECK(picture != NULL && fread(start, 1, sizeof start - 1, picture) > 0 && strstr(start, "<svg") != NULL);
    OK(fclose(picture));
    OK(aclrtDestroyStream(stream));
    OK(coresync_comm_destroy(comm));
}

static void types_operators_and_engines(void) {
    const coresync_type types[] = {CORESYNC_F32,  CORESYNC_I32, CORESYNC_U32, CORESYNC_F16,
                                   CORESYNC_BF16, CORESYNC_I8,  CORESYNC_U8};
    const double values[] = {1.5, -7, 4000000000.0, 1.5, 1.5, -7, 200};
    const uint32_t bits[] = {0x3fc00000u, 0xfffffff9u, 4000000000u, 0x3e00, 0x3fc0, 0xf9, 200};
    const coresync_operator operators[] = {CORESYNC_SUM, CORESYNC_PROD, CORESYNC_MAX, CORESYNC_MIN};
    const coresync_engine engines[] = {CORESYNC_ENGINE_UNKNOWN, CORESYNC_ENGINE_TENSOR, CORESYNC_ENGINE_SCALAR,
                                       CORESYNC_ENGINE_VECTOR,  CORESYNC_ENGINE_GPSIMD, CORESYNC_ENGINE_DMA,
                                       CORESYNC_ENGINE_SYNC};
    const uint8_t expected[] = {11, 28, 7, 4, 7};
    uint8_t found[5];
    HcclComm comm;
    ThreadHandle threads[2];
    coresync_buffer buffer;

    OK(coresync_comm_create("generic", &comm));
    OK(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 2, 0, threads));
    for (int i = 0; i < 7; i++) {
        const char name[] = {(char)('a' + i), 0};
        uint32_t element = 0;
        CHECK((int)types[i] == i && (int)engines[i] == i);
        OK(coresync_buffer_create(comm, name, types[i], 2, &buffer));
        OK(coresync_fill(threads[0], buffer, 1, 1, values[i]));
        OK(coresync_barrier(threads[0], buffer, threads, 2, engines[i], name));
        OK(coresync_barrier(threads[1], buffer, NULL, 0, engines[i], name));
        OK(coresync_thread_synchronize(threads[1]));
        OK(coresync_buffer_read(buffer, 1, 1, &element));
        CHECK(element == bits[i]);
    }
    OK(coresync_buffer_create(comm, "bytes", CORESYNC_U8, 5, &buffer));
    OK(coresync_fill(threads[0], buffer, 0, 4, 4));
    OK(coresync_fill(threads[0], buffer, 4, 1, 7));
    for (int i = 0; i < 4; i++) {
        CHECK((int)operators[i] == i);
        OK(coresync_reduce(threads[0], operators[i], buffer, (uint64_t)i, buffer, 4, 1));
    }
    OK(coresync_barrier(threads[0], buffer, threads, 1, CORESYNC_ENGINE_UNKNOWN, NULL));
    OK(coresync_thread_synchronize_within(threads[0], UINT32_MAX));
    OK(coresync_buffer_read(buffer, 0, 5, found));
    CHECK(memcmp(found, expected, sizeof found) == 0);
    OK(coresync_comm_destroy(comm));
}

static void failures(void) {
    HcclComm comm;
    ThreadHandle thread, host;
    coresync_buffer huge;

    OK(coresync_comm_create("atlas-350", &comm));
    OK(HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 1, 1, &host));
    /* On this product only an AICPU thread may wait. */
    CHECK(HcommThreadNotifyWaitOnThread(host, 0, 1) == CORESYNC_ERROR_INVALID);
    CHECK(strlen(coresync_last_error()) > 0);
    OK(coresync_comm_destroy(comm));

    OK(coresync_comm_create("generic", &comm));
    OK(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 1, 1, &thread));
    CHECK(coresync_buffer_create(comm, "huge", CORESYNC_F32, UINT32_MAX, &huge) == CORESYNC_ERROR_DEVICE);
    OK(HcommThreadNotifyWaitOnThread(thread, 0, 1));
    CHECK(coresync_thread_synchronize(thread) == CORESYNC_ERROR_TIMEOUT);
    OK(HcommThreadNotifyRecordOnThread(thread, thread, 0));
    OK(HcommThreadNotifyRecordOnThread(thread, thread, 0));
    CHECK(coresync_thread_synchronize(thread) == CORESYNC_ERROR_FINDING);
    OK(HcommThreadNotifyWaitOnThread(thread, 0, 0));
    OK(HcommThreadNotifyWaitOnThread(thread, 0, 0));
    CHECK(coresync_thread_synchronize_within(thread, 1) == CORESYNC_ERROR_STILL_RUNNING);
    CHECK(coresync_comm_destroy(comm) == CORESYNC_ERROR_DEADLOCK);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    numbers();
    a_message_on_a_stream(argv[1]);
    types_operators_and_engines();
    failures();
    return 0;
}
