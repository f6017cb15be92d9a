//! Writes random kernels, with every kind of control flow around their waits and of value alive across them.

use fastrand::Rng;

use super::outline::{Block, Function, Outline, Statement};

/// The lanes of the plain form, and the words of output for each core.
pub(super) const LANES: usize = 32;

/// Starts a line that only the plain form has.
const ONLY_PLAIN: &str = "// plain: ";
/// Stands for a lane's early return. In the plain form the lane goes on, but affects nothing.
const LEAVE: &str = "LEAVE;";
/// In the plain form these put a struct in an array of one, and take it out. FXC can then index its members.
const WRAP: &str = "WRAP";
const UNWRAP: &str = "[FIRST]";
/// Two ways to end a loop's body. FXC refuses the first if the loop has a barrier.
const SKIP_BY_CONTINUE: &str = "if lane % 3u == 0u { continue; }\nlog_value(7u);\n";
const SKIP_BY_IF: &str = "if lane % 3u != 0u { log_value(7u); }\n";

/// Lanes from `USED` up, which only the plain form has, run the same code but affect no other lane.
const PRELUDE: &str = "
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
struct Mixed { flag: bool, pair: vec2<i32>, grid: mat2x2f, list: array<u32, 3> }
var<private> core: u32;
var<private> lane: u32;
var<private> has_left: bool;
var<private> hidden: u32 = 5u;
var<private> long: array<u32, 40>;
var<workgroup> tile: array<vec2u, 32>;
var<workgroup> tally: atomic<u32>;

// Shows a skipped, repeated or reordered side effect.
fn log_value(value: u32) {
    if !has_left { out[core * 32u + lane] = (out[core * 32u + lane] * 31u + value + 1u) * u32(lane < USED); }
}
fn mixed(seed: u32) -> Mixed {
    return Mixed(seed % 2u == 0u, vec2(i32(seed % 99u), -3), mat2x2f(f32(seed % 64u), 1.0, 2.0, 3.0), array(seed, 1u, seed ^ 9u));
}
fn digest(m: Mixed) -> u32 { return u32(m.flag) + bitcast<u32>(m.pair.x * m.pair.y) + u32(m.grid[0][0] + m.grid[1][1]) + m.list[0] + m.list[2]; }
// From 1 to 3. A call's result is saved across a wait, never computed again.
fn small(value: u32) -> u32 { return value % 3u + 1u; }
// Goes wrong if lanes are out of step at the barriers.
fn exchange(value: u32) -> u32 {
    tile[lane].x = value;
    workgroupBarrier();
    let other = tile[(lane + USED / 2u) % USED].x;
    workgroupBarrier();
    return other;
}
fn exchange_from(first: u32, value: u32) -> u32 {
    var moving = value;
    for (var trip = first; trip < 4u; trip++) { moving = exchange(moving + trip); }
    return exchange(moving);
}
";

/// A kernel, and a form of it for a plain dispatch.
pub(super) struct RandomKernel {
    pub wgsl: String,
    /// It avoids the faults that the rewrite works round: its lanes fill whole vectors, and its `continuing`
    /// blocks use no `let` of the loop's body. It also avoids what FXC refuses.
    pub plain: String,
}

impl std::fmt::Debug for RandomKernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.wgsl)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waits {
    /// All cores go alike.
    Barriers,
    /// Each core goes its own way.
    Notifies,
    /// As `Notifies`, and each lane may return at any time. So there are no barriers of WGSL.
    EarlyReturns,
}

#[derive(Clone, Default)]
struct Scope {
    /// `u32` expressions that are the same in all lanes, and any that are not.
    uniform: Vec<String>,
    varying: Vec<String>,
    places: Vec<String>,
    /// All lanes are here.
    converged: bool,
    /// The jumps that are allowed.
    jumps: Vec<&'static str>,
    is_nested: bool,
    /// A lane may return from the entry point here.
    may_leave: bool,
}

