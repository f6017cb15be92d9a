// Fill, copy and reduce by a thread's own workgroup: a quad at a time, or else a word at a time and at any alignment.

// The shared block of buffers. Atomic, because narrow elements of different threads can share a word.
@group(0) @binding(2) var<storage, read_write> memory: array<atomic<u32>>;

fn first_word(transfer: Instruction) -> u32 {
    return transfer.a / 4u;
}

fn end_word(transfer: Instruction) -> u32 {
    return (transfer.a + transfer.c + 3u) / 4u;
}

fn source_word(transfer: Instruction, word: u32) -> u32 {
    let byte = word * 4u - transfer.a + transfer.b;
    // At the ends of a misaligned source one of the two words may lie outside memory. It is not used.
    let last = select(0xffffffffu, arrayLength(&memory) - 1u, NARROW);
    var value = atomicLoad(&memory[min(byte / 4u, last)]);
    let shift = (byte & 3u) * 8u;
    if NARROW && shift != 0u {
        value = (value >> shift) | (atomicLoad(&memory[min((byte + 4u) / 4u, last)]) << (32u - shift));
    }
    return value;
}

// Changes only the bits of `mask`, whatever a neighbour does to the others meanwhile. Two threads may store the same
// value at once, so no bit that is already right is touched.
fn write_bits(word: u32, mask: u32, value: u32) {
    if NARROW && mask != 0xffffffffu {
        atomicAnd(&memory[word], value | ~mask);
        atomicOr(&memory[word], value & mask);
    } else {
        atomicStore(&memory[word], value);
    }
}

fn transfer_word(transfer: Instruction, word: u32) {
    let op = operator_of(transfer);
    var value = transfer.b;
    if op != OPERATOR_FILL {
        value = source_word(transfer, word);
    }
    if op < OPERATOR_COPY {
        value = combine(type_of(transfer), op, vec4(atomicLoad(&memory[word])), vec4(value)).x;
    }
    write_bits(word, covered_bits(transfer, word), value);
}

// Does all of a small transfer, or the ends of a wide one around its quads.
fn transfer_words(transfer: Instruction, lane: u32) {
    let skipped = select(0u, quad_count(transfer) * 4u, USES_WIDE_TRANSFERS && (transfer.head & RAGGED) != 0u);
    for (var word = first_word(transfer) + lane; word < end_word(transfer) - skipped; word += LANES) {
        transfer_word(transfer, word + select(0u, skipped, word >= first_quad(transfer) * 4u));
    }
}

fn transfer_whole_quads(transfer: Instruction, lane: u32) {
    let op = operator_of(transfer);
    for (var quad = lane; quad < transfer.c / 16u; quad += LANES) {
        var value = vec4(transfer.b);
        if op != OPERATOR_FILL {
            value = quads[transfer.b / 16u + quad];
        }
        if op < OPERATOR_COPY {
            value = combine(type_of(transfer), op, quads[transfer.a / 16u + quad], value);
        }
        quads[transfer.a / 16u + quad] = value;
    }
}
