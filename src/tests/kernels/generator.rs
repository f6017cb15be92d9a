//! Random kernels, with every kind of control flow around their waits and of value alive across them.

use fastrand::Rng;

pub(super) const LANES: usize = 16;

const PRELUDE: &str = "
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
struct Mixed { flag: bool, pair: vec2<i32>, grid: mat2x2f, list: array<u32, 3> }
var<private> core: u32;
var<private> lane: u32;
var<private> hidden: u32 = 5u;
var<private> long: array<u32, 40>;
var<workgroup> tile: array<vec2u, 16>;
var<workgroup> tally: atomic<u32>;

// Shows a skipped, repeated or reordered side effect.
fn log_value(value: u32) { out[core * 16u + lane] = out[core * 16u + lane] * 31u + value + 1u; }
fn mixed(seed: u32) -> Mixed {
    return Mixed(seed % 2u == 0u, vec2(i32(seed % 99u), -3), mat2x2f(f32(seed % 64u), 1.0, 2.0, 3.0), array(seed, 1u, seed ^ 9u));
}
fn digest(m: Mixed) -> u32 { return u32(m.flag) + bitcast<u32>(m.pair.x * m.pair.y) + u32(m.grid[0][0] + m.grid[1][1]) + m.list[0] + m.list[2]; }
";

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
    depth: u32,
}

pub(super) struct Generator {
    rng: Rng,
    /// With notifies each core goes its own way; with barriers all go alike.
    uses_notifies: bool,
    lets_in_continuing: bool,
    names: u32,
    helpers: u32,
    budget: u32,
}

impl Generator {
    /// naga's GLSL cannot use a loop body's `let` in its `continuing`, so on GL no plain kernel has one.
    pub(super) fn kernel(seed: u64, lets_in_continuing: bool) -> String {
        let mut generator = Self {
            rng: Rng::with_seed(seed),
            uses_notifies: seed % 2 == 1,
            lets_in_continuing,
            names: 0,
            helpers: 0,
            budget: 0,
        };
        let mut source = PRELUDE.to_owned();
        let base = Scope {
            uniform: vec![if generator.uses_notifies { "core_id()" } else { "core_count()" }.to_owned()],
            varying: ["lane", "hidden", "long[lane]", "tile[lane].y"].map(str::to_owned).into(),
            places: ["hidden", "long[lane]", "tile[lane].y"].map(str::to_owned).into(),
            converged: true,
            ..Scope::default()
        };
        for helper in 0..generator.rng.u32(..3) {
            let mut scope = Scope { jumps: vec!["return *place;"], ..base.clone() };
            scope.uniform.push("same".to_owned());
            scope.varying.extend(["own", "(*place)"].map(str::to_owned));
            scope.places.push("(*place)".to_owned());
            let body = generator.function(scope, 7);
            source += &format!(
                "fn helper{helper}(same: u32, own: u32, place: ptr<function, u32>) -> u32 {{\n{body}return own + same;\n}}\n"
            );
            generator.helpers += 1;
        }
        let body = generator.function(Scope { jumps: vec!["return;"], ..base }, 16);
        source
            + &format!(
                "@compute @workgroup_size({LANES}) fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {{\n\
                 core = group.x;\nlane = index;\nlog_value(0u);\n{body}}}\n"
            )
    }

