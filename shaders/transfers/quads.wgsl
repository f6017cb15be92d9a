// Fill, copy and reduce by all lanes of a wide or a bulk dispatch, 16 bytes at a time. It needs `source_quad`.

// The destination. No dispatch may bind a buffer as both this and `memory`: WebGPU and Metal forbid that for a
// writable buffer.
@group(0) @binding(3) var<storage, read_write> quads: array<vec4u>;

// The 16 bytes that start at any byte of the source.
fn unaligned_quad(byte: u32) -> vec4u {
    var low = source_quad(byte / 16u);
    var high = source_quad((byte + 16u) / 16u);
    if (byte & 8u) != 0u {
        low = vec4(low.zw, high.xy);
        high = high.zwzw;
    }
    if (byte & 4u) != 0u {
        low = vec4(low.yzw, high.x);
        high = high.yzww;
    }
    let shift = (byte & 3u) * 8u;
    if NARROW && shift != 0u {
        low = (low >> vec4(shift)) | (vec4(low.yzw, high.x) << vec4(32u - shift));
    }
    return low;
}

// One loop for each case, since lavapipe runs both sides of a branch within one.
fn transfer_quads(transfer: Instruction, begin: u32, end: u32) {
    let op = operator_of(transfer);
    let to_source = transfer.b / 16u - transfer.a / 16u;
    if op == OPERATOR_FILL {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = vec4(transfer.b);
        }
    } else if (transfer.a - transfer.b) % 16u != 0u {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            var value = unaligned_quad(quad * 16u - transfer.a + transfer.b);
            if op != OPERATOR_COPY {
                value = combine(type_of(transfer), op, quads[quad], value);
            }
            quads[quad] = value;
        }
    } else if op == OPERATOR_COPY {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = source_quad(quad + to_source);
        }
    } else {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = combine(type_of(transfer), op, quads[quad], source_quad(quad + to_source));
        }
    }
}

// Moves one of so many equal parts of the quads from `first` on.
fn transfer_part(transfer: Instruction, first: u32, count: u32, part: u32, parts: u32, lane: u32) {
    // A multiple of the lanes, so that every part starts on a full row of them.
    let share = (count + parts * WIDE_LANES - 1u) / (parts * WIDE_LANES) * WIDE_LANES;
    transfer_quads(transfer, first + part * share + lane, first + min((part + 1u) * share, count));
}
