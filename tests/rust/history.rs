//! Properties of the session graph, on seeded random sessions, and what it may cost.

use sumac_session::array::{Array, Result, memory};
use sumac_session::{RustCells, Session};

use super::sandbox::{output, report, sandboxed};

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, n: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % n
    }

    /// A vector of length 3, made from two of `names`.
    fn expression(&mut self, names: &[String]) -> String {
        let (a, b) = (&names[self.below(names.len())], &names[self.below(names.len())]);
        match self.below(7) {
            0 => format!("{a} + {b}"),
            1 => format!("sin({a}) * {}", self.below(9)),
            2 => format!("{a} * randn(3)"),
            3 => format!("tanh({a} * sum({b}))"),
            4 => format!("if sum({a}) > 0 {{ {b} }} else {{ cos({a}) }}"),
            5 => format!("scaled({a})"),
            _ => format!("[{a}[k] - {b}[2 - k] for k in 0..3]"),
        }
    }
}

const START: &str = "v0 = [0.5, -1, 2]; gain = 1.5; scaled(t) = t * gain";

fn names(count: usize) -> Vec<String> {
    (0..count).map(|k| format!("v{k}")).collect()
}

fn bits(session: &mut Session, name: &str) -> Vec<u64> {
    let array = session.evaluate(name).unwrap().to_array().unwrap();
    array.scalars().map(|value| value.to_f64().to_bits()).collect()
}

pub fn after(script: &str) -> Session {
    let mut session = Session::new(sumac_stdlib::library());
    output(&mut session, script);
    session
}

#[test]
fn why_and_save_reproduce_every_value_bit_for_bit() {
    sandboxed(|| {
        for seed in 0..40 {
            let (mut dice, names) = (Dice(seed), names(5));
            let mut session = after(&format!("{START}; v1 = rand(3); v2 = v0; v3 = v1; v4 = v2"));
            for _ in 0..25 {
                let (value, x, y) = (dice.expression(&names), &names[dice.below(5)], &names[dice.below(5)]);
                let code = match dice.below(12) {
                    0 => format!("{x}[{}] = sum({value})", dice.below(3)),
                    1 => format!("for step in 0..3 {{ {x} += 0.1 * ({value}) }}"),
                    2 => format!("{x}, {y} = {y}, {value}"),
                    3 => format!("if {y}[0] > 0 {{ {x} = {value} }}"),
                    4 => format!("gain = {}.25", dice.below(3)),
                    5 => format!("seed({}); rand(2);", dice.below(3)),
                    6 => format!("for step in 0..3 {{ {x} = {value}; assert(step < 1) }}"),
                    7 => ":refresh".to_owned(),
                    8 => {
                        output(&mut session, &value);
                        format!("{x} = _")
                    }
                    _ => format!("{x} = {value}"),
                };
                report(&mut session, &code);
            }
            output(&mut session, ":save all.sm");
            let mut rebuilt = after(":load all.sm");
            for name in &names {
                let script = output(&mut session, &format!(":why {name}"));
                assert_eq!(bits(&mut after(&script), name), bits(&mut session, name), "seed {seed}, {name}:\n{script}");
                assert_eq!(bits(&mut rebuilt, name), bits(&mut session, name), "seed {seed}, {name} after :save");
            }
        }
    });
}

#[test]
fn refresh_and_lift_equal_a_run_from_scratch() {
    sandboxed(|| {
        for seed in 0..40 {
            let (mut dice, names) = (Dice(seed), names(10));
            let define = |k: usize| format!("v{k} = {}\n", dice.expression(&names[..k]));
            let body: String = (1..names.len()).map(define).collect();
            let mut session = after(&format!("{START}; seed({seed})\n{body}"));
            let changed = START.replace("[0.5, -1, 2]", "[-2.0, 0.25, 1]");
            let mut scratch = after(&format!("{changed}; seed({seed})\n{body}"));
            for name in &names[1..] {
                assert_eq!(
                    bits(&mut session, &format!("lift({name}, v0)([-2.0, 0.25, 1])")),
                    bits(&mut scratch, name),
                    "{body}"
                );
            }
            output(&mut session, "v0 = [-2.0, 0.25, 1]; gain = -3\n:refresh");
            let mut scratch = after(&format!("{changed}; gain = -3; seed({seed})\n{body}"));
            for name in &names {
                assert_eq!(bits(&mut session, name), bits(&mut scratch, name), "{name} of\n{body}");
            }
            assert_eq!(output(&mut session, ":stale"), "");
        }
    });
}

