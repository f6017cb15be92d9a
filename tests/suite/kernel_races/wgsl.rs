//! Prints an outline as WGSL, with one access a line.

use std::collections::HashMap;

use super::model::Model;
use super::outline::{Access, Barrier, Index, MOST_TRIPS, Outline, Position, Route, SCALAR, Set, Space, Step, Verb};

#[derive(Default)]
pub struct Wgsl {
    pub text: String,
    /// The line of each access.
    pub lines: HashMap<Position, u32>,
}

impl Wgsl {
    /// Variable `i` has binding `i`, and `totals` the next. All that an invocation loads ends up in its own cell of
    /// `totals`, so that no load is optimised away.
    pub fn new(outline: &Outline, model: &Model) -> Self {
        let mut wgsl = Self::default();
        wgsl.declarations(outline);
        let [x, y, z] = outline.shape;
        wgsl.line(format!("@compute @workgroup_size({x}, {y}, {z})"));
        wgsl.line("fn main(@builtin(local_invocation_index) lane: u32) {");
        wgsl.line("  let core = core_id();");
        wgsl.line(format!("  let id = core * {} + lane;", outline.lanes()));
        wgsl.line("  var round = 0u;");
        wgsl.line("  total = id;");
        for (block, own) in outline.blocks.iter().enumerate() {
            wgsl.line(match own.trips {
                1 => "  {".to_owned(),
                trips => format!("  for (var round = 0u; round < {trips}; round++) {{"),
            });
            for (at, step) in own.steps.iter().enumerate() {
                let line = wgsl.line(format!("    {}", statement(outline, model, (block, at), step)));
                if matches!(step, Step::Access(_)) {
                    wgsl.lines.insert((block, at), line);
                }
            }
            wgsl.line("  }");
        }
        wgsl.line("  totals[id] = total;");
        wgsl.line("}");
        for (position, step) in outline.steps() {
            if let Step::Access(access @ Access { in_helper: true, .. }) = step {
                let line = wgsl.line(format!("fn {}(i: u32) {{ {} }}", helper(position), touch(outline, access, "i")));
                wgsl.lines.insert(position, line);
            }
        }
        wgsl
    }

    /// Adds a line, and returns its number.
    fn line(&mut self, text: impl AsRef<str>) -> u32 {
        self.text += text.as_ref();
        self.text.push('\n');
        self.text.lines().count() as u32
    }

    fn declarations(&mut self, outline: &Outline) {
        let storage = |binding| format!("@group(0) @binding({binding}) var<storage, read_write>");
        self.line("struct Item { a: u32, b: u32, pair: vec2u }");
        for (number, variable) in outline.variables.iter().enumerate() {
            let (element, length) = (variable.element.name, outline.length());
            self.line(match (variable.space, variable.runtime_sized) {
                (Space::Storage, true) => format!("{} v{number}: array<{element}>;", storage(number)),
                (Space::Storage, false) => format!("{} v{number}: array<{element}, {length}>;", storage(number)),
                (Space::Workgroup, _) => format!("var<workgroup> v{number}: array<{element}, {length}>;"),
            });
        }
        self.line(format!("{} totals: array<u32>;", storage(outline.variables.len())));
        self.line("var<workgroup> spare: u32;");
        self.line("var<private> total: u32;");
    }
}

fn helper((block, at): Position) -> String {
    format!("access_{block}_{at}")
}

fn statement(outline: &Outline, model: &Model, position: Position, step: &Step) -> String {
    match step {
        Step::Access(access) => {
            let index = index(access.index);
            let body = if access.in_helper {
                format!("{}({index});", helper(position))
            } else {
                touch(outline, access, &index)
            };
            only("core", access.cores, only("lane", access.lanes, body))
        }
        Step::Return { cores, lanes } => {
            only("core", *cores, only("lane", *lanes, "totals[id] = total; return;".into()))
        }
        Step::Barrier { barrier, cores } => {
            let call = match barrier {
                Barrier::Storage => "storageBarrier();".to_owned(),
                Barrier::Workgroup => "workgroupBarrier();".to_owned(),
                Barrier::UniformLoad => format!("total += workgroupUniformLoad(&{});", uniform_word(outline)),
            };
            only("core", *cores, call)
        }
        Step::CoreBarrier => "core_barrier();".into(),
        Step::Record(route) => {
            let call = format!("notify_record(peer, {} + core);", first_notify(outline, model, route));
            for_peers(outline, route.pairs.iter().copied(), &call)
        }
        Step::Wait(route) => {
            let call = format!("notify_wait({} + peer, 0);", first_notify(outline, model, route));
            for_peers(outline, route.pairs.iter().map(|&(sender, receiver)| (receiver, sender)), &call)
        }
    }
}

