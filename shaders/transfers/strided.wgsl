// Fill, copy and reduce on strided views, an element at a time.
//
// The views of such an instruction are described in `code`, after all the threads. The first vector has the
// destination's address and its number of axes, and then the source's (or the word to fill with). The axes follow,
// the innermost first, each with its stride in bytes and its count.

// The most elements that one lane moves before the interpreter counts its fuel again.
const STRIDED_TRIPS = 64u;

fn size_of(element_type: u32) -> u32 {
    return select(select(1u, 2u, element_type <= TYPE_BF16), 4u, element_type <= TYPE_U32);
}

fn mask_of(element_type: u32) -> u32 {
    return 0xffffffffu >> (32u - 8u * size_of(element_type));
}

// A negative stride wraps round to the right address.
fn address_of(element: u32, start: u32, first_axis: u32, axes: u32) -> u32 {
    var address = start;
    var rest = element;
    for (var index = 0u; index < axes; index++) {
        let axis = code[first_axis + index];
        let outer = rest / axis.y;
        address += (rest - outer * axis.y) * axis.x;
        rest = outer;
    }
    return address;
}

fn to_float(element_type: u32, bits: u32) -> f32 {
    var value = f32(bits);
    if element_type == TYPE_F32 {
        value = bitcast<f32>(bits);
    } else if element_type == TYPE_F16 {
        value = bitcast<f32>(widen_f16(vec4(bits)).x);
    } else if element_type == TYPE_BF16 {
        value = bitcast<f32>(bits << 16u);
    } else if element_type == TYPE_I32 {
        value = f32(bitcast<i32>(bits));
    } else if element_type == TYPE_I8 {
        value = f32(bitcast<i32>(bits << 24u) >> 24u);
    }
    return value;
}

// To an integer it rounds to even and saturates, and NaN gives zero.
fn from_float(element_type: u32, value: f32) -> u32 {
    var bits = bitcast<u32>(value);
    let whole = select(round(value), 0.0, (bits & 0x7fffffffu) > 0x7f800000u);
    if element_type == TYPE_F16 {
        bits = round_to_f16(vec4(bits)).x;
    } else if element_type == TYPE_BF16 {
        bits = round_to_bf16(vec4(bits)).x;
    } else if element_type == TYPE_I32 {
        // WGSL's own conversion stops at the largest integer that is also a float.
        bits = select(bitcast<u32>(i32(whole)), 0x7fffffffu, whole >= 0x1p31f);
    } else if element_type == TYPE_U32 {
        bits = select(u32(whole), 0xffffffffu, whole >= 0x1p32f);
    } else if element_type == TYPE_I8 {
        bits = bitcast<u32>(i32(clamp(whole, -128.0, 127.0)));
    } else if element_type == TYPE_U8 {
        bits = u32(clamp(whole, 0.0, 255.0));
    }
    return bits;
}

fn transfer_element(transfer: Instruction, views: vec4u, element: u32) {
    let op = operator_of(transfer);
    let dst_type = type_of(transfer);
    let src_type = transfer.head >> SOURCE_TYPE_SHIFT;
    var value = views.z;
    if op != OPERATOR_FILL {
        let src = address_of(element, views.z, transfer.a + 1u + views.y, views.w);
        value = (atomicLoad(&memory[src / 4u]) >> (src % 4u * 8u)) & mask_of(src_type);
        if src_type != dst_type {
            value = from_float(dst_type, to_float(src_type, value));
        }
    }
    let dst = address_of(element, views.x, transfer.a + 1u, views.y);
    let shift = dst % 4u * 8u;
    if op < OPERATOR_COPY {
        value = combine(dst_type, op, vec4(atomicLoad(&memory[dst / 4u]) >> shift), vec4(value)).x;
    }
    write_bits(dst / 4u, mask_of(dst_type) << shift, value << shift);
}

// Moves the elements from `b` to `c`.
fn transfer_elements(part: Instruction, lane: u32) {
    let views = code[part.a];
    for (var element = part.b + lane; element < part.c; element += LANES) {
        transfer_element(part, views, element);
    }
}