    /// A body that ends with code in which some lanes leave early, from within a loop.
    fn function(&mut self, mut scope: Scope, budget: u32) -> String {
        self.budget = budget;
        let mut text = self.statements(&mut scope, budget);
        text += &self.wait();
        text += &format!("log_value({});\n", scope.varying.join(" + "));
        (scope.converged, self.budget) = (false, 3);
        text + &self.looped(&scope)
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

    fn wait(&self) -> String {
        if self.uses_notifies { "notify_record(core_id(), 0u);\nnotify_wait(0u, 0u);\n" } else { "core_barrier();\n" }
            .to_owned()
    }

    fn statements(&mut self, scope: &mut Scope, most: u32) -> String {
        let mut text = String::new();
        for _ in 0..self.rng.u32(most.div_ceil(2)..=most) {
            if let Some(left) = self.budget.checked_sub(1) {
                self.budget = left;
                text += &self.statement(scope);
            }
        }
        text
    }

    fn block(&mut self, scope: &Scope) -> String {
        let mut inner = Scope { depth: scope.depth + 1, ..scope.clone() };
        let text = self.statements(&mut inner, 3);
        let wait = if scope.converged && self.rng.bool() { self.wait() } else { String::new() };
        format!("{text}{wait}log_value({});\n", self.expression(&inner, false))
    }

    fn statement(&mut self, scope: &mut Scope) -> String {
        let (name, value, same) = (self.name(), self.expression(scope, false), self.expression(scope, true));
        let decider = if scope.converged { &same } else { &value };
        let declare = |scope: &mut Scope, text: String, reading: String, is_place: bool| {
            scope.places.extend(is_place.then(|| reading.clone()));
            scope.varying.push(reading);
            text
        };
        match self.rng.u32(..if scope.depth < 3 { 17 } else { 11 }) {
            0 => declare(scope, format!("let {name} = {value};\n"), name, false),
            1 => declare(scope, format!("var {name}: u32;\n{name} += {value};\n"), name, true),
            2 => declare(scope, format!("let {name} = mixed({value});\n"), format!("digest({name})"), false),
            3 => {
                let text = format!("var {name} = mixed({value});\nlet p{name} = &{name}.list[{value} % 3u];\n");
                scope.varying.push(format!("digest({name})"));
                declare(scope, text, format!("(*p{name})"), true)
            }
            4 => {
                scope.uniform.push(name.clone());
                format!("let {name} = {same};\n")
            }
            5 => format!("{} += {value};\n", self.pick(&scope.places)),
            6 if scope.converged => {
                let text = format!("tile[lane].x = {value};\natomicAdd(&tally, {value});\n{}", self.wait());
                let reading =
                    format!("let {name} = tile[(lane + 5u) % 16u].x + atomicLoad(&tally);\nworkgroupBarrier();\n");
                declare(scope, text + &reading, name, false)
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
            9 | 10 if !scope.jumps.is_empty() && scope.depth > 0 => {
                format!("if {decider} % 3u == 0u {{\n{}\n}}\n", self.pick(&scope.jumps))
            }
            11 => format!("if {decider} % 2u == 0u {{\n{}}} else {{\n{}}}\n", self.block(scope), self.block(scope)),
            12 => {
                let inner = Scope { jumps: [&scope.jumps[..], &["break;"]].concat(), ..scope.clone() };
                let [first, second, other] = [(); 3].map(|()| self.block(&inner));
                format!(
                    "switch {decider} % 4u {{\ncase 0u, 2u: {{\n{first}}}\ndefault: {{\n{other}}}\ncase 1u: {{\n{second}}}\n}}\n"
                )
            }
            13..=15 => self.looped(scope),
            // Some lanes only, with no way out.
            16 => format!(
                "if {value} % 2u == 0u {{\n{}}}\n",
                self.block(&Scope { converged: false, jumps: Vec::new(), ..scope.clone() })
            ),
            _ => format!("log_value({value});\n"),
        }
    }

    fn looped(&mut self, scope: &Scope) -> String {
        let (counter, bound) = (self.name(), format!("{} % 3u + 1u", self.expression(scope, scope.converged)));
        let mut inner = Scope { jumps: [&scope.jumps[..], &["break;", "continue;"]].concat(), ..scope.clone() };
        if scope.converged { &mut inner.uniform } else { &mut inner.varying }.push(counter.clone());
        let body = self.block(&inner);
        let start = format!("let n{counter} = {bound};\n");
        start
            + &match self.rng.u32(..3) {
                0 => format!(
                    "for (var {counter} = 0u; {counter} < n{counter}; {counter}++) {{\n{body}if lane % 3u == 0u {{ continue; }}\nlog_value(7u);\n}}\n"
                ),
                1 => format!("var {counter} = 0u;\nwhile {counter} < n{counter} {{\n{counter}++;\n{body}}}\n"),
                _ => {
                    let continuing = self.block(&Scope { jumps: Vec::new(), ..inner });
                    let carried = if self.lets_in_continuing { self.expression(scope, false) } else { "1u".to_owned() };
                    let carried = format!("let k{counter} = {carried};\n");
                    format!(
                        "var {counter} = 0u;\nloop {{\n{carried}{body}continuing {{\n{continuing}log_value(k{counter});\n{counter}++;\nbreak if {counter} >= n{counter};\n}}\n}}\n"
                    )
                }
            }
    }
}