/// Runs `body` where the variable `name` is in the set.
fn only(name: &str, set: Set, body: String) -> String {
    match set {
        Set::ALL => body,
        Set(bits) if bits.is_power_of_two() => format!("if {name} == {} {{ {body} }}", bits.ilog2()),
        Set(bits) => format!("if (({bits:#x}u >> {name}) & 1) == 1 {{ {body} }}"),
    }
}

fn index(index: Index) -> String {
    let Index { per_lane, per_core, per_round, shift, modulus, base } = index;
    let terms = [(per_lane, "lane"), (per_core, "core"), (per_round, "round")];
    // A constant index past the end would not compile, so that one keeps its terms of zero.
    let terms = terms.iter().filter(|&&(factor, _)| factor > 0 || base > 0);
    let sum: String = terms.map(|(factor, name)| format!("{factor} * {name} + ")).collect();
    format!("({sum}{shift}) % {modulus} + {base}")
}

fn touch(outline: &Outline, access: &Access, index: &str) -> String {
    let place = format!("v{}[{index}]{}", access.variable, access.part.path);
    // A value to store, and a number made from all of a loaded value `x`.
    let (value, digest) = match access.part.type_name {
        "u32" => ("total", "x"),
        "f32" => ("f32(total)", "u32(x)"),
        "vec3u" => ("vec3(total)", "x.x + x.y + x.z"),
        "vec2f" => ("vec2(f32(total))", "u32(x.x + x.y)"),
        "mat3x2f" => ("mat3x2f(f32(total), 1, 2, 3, 4, 5)", "u32(dot(x[0] + x[1], x[2]))"),
        "Item" => ("Item(total, 1, vec2(total))", "x.a + x.b + x.pair.x + x.pair.y"),
        other => unreachable!("{other}"),
    };
    match (outline.variables[access.variable].element.is_atomic(), access.verb) {
        (false, Verb::Load) => format!("{{ let x = {place}; total += {digest}; }}"),
        (false, Verb::Store) => format!("{place} = {value};"),
        (false, Verb::Update(_)) => format!("{place} += {value};"),
        (true, Verb::Load) => format!("total += atomicLoad(&{place});"),
        (true, Verb::Store) => format!("atomicStore(&{place}, {value});"),
        (true, Verb::Update(function)) => format!("total += {function}(&{place}, {value});"),
    }
}

/// A word for `workgroupUniformLoad`: if possible, one that the kernel also writes.
fn uniform_word(outline: &Outline) -> String {
    let mut variables = outline.variables.iter();
    let found =
        variables.position(|variable| variable.space == Space::Workgroup && variable.element.name == SCALAR.name);
    found.map_or("spare".into(), |number| format!("v{number}[0]"))
}

/// Each channel has a notify for each round and sender.
pub fn notifies(outline: &Outline) -> u32 {
    outline.channels() * MOST_TRIPS * outline.cores()
}

fn first_notify(outline: &Outline, model: &Model, route: &Route) -> String {
    let first = route.channel * MOST_TRIPS * outline.cores();
    if model.can_reuse(route.channel) { first.to_string() } else { format!("{first} + round * core_count()") }
}

/// Makes `call` for each pair of this core and a `peer`.
fn for_peers(outline: &Outline, pairs: impl Iterator<Item = (u32, u32)> + Clone, call: &str) -> String {
    let peers = |core| Set::of(pairs.clone().filter(|pair| pair.0 == core).map(|pair| pair.1));
    let table: Vec<_> = (0..outline.cores()).map(|core| format!("{:#x}u", peers(core).0)).collect();
    let is_peer = format!("((array({})[core] >> peer) & 1) == 1", table.join(", "));
    format!("for (var peer = 0u; peer < core_count(); peer++) {{ if {is_peer} {{ {call} }} }}")
}