#[test]
fn history_forces_no_copy_and_keeps_no_dead_array() {
    const BYTES: usize = 8 << 20;
    sandboxed(|| {
        let at_start = memory::live();
        let mut session = after("x = arange(1048576.0); s = sum(x); slope = grad(s, x)[0]");
        let allocated = memory::total();
        for k in 0..20 {
            output(&mut session, &format!("x[{k}] = s; s = x[{k}] + 1"));
        }
        assert!(memory::total() - allocated < BYTES);
        for _ in 0..5 {
            output(&mut session, "x = x + s");
        }
        assert!(memory::live() - at_start < 2 * BYTES);
        output(&mut session, "s = sum(x); x = 0");
        assert!(memory::live() - at_start < BYTES);
    });
}

#[test]
fn a_replay_writes_in_place_whatever_its_names_are() {
    const BYTES: usize = 8 << 20;
    sandboxed(|| {
        let writes = "gradual[0] += uplift\n".repeat(10);
        let mut session = after(&format!("uplift = 1.0; gradual = uplift * arange(1048576.0)\n{writes}y = gradual[0]"));
        let allocated = memory::total();
        assert_eq!(output(&mut session, "lift(y, uplift)(2.0)"), "20.0\n");
        assert!(memory::total() - allocated < 4 * BYTES);
    });
}

#[test]
fn appending_to_a_field_copies_only_as_it_grows() {
    sandboxed(|| {
        let mut session = after(
            "r = {log: {xs: arange(100000.0)}}; fn fill(r) { for k in 0..50 { r.log.xs = r.log.xs.append(k) }; r }",
        );
        let allocated = memory::total();
        output(&mut session, "for k in 0..50 { r.log.xs = append(r.log.xs, k) }; r = fill(r)");
        assert!(memory::total() - allocated < 10 * 800_000);
    });
}

#[test]
fn loops_that_grow_or_write_copy_little() {
    let programs = [
        "p, q = x, x; for k in 0..200 { p, q = append(p, k), append(q, k) }",
        "r = {a: x}; key = \"a\"; for k in 0..200 { r[key] = append(r[key], k) }",
        "push(xs, v) = append(xs, v); for k in 0..200 { x = push(x, k) }",
        "for k in 0..200 { x = concat([x, [1.0]]) }",
        "fn put(k, v) { v[k] = 1; v }; for k in 0..200 { x = put(k, x) }",
        "fn put(r, k) { r.n += 1; r.x[k] = 1; r }; r = {x: x, n: 0}; for k in 0..200 { r = put(r, k) }",
        "grad(t => { xs = x; for k in 0..200 { xs = append(xs, t * k) }; sum(xs) })(1.0)",
    ];
    sandboxed(|| {
        for program in programs {
            let (mut session, allocated) = (after("x = arange(100000.0)"), memory::total());
            output(&mut session, program);
            assert!(memory::total() - allocated < 10 * 800_000, "{program}");
        }
    });
}

