//! `:refresh` against a run from scratch, on seeded random sessions with branches, loops, seeds and draws.

use sumac_session::Session;

use super::history::{Dice, after};
use super::sandbox::{output, report, sandboxed};

const SETTINGS: usize = 4;

/// Statements that read the settings `p0`, `p1`, …. Each `v` is finished before another statement reads it, since a
/// later assignment would count as an edit. Also gives their number.
fn program(dice: &mut Dice, updates: bool) -> (String, usize) {
    let (mut lines, count) = (vec!["seed(p0)".to_owned(), "v0 = p1 + 0.5".to_owned()], 7);
    for k in 1..count {
        let term = |dice: &mut Dice| {
            let (v, p) = (format!("v{}", dice.below(k)), format!("p{}", dice.below(SETTINGS)));
            match dice.below(8) {
                0 => format!("{v} + {p}"),
                1 => format!("{v} * rand()"),
                2 => format!("sum([rand() for k in 0..{p} + 1])"),
                3 => format!("(if {p} > 0 {{ {v} }} else {{ randn() }})"),
                4 => format!("walk({p})"),
                5 => "rand()".to_owned(),
                _ => format!("sin({v})"),
            }
        };
        lines.push(format!("v{k} = {}", term(dice)));
        for _ in 0..dice.below(4) {
            let (value, p, v) = (term(dice), format!("p{}", dice.below(SETTINGS)), format!("v{}", dice.below(k)));
            lines.push(match dice.below(if updates { 11 } else { 7 }) {
                0 | 1 => format!("if {p} > 0 {{ v{k} = {value} }}"),
                2 => format!("if {v} > 0.5 {{ v{k} = {value} }}"),
                3 => format!("if {p} == 1 {{ seed({p} + 5) }}"),
                4 => format!("for k in 0..{p} {{ rand() }}"),
                5 => format!("if {p} > 1 {{ w{k} = {v} }}"),
                6 => format!("for k in 0..{p} {{ v{k} = {v} + k }}"),
                7 => format!("if v{k} > 0.7 {{ v{k} = {value} }}"),
                8 => format!("for k in 0..{p} {{ v{k} += {value} }}"),
                9 => format!("if {p} > 0 {{ v{k} = {value} }} else {{ v{k} *= 2 }}"),
                _ => format!("v{k} += {value}"),
            });
        }
    }
    (format!("fn walk(n) {{ t = 0.0; for k in 0..n {{ t += randn() }}; t }}\n{}", lines.join("\n")), count)
}

fn value(session: &mut Session, name: &str) -> Option<String> {
    session.evaluate(name).ok().map(|shown| shown.printed())
}

/// Gives how many refreshes left nothing stale, out of how many.
fn try_sessions(updates: bool) -> (usize, usize) {
    let (mut whole, mut all) = (0, 0);
    for seed in 0..std::env::var("SUMAC_SESSIONS").map_or(60, |count| count.parse().unwrap()) {
        let mut dice = Dice(seed);
        let (body, count) = program(&mut dice, updates);
        let mut settings: Vec<String> = (0..SETTINGS).map(|p| format!("p{p} = {}", dice.below(3))).collect();
        let mut story = format!("{}\n{body};", settings.join("; "));
        let mut session = after(&story);
        for _ in 0..4 {
            let p = dice.below(SETTINGS);
            settings[p] = format!("p{p} = {}", dice.below(3));
            let edit = format!("\n{}\n:refresh", settings[p]);
            story += &edit;
            let is_silent = report(&mut session, &edit).is_empty();
            assert!(is_silent || updates, "it gave up after\n{story}");
            let stale = output(&mut session, ":stale");
            assert!(!is_silent || stale.is_empty(), "nothing said that\n{stale}after\n{story}");
            let mut scratch = after(&format!("{}\n{body};", settings.join("; ")));
            let names = (0..count).flat_map(|k| [format!("v{k}"), format!("w{k}")]);
            let is_vouched_for = |name: &String| {
                is_silent || (name.starts_with('v') && !stale.lines().any(|line| line.starts_with(&format!("{name} "))))
            };
            for name in names.chain(["rand()".to_owned()]).filter(is_vouched_for) {
                assert_eq!(value(&mut session, &name), value(&mut scratch, &name), "{name} after\n{story}");
            }
            (whole, all) = (whole + usize::from(is_silent), all + 1);
        }
    }
    (whole, all)
}

#[test]
fn refresh_gives_what_a_run_from_scratch_gives() {
    sandboxed(|| try_sessions(false));
}

#[test]
fn a_file_that_another_program_changes_makes_its_readers_stale() {
    sandboxed(|| {
        let write = |path, text| std::fs::write(path, text).unwrap();
        std::fs::create_dir("runs").unwrap();
        write("a.csv", "1\n2\n");
        write("lib.sm", "gain = 2");
        write("gone.csv", "7\n8\n");
        let mut session = after(
            r#"lib = import("lib.sm"); x = load("a.csv"); y = lib.gain * sum(x); runs = len(listdir("runs"))
            old = sum(load("gone.csv")); save("own.npy", 1); own = load("own.npy"); save("./own.npy", [5, 6])
            save("runs/own.npy", 1)"#,
        );
        write("a.csv", "1\n2\n");
        std::fs::remove_file("gone.csv").unwrap();
        assert_eq!(output(&mut session, ":stale"), "");
        write("a.csv", "3\n4\n");
        assert_eq!(output(&mut session, ":stale"), "x  (a.csv has changed)\ny  (a.csv has changed)\n");
        write("lib.sm", "gain = 3");
        assert_eq!(output(&mut session, ":refresh\n:stale\nprint(i64(y), i64(old), own, runs)"), "21 15 1 0\n");
        output(&mut session, "x = x * 2; z = sum(x)");
        write("a.csv", "5\n6\n");
        assert!(!report(&mut session, ":refresh").is_empty() && output(&mut session, ":stale").contains("z "));
    });
}

#[test]
fn refresh_says_when_it_cannot() {
    let (whole, all) = sandboxed(|| try_sessions(true));
    assert!(0 < whole && whole < all, "{whole} of {all}");
}
