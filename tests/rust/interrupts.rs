//! Interrupts leave every name whole, at random moments and in the middle of a file.

use std::sync::mpsc;
use std::time::Duration;

use sumac::Session;
use sumac_session::Event;
use sumac_session::array::memory;

use super::sandbox::sandboxed;

/// Each loop never ends, and keeps its condition true between any two assignments.
const LOOPS: [(&str, &str); 9] = [
    ("x = x + 1", "all(x == x[0])"),
    ("x += sin(x) * 0 + 1", "all(x == x[0])"),
    ("x[:] = x[::-1] + 1", "all(x == x[0])"),
    ("try { while true { x = x + 1 } } catch { x[0] = -1 }", "all(x == x[0])"),
    ("x[order] += 1", "all(x == x[0])"),
    ("x[i in 0..len(x)] = x[i] + 1", "all(x == x[0])"),
    ("r.w[:] += 1; r.n += 1", "all(r.w == r.w[0]) and 0 <= r.w[0] - r.n <= 1"),
    ("rows = append(rows, full(300, len(rows)))", "all(rows == (0..len(rows))[:, none])"),
    ("loss = sum(x^2); x -= 1e-9 * grad(loss, x)", "all(x == x[0]) and len(x) == 70000"),
];

#[test]
fn no_name_is_left_half_written() {
    let mut state = 1u64;
    for (body, condition) in LOOPS {
        let mut session = Session::new();
        session
            .run("x = ones(70000); order = permutation(70000); r = {w: 0 * x, n: 0}; rows = [full(300, 0)]")
            .unwrap();
        for _ in 0..6 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let (interrupter, (finished, has_finished)) = (session.interrupter(), mpsc::channel::<()>());
            let error = std::thread::scope(|scope| {
                scope.spawn(move || {
                    std::thread::sleep(Duration::from_micros(2000 + (state >> 49)));
                    interrupter.interrupt();
                    // One that came before the run began is not kept, so it is sent again until the run ends.
                    while has_finished.recv_timeout(Duration::from_secs(5)) == Err(mpsc::RecvTimeoutError::Timeout) {
                        interrupter.interrupt();
                    }
                });
                let outcome = session.run(&format!("while true {{ {body} }}"));
                drop(finished);
                outcome.unwrap_err()
            });
            assert!(error.to_string().contains("interrupt"), "{body}: {error}");
            assert_eq!(session.eval(condition).unwrap().to_vec::<bool>().unwrap(), [true], "{body}");
            session.run("r.n = r.w[0]").unwrap();
        }
    }
}

#[test]
fn a_long_load_shows_progress_and_stops() {
    sandboxed(|| {
        let mut session = sumac_session::Session::new(sumac_stdlib::library());
        let setup = r#"x = zeros(1200000); save("a.npy", x); save("a.npz", {x: x}); save("a.safetensors", {x: x})"#;
        session.run("setup", setup, &mut |_| {}).unwrap();
        let numbers = "0.000000000000000000000000000001\n".repeat(300_000);
        std::fs::write("a.csv", &numbers).unwrap();
        std::fs::write("a.json", &numbers).unwrap();
        std::fs::write("a.mtx", format!("%%MatrixMarket matrix array real general\n300000 1\n{numbers}")).unwrap();
        for name in ["a.npy", "a.npz", "a.safetensors", "a.csv", "a.json", "a.mtx"] {
            let (flag, mut reports) = (session.interrupt_flag(), Vec::new());
            let outcome = session.run("load", &format!("x = load({name:?})"), &mut |event| {
                if let Event::Progress { label, done, total } = event {
                    reports.push((label == name, done < total.unwrap()));
                    flag.raise();
                }
            });
            assert!(outcome.is_err_and(|error| error.message().contains("interrupt")), "{name}");
            assert_eq!(reports.first(), Some(&(true, true)), "{name}");
            session.run("check", "assert(x.shape == (1200000,))", &mut |_| {}).unwrap();
        }
    });
}

/// The prompt must come back while the work still holds its arrays.
#[test]
fn an_interrupt_does_not_wait_for_a_factorisation() {
    interrupt_factorisation("A = rand(260, 260)", "U, s, V = svd(A)");
    interrupt_factorisation("A = sparse(rand(400, 400)); B = ones(400, 50)", "X = solve(A, B)");
}

fn interrupt_factorisation(setup: &str, work: &str) {
    sandboxed(|| {
        let (mut session, empty) = (sumac_session::Session::new(sumac_stdlib::library()), memory::live());
        session.run("setup", setup, &mut |_| {}).unwrap();
        let (flag, idle) = (session.interrupt_flag(), memory::live());
        let error = std::thread::scope(|scope| {
            scope.spawn(|| {
                while memory::live() == idle {
                    std::thread::yield_now();
                }
                flag.raise();
            });
            session.run("work", work, &mut |_| {}).unwrap_err()
        });
        session.run("check", "A[0, 0] = 2; A = B = 0; assert(isclose(det(2 * eye(3)), 8))", &mut |_| {}).unwrap();
        let is_held = || memory::live() > empty + (256 << 10);
        assert!(error.is_interrupt() && is_held(), "{error}");
        while is_held() {
            std::thread::sleep(Duration::from_millis(10));
        }
    });
}