#[test]
fn a_slice_that_is_still_held_does_not_make_a_write_copy() {
    const BYTES: usize = 1000 * 200 * 8;
    let loops = "for k in 1..100 { row = A[k - 1]; A[k] = row + 1; total += row[0] }";
    let programs = [
        loops.to_owned(),
        format!("fn run(A) {{ total = 0; {loops}; total }}; total = run(A)"),
        format!("fn run(A) {{ total = 0; {loops}; total }}; total = value_and_grad(run)(A)[0]"),
        "r = {A: A}; for k in 1..100 { row = r.A[k - 1]; r.A[k] = row + 1; total += row[0] }".to_owned(),
        "for k in 1..100 { row = A[-1]; A = append(A, row + 1); total += row[0] }".to_owned(),
    ];
    sandboxed(|| {
        for program in programs {
            let mut session = after("A = zeros(1000, 200); total = 0");
            let allocated = memory::total();
            assert_eq!(output(&mut session, &format!("{program}; total")), "4851.0\n", "{program}");
            assert!(memory::total() - allocated < 10 * BYTES, "{program}");
        }
    });
}

#[test]
fn a_long_history_is_walked_and_dropped_without_recursion() {
    sandboxed(|| {
        let small_stack = std::thread::Builder::new().stack_size(2 << 20);
        let test = || {
            let mut session = after(&format!("a = 2.0; x = 0\n{}", "x = x + a\n".repeat(15_000)));
            assert_eq!(output(&mut session, "grad(x, a)"), "15000.0\n");
            assert_eq!(output(&mut session, ":why x").lines().count(), 15_002);
            assert!(output(&mut session, "a = 3\n:stale\n:graph x").starts_with('x'));
            // The oldest statements are forgotten, and the script starts from a value.
            output(&mut session, &"x = x + 1\n".repeat(15_000));
            let script = output(&mut session, ":why x");
            assert!(script.lines().count() < 27_000 && script.contains("too many statements ago"));
            assert_eq!(bits(&mut after(&script), "x"), bits(&mut session, "x"));
        };
        small_stack.spawn(test).unwrap().join().unwrap();
    });
}

#[test]
fn a_cell_names_what_it_makes_stale() {
    sandboxed(|| {
        let mut session = after("p = 1; q = 2; y = p + 1; z = y * q; other = q");
        session.set_interactive(true);
        assert_eq!(output(&mut session, "p = 5; p = 1"), "");
        assert_eq!(output(&mut session, "p = 2"), "Now stale: y, z (see :refresh)\n");
        assert_eq!(output(&mut session, "p = 3"), "");
        assert_eq!(output(&mut session, ":refresh"), "Refreshed y, z.\n");
        assert_eq!(output(&mut session, "p = 4; y = p + 1; z = y * q"), "");
        output(&mut session, "s = 1; c = false; seed(s); u = rand(); v = 0; if c { v = 1 }; w = v");
        assert_eq!(output(&mut session, "s = 2"), "Now stale: u (see :refresh)\n");
        assert_eq!(output(&mut session, "c = true"), "Now stale: v, w (see :refresh)\n");
    });
}

/// Stands in for the Rust helper: it gives its inputs back.
struct Echo;

impl RustCells for Echo {
    fn run(
        &mut self,
        code: &str,
        inputs: &[(String, Array)],
        _: &[String],
        print: &mut dyn FnMut(&str),
    ) -> Result<Vec<Array>> {
        print(code);
        Ok(inputs.iter().map(|(_, array)| array.clone()).collect())
    }

    fn reset(&mut self) {}
}

#[test]
fn rust_cells_join_the_graph() {
    sandboxed(|| {
        let mut session = after("a = 2; x = [1, a]");
        session.set_rust(Box::new(Echo));
        assert_eq!(output(&mut session, "%%rust\nfn f() {}\n"), "fn f() {}\n");
        output(&mut session, "%%rust x -> y\nlet y = x;\n");
        let script = "a = 2\nx = [1, a]\n%%rust\nfn f() {}\n:end\n%%rust x -> y\nlet y = x;\n:end\n";
        assert_eq!(output(&mut session, ":why y"), script);
        assert_eq!(output(&mut session, "print(lift(y, a)(7))"), "[1, 7]\n");
        assert_eq!(output(&mut session, "a = 3\n:refresh\nprint(y)"), "let y = x;\n[1, 3]\n");
    });
}