pub(super) struct Generator {
    rng: Rng,
    waits: Waits,
    names: u32,
    helpers: u32,
}

impl Generator {
    pub(super) fn kernel(outline: &Outline, waits: Waits) -> RandomKernel {
        let mut generator = Self { rng: Rng::with_seed(0), waits, names: 0, helpers: 0 };
        let [x, y, z] = outline.shape;
        let mut source = format!("const USED = {}u;{PRELUDE}", x * y * z);
        let base = Scope {
            uniform: vec![if waits == Waits::Barriers { "core_count()" } else { "core_id()" }.to_owned()],
            varying: ["lane", "hidden", "long[lane]", "tile[lane].y"].map(str::to_owned).into(),
            places: ["hidden", "long[lane]", "tile[lane].y"].map(str::to_owned).into(),
            converged: true,
            ..Scope::default()
        };
        for (index, helper) in outline.helpers.iter().enumerate() {
            let mut scope = Scope { jumps: vec!["return *place;"], ..base.clone() };
            scope.uniform.push("same".to_owned());
            scope.varying.extend(["own", "(*place)"].map(str::to_owned));
            scope.places.push("(*place)".to_owned());
            let body = generator.function(scope, helper);
            source += &format!(
                "fn helper{index}(same: u32, own: u32, place: ptr<function, u32>) -> u32 {{\n{body}return own + same;\n}}\n"
            );
            generator.helpers += 1;
        }
        let may_leave = waits == Waits::EarlyReturns;
        let body = generator.function(Scope { jumps: vec!["return;"], may_leave, ..base }, &outline.main);
        let main = format!(
            "fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {{\n\
             core = group.x;\nlane = index;\nlog_value(0u);\n{body}}}\n"
        );
        RandomKernel {
            wgsl: format!("{source}@compute @workgroup_size({x}, {y}, {z}) {main}")
                .replace(LEAVE, "return;")
                .replace(WRAP, "")
                .replace(UNWRAP, ""),
            plain: format!("{source}@compute @workgroup_size({LANES}) {main}")
                .replace(ONLY_PLAIN, "")
                .replace(LEAVE, "has_left = true;")
                .replace(SKIP_BY_CONTINUE, SKIP_BY_IF)
                .replace(WRAP, "array")
                .replace(UNWRAP, "[0]"),
        }
    }

    fn function(&mut self, mut scope: Scope, function: &Function) -> String {
        let mut text = self.statements(&mut scope, &function.body);
        text += self.wait();
        text += &format!("log_value({});\n", scope.varying.join(" + "));
        scope.converged = false;
        text + &self.for_loop(&scope, &function.ending)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn expression(&mut self, scope: &Scope, uniform: bool) -> String {
        let first = self.pick(if uniform { &scope.uniform } else { &scope.varying });
        let second = if self.rng.bool() { self.pick(&scope.uniform) } else { format!("{}u", self.rng.u32(1..9)) };
        format!("({first} {} {second})", self.pick(&["+", "*", "^", "+"]))
    }

    /// An expression that may steer control flow.
    fn decider(&mut self, scope: &Scope) -> String {
        self.expression(scope, scope.converged)
    }

    fn wait(&self) -> &'static str {
        match self.waits {
            Waits::Barriers => "core_barrier();\n",
            Waits::Notifies | Waits::EarlyReturns => "notify_record(core_id(), 0u);\nnotify_wait(0u, 0u);\n",
        }
    }

