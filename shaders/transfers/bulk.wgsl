// One piece of a bulk transfer, between windows of two different buffers. Nothing else runs meanwhile.

struct Piece {
    // An `Instruction`, with addresses within the windows.
    transfer: vec4u,
    workgroups: u32,
    canary_trips: u32,
}

// Not a uniform, for each value of which Mesa 22 would compile the shader again.
@group(0) @binding(4) var<storage, read> piece: Piece;
@group(0) @binding(5) var<storage, read> source: array<vec4u>;

fn coresync_setting(name: u32) -> u32 {
    return piece.canary_trips;
}

fn source_quad(index: u32) -> vec4u {
    // At a ragged end one of two quads may lie outside the window. It is not used.
    return source[min(index, arrayLength(&source) - 1u)];
}

// Does a quad of which the transfer covers only a part.
fn transfer_end(transfer: Instruction, quad: u32) {
    let op = operator_of(transfer);
    var value = vec4(transfer.b);
    if op != OPERATOR_FILL {
        value = unaligned_quad(quad * 16u - transfer.a + transfer.b);
    }
    if op < OPERATOR_COPY {
        value = combine(type_of(transfer), op, quads[quad], value);
    }
    let word = quad * 4u;
    let mask = vec4(
        covered_bits(transfer, word),
        covered_bits(transfer, word + 1u),
        covered_bits(transfer, word + 2u),
        covered_bits(transfer, word + 3u),
    );
    quads[quad] = (quads[quad] & ~mask) | (value & mask);
}

@compute @workgroup_size(WIDE_LANES)
fn bulk_transfer(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let transfer = Instruction(piece.transfer.x, piece.transfer.y, piece.transfer.z, piece.transfer.w);
    let first = first_quad(transfer);
    let end = (transfer.a + transfer.c) / 16u;
    transfer_part(transfer, first, max(first, end) - first, id.x, piece.workgroups, lane);

    let does_the_start = lane == 0u && transfer.a % 16u != 0u;
    let does_the_end = lane == 1u && (transfer.a + transfer.c) % 16u != 0u && end >= first;
    if id.x == 0u && (does_the_start || does_the_end) {
        transfer_end(transfer, select(end, first - 1u, does_the_start));
    }
    coresync_prove_completion(lane);
}
