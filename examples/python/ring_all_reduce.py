"""A ring all-reduce: checked for every interleaving, run on the GPU, then checked again without its credits."""

import numpy as np

import coresync

RANKS, CHUNK = 4, 256
READY, CREDIT = 0, 1


def ring(inputs: np.ndarray, *, credits: bool) -> coresync.Program:
    builder = coresync.ProgramBuilder()
    ranks = [builder.thread(f"rank{r}", notifies=2) for r in range(RANKS)]
    data = [builder.buffer_with(f"data{r}", inputs[r]) for r in range(RANKS)]
    inbox = [builder.buffer(f"inbox{r}", CHUNK) for r in range(RANKS)]

    def chunk(rank: int, index: int) -> coresync.Slice:
        start = index % RANKS * CHUNK
        return data[rank][start : start + CHUNK]

    for r in range(RANKS):
        on, left, right = builder.on(ranks[r]), (r - 1) % RANKS, (r + 1) % RANKS
        for step in range(2 * (RANKS - 1)):
            on.copy(inbox[right], chunk(r, r - step))
            on.record(ranks[right], READY)
            on.wait(READY)
            # The first lap sums each chunk on one rank, and the second hands the sums round.
            if step < RANKS - 1:
                on.reduce("sum", chunk(r, r - step - 1), inbox[r])
            else:
                on.copy(chunk(r, r - step - 1), inbox[r])
            # A credit tells the left neighbour that it may write the inbox again.
            if credits:
                on.record(ranks[left], CREDIT)
                on.wait(CREDIT)
    return builder.build()


inputs = np.random.default_rng(0).integers(-100, 100, (RANKS, RANKS * CHUNK)).astype(np.float32)
program = ring(inputs, credits=True)
checked = coresync.check(program)
assert checked.ok, checked

result = coresync.run(program, workgroups=RANKS)
assert result.ok, result
for r in range(RANKS):
    np.testing.assert_array_equal(result.buffers[f"data{r}"], inputs.sum(axis=0))
print(f"{result.stats.operations} operations in {result.stats.workgroups} workgroups on {result.stats.adapter}")

print("Without the credits:")
print(coresync.check(ring(inputs, credits=False)))
