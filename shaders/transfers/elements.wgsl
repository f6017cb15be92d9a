// Arithmetic on packed elements, four words at a time.

// The program has 8-bit or 16-bit elements.
override NARROW: bool;

const TYPE_F32 = 0u;
const TYPE_I32 = 1u;
const TYPE_U32 = 2u;
const TYPE_F16 = 3u;
const TYPE_BF16 = 4u;
const TYPE_I8 = 5u;
const TYPE_U8 = 6u;

const OPERATOR_SUM = 0u;
const OPERATOR_PROD = 1u;
const OPERATOR_MAX = 2u;
const OPERATOR_MIN = 3u;
// The operators that combine two elements lie below these.
const OPERATOR_COPY = 0x80u;
const OPERATOR_FILL = 0x81u;

fn combine_floats(op: u32, a_bits: vec4u, b_bits: vec4u) -> vec4u {
    let a = bitcast<vec4f>(a_bits);
    let b = bitcast<vec4f>(b_bits);
    let arithmetic = select(a + b, a * b, op == OPERATOR_PROD);
    let extreme = select(min(a, b), max(a, b), op == OPERATOR_MAX);
    return bitcast<vec4u>(select(arithmetic, extreme, op == OPERATOR_MAX || op == OPERATOR_MIN));
}

// `sign` is the sign bit, or zero: flipping it puts signed values in unsigned order.
fn combine_integers(op: u32, sign: u32, a: vec4u, b: vec4u) -> vec4u {
    let arithmetic = select(a + b, a * b, op == OPERATOR_PROD);
    let a_is_less = (a ^ vec4(sign)) < (b ^ vec4(sign));
    let extreme = select(a, b, a_is_less == vec4(op == OPERATOR_MAX));
    return select(arithmetic, extreme, op == OPERATOR_MAX || op == OPERATOR_MIN);
}

// The conversions use integers, since `pack2x16float` may round either way and flush subnormals.
fn widen_f16(half: vec4u) -> vec4u {
    let magnitude = half & vec4(0x7fffu);
    let normal = (magnitude << vec4(13u)) + vec4(0x38000000u);
    let subnormal = bitcast<vec4u>(vec4f(magnitude) * 0x1p-24f);
    let finite = select(normal, subnormal, magnitude < vec4(0x400u));
    let wide = select(finite, normal | vec4(0x7f800000u), magnitude >= vec4(0x7c00u));
    return wide | ((half & vec4(0x8000u)) << vec4(16u));
}

fn shift_rounding_to_even(value: vec4u, shift: vec4u) -> vec4u {
    let below_half = (vec4(1u) << (shift - 1u)) - 1u;
    return (value + below_half + ((value >> shift) & vec4(1u))) >> shift;
}

fn round_to_f16(bits: vec4u) -> vec4u {
    let magnitude = bits & vec4(0x7fffffffu);
    let exponent = magnitude >> vec4(23u);
    let normal = min(shift_rounding_to_even(magnitude - 0x38000000u, vec4(13u)), vec4(0x7c00u));
    let significand = (magnitude & vec4(0x7fffffu)) | vec4(0x800000u);
    let shift = 126u - clamp(exponent, vec4(100u), vec4(112u));
    let number = select(normal, shift_rounding_to_even(significand, shift), exponent < vec4(113u));
    let half = select(number, vec4(0x7e00u), magnitude > vec4(0x7f800000u));
    return half | ((bits >> vec4(16u)) & vec4(0x8000u));
}

fn round_to_bf16(bits: vec4u) -> vec4u {
    let is_nan = (bits & vec4(0x7fffffffu)) > vec4(0x7f800000u);
    return select(shift_rounding_to_even(bits, vec4(16u)), vec4(0x7fc0u), is_nan);
}

fn combine_halves(op: u32, is_f16: bool, a_words: vec4u, b_words: vec4u, shift: u32) -> vec4u {
    let a = (a_words >> vec4(shift)) & vec4(0xffffu);
    let b = (b_words >> vec4(shift)) & vec4(0xffffu);
    let wide_a = select(a << vec4(16u), widen_f16(a), is_f16);
    let wide_b = select(b << vec4(16u), widen_f16(b), is_f16);
    let wide = combine_floats(op, wide_a, wide_b);
    return select(round_to_bf16(wide), round_to_f16(wide), is_f16) << vec4(shift);
}

fn combine_bytes(op: u32, sign: u32, a_words: vec4u, b_words: vec4u, shift: u32) -> vec4u {
    let a = (a_words >> vec4(shift)) & vec4(0xffu);
    let b = (b_words >> vec4(shift)) & vec4(0xffu);
    return (combine_integers(op, sign, a, b) & vec4(0xffu)) << vec4(shift);
}

fn combine(element_type: u32, op: u32, a: vec4u, b: vec4u) -> vec4u {
    var result: vec4u;
    if element_type == TYPE_F32 {
        result = combine_floats(op, a, b);
    } else if !NARROW || element_type <= TYPE_U32 {
        result = combine_integers(op, select(0u, 0x80000000u, element_type == TYPE_I32), a, b);
    } else if element_type <= TYPE_BF16 {
        let is_f16 = element_type == TYPE_F16;
        result = combine_halves(op, is_f16, a, b, 0u) | combine_halves(op, is_f16, a, b, 16u);
    } else {
        let sign = select(0x80u, 0u, element_type == TYPE_U8);
        result = combine_bytes(op, sign, a, b, 0u) | combine_bytes(op, sign, a, b, 8u)
            | combine_bytes(op, sign, a, b, 16u) | combine_bytes(op, sign, a, b, 24u);
    }
    return result;
}