    fn perhaps_wait(&mut self, scope: &Scope) -> &'static str {
        if scope.converged && self.rng.bool() { self.wait() } else { "" }
    }

    fn statements(&mut self, scope: &mut Scope, block: &Block) -> String {
        let mut text = String::new();
        for (seed, statement) in &block.statements {
            self.rng.seed(*seed);
            text += &self.statement(scope, statement);
            if scope.may_leave && self.rng.u32(..3) == 0 {
                let value = self.expression(scope, false);
                text += &format!("if lane == {}u || {value} % 7u == 1u {{ {LEAVE} }}\n", self.rng.u32(..2));
            }
        }
        self.rng.seed(block.seed);
        text
    }

    fn block(&mut self, scope: &Scope, block: &Block) -> String {
        let mut inner = Scope { is_nested: true, ..scope.clone() };
        let text = self.statements(&mut inner, block);
        format!("{text}{}log_value({});\n", self.perhaps_wait(scope), self.expression(&inner, false))
    }

    fn statement(&mut self, scope: &mut Scope, statement: &Statement) -> String {
        match statement {
            Statement::Simple => self.simple(scope),
            Statement::Divergent(body) => {
                let inner = Scope { converged: false, jumps: Vec::new(), ..scope.clone() };
                format!("if {} % 2u == 0u {{\n{}}}\n", self.decider(&inner), self.block(&inner, body))
            }
            Statement::If(arms) => {
                let decider = self.decider(scope);
                let [accept, reject] = arms.each_ref().map(|arm| self.block(scope, arm));
                format!("if {decider} % 2u == 0u {{\n{accept}}} else {{\n{reject}}}\n")
            }
            Statement::Switch(arms) => {
                let decider = self.decider(scope);
                let inner = Scope { jumps: [&scope.jumps[..], &["break;"]].concat(), ..scope.clone() };
                let [first, second, other] = arms.each_ref().map(|arm| self.block(&inner, arm));
                format!(
                    "switch {decider} % 4u {{\ncase 0u, 2u: {{\n{first}}}\ndefault: {{\n{other}}}\ncase 1u: {{\n{second}}}\n}}\n"
                )
            }
            Statement::For(body) => self.for_loop(scope, body),
            Statement::While(body) => self.while_loop(scope, body),
            Statement::Loop { body, continuing } => self.loop_with_continuing(scope, body, continuing),
        }
    }

    fn simple(&mut self, scope: &mut Scope) -> String {
        let (name, value, same) = (self.name(), self.expression(scope, false), self.expression(scope, true));
        let declare = |scope: &mut Scope, text: String, reading: String, is_place: bool| {
            scope.places.extend(is_place.then(|| reading.clone()));
            scope.varying.push(reading);
            text
        };
        let has_all_lanes = scope.converged && self.waits != Waits::EarlyReturns;
        match self.rng.u32(..13) {
            0 => declare(scope, format!("let {name} = {value};\n"), name, false),
            1 => declare(scope, format!("var {name}: u32;\n{name} += {value};\n"), name, true),
            2 => declare(scope, format!("let {name} = mixed({value});\n"), format!("digest({name})"), false),
            3 => {
                let text = format!(
                    "var {name} = {WRAP}(mixed({value}));\nlet p{name} = &{name}{UNWRAP}.list[{value} % 3u];\n"
                );
                scope.varying.push(format!("digest({name}{UNWRAP})"));
                declare(scope, text, format!("(*p{name})"), true)
            }
            4 => {
                scope.uniform.push(name.clone());
                format!("let {name} = {same};\n")
            }
            5 => format!("{} += {value};\n", self.pick(&scope.places)),
            6 if has_all_lanes => {
                let text = format!("tile[lane].x = {value};\natomicAdd(&tally, {value} * u32(lane < USED));\n");
                let reading =
                    format!("let {name} = tile[(lane + 5u) % USED].x + atomicLoad(&tally);\nworkgroupBarrier();\n");
                declare(scope, text + self.wait() + &reading, name, false)
            }
            7 | 8 if scope.converged && self.helpers > 0 => {
                let call = format!(
                    "helper{}({}, {value}, &c{name})",
                    self.rng.u32(..self.helpers),
                    self.pick(&[&*same, "0u", "3u"])
                );
                let text = format!("var c{name} = {value};\nlet {name} = {} + {call};\n", self.pick(&scope.varying));
                scope.varying.push(format!("c{name}"));
                declare(scope, text, name, false)
            }
            9 | 10 if !scope.jumps.is_empty() && scope.is_nested => {
                format!("if {} % 3u == 0u {{\n{}\n}}\n", self.decider(scope), self.pick(&scope.jumps))
            }
            11 if has_all_lanes => declare(scope, format!("let {name} = exchange({value});\n"), name, false),
            12 if has_all_lanes => {
                let text = format!("let f{name} = small({same});\n{}", self.wait());
                declare(scope, text + &format!("let {name} = exchange_from(f{name}, {value});\n"), name, false)
            }
            6 | 11 if scope.converged => {
                let text = format!("if !has_left {{ tile[lane].x = {value}; }}\n{}", self.wait());
                let reading = format!("let {name} = tile[(lane + 5u) % USED].x;\n{}", self.wait());
                declare(scope, text + &reading, name, false)
            }
            _ => format!("log_value({value});\n"),
        }
    }

    /// Declares a number from 1 to 3, `n` and the counter's name, that may be saved before the loop starts.
    /// Returns that text, the counter and the body's scope.
    fn start_loop(&mut self, scope: &Scope) -> (String, String, Scope) {
        let counter = self.name();
        let text = format!("let n{counter} = small({});\n{}", self.decider(scope), self.perhaps_wait(scope));
        let mut inner = Scope { jumps: [&scope.jumps[..], &["break;", "continue;"]].concat(), ..scope.clone() };
        if scope.converged { &mut inner.uniform } else { &mut inner.varying }.push(counter.clone());
        (text, counter, inner)
    }

    /// A lane that had lost the first value would make more trips.
    fn for_loop(&mut self, scope: &Scope, body: &Block) -> String {
        let (start, counter, inner) = self.start_loop(scope);
        let body = self.block(&inner, body);
        let has_barriers = body.contains("exchange") || body.contains("workgroupBarrier");
        let is_cut = body.contains(self.wait()) || body.contains("helper");
        // The rewrite leaves such a loop as it is, so FXC would refuse it in either form.
        let end = if cfg!(windows) && has_barriers && !is_cut { SKIP_BY_IF } else { SKIP_BY_CONTINUE };
        format!("{start}for (var {counter} = n{counter}; {counter} < 4u; {counter}++) {{\n{body}{end}}}\n")
    }

    /// A lane that had lost the step would never finish.
    fn while_loop(&mut self, scope: &Scope, body: &Block) -> String {
        let (start, counter, inner) = self.start_loop(scope);
        let body = self.block(&inner, body);
        format!("{start}var {counter} = 0u;\nwhile {counter} < 3u {{\n{counter} += n{counter};\n{body}}}\n")
    }

    /// `continuing` uses a value and a pointer of the body, after what they were computed from has changed.
    fn loop_with_continuing(&mut self, scope: &Scope, body: &Block, continuing: &Block) -> String {
        let (start, counter, inner) = self.start_loop(scope);
        let (value, index) = (self.expression(scope, false), self.expression(scope, false));
        let body = self.block(&inner, body);
        let continuing = self.block(&Scope { jumps: Vec::new(), may_leave: false, ..inner }, continuing);
        format!(
            "{start}var {counter} = 0u;\nloop {{\n\
             let k{counter} = {value} + {counter};\n\
             let p{counter} = &long[({index} + {counter}) % 40u];\n\
             let last{counter} = {counter} + 1u >= n{counter};\n\
             {ONLY_PLAIN}var kept{counter} = vec3(k{counter}, ({index} + {counter}) % 40u, u32(last{counter}));\n\
             {counter}++;\n\
             {body}continuing {{\n\
             {ONLY_PLAIN}let k{counter} = kept{counter}.x; let p{counter} = &long[kept{counter}.y];\n\
             {ONLY_PLAIN}let last{counter} = kept{counter}.z == 1u;\n\
             {continuing}*p{counter} += k{counter};\nlog_value(*p{counter} + long[lane]);\nbreak if last{counter};\n}}\n}}\n"
        )
    }
}
