//! What front ends ask of a session besides running code: completion, help, and rich forms of values.

use sumac_session::{Event, RunOptions, Session, Window};

use super::sandbox::{output, sandboxed};

const NAMES: &str = "speed = [1.0, 2]; r = {w: speed, inner: {depth: 1}}; t = table({\"unit price\": speed, n: speed})
layers = (r.inner, r)
# Doubles its argument.
fn twice(x, by=2) { x * by }";

fn with_names(test: impl FnOnce(&mut Session) + Send) {
    sandboxed(|| {
        let mut session = Session::new(sumac_stdlib::library());
        output(&mut session, NAMES);
        test(&mut session);
    });
}

#[test]
fn completion_follows_the_context() {
    with_names(|session| {
        std::fs::create_dir("data").unwrap();
        std::fs::write("data/runs.csv", "").unwrap();
        for (typed, completed) in [
            ("θ = spee", "θ = speed"),
            ("linsp", "linspace"),
            ("r.inner.d", "r.inner.depth"),
            ("layers[0].de", "layers[0].depth"),
            ("1 + layers[-1][\"inner\"].d", "1 + layers[-1][\"inner\"].depth"),
            ("layers[k + 1].de", "layers[k + 1].depth"),
            ("layers[1][\"in", "layers[1][\"inner"),
            ("t[t.n > 1].", "t[t.n > 1].n"),
            ("speed[0:1].nd", "speed[0:1].ndim"),
            ("speed.nd", "speed.ndim"),
            ("speed.cums", "speed.cumsum"),
            ("t[\"un", "t[\"unit price"),
            ("sum(speed, kee", "sum(speed, keepdims="),
            ("twice(1, b", "twice(1, by="),
            ("f\"{spee", "f\"{speed"),
            ("%ref", "%refresh"),
            (":why sp", ":why speed"),
            (":load da", ":load data/"),
            ("load(\"data/r", "load(\"data/runs.csv"),
        ] {
            let found = session.complete(typed, typed.len());
            let first = found.items.first().map_or("", |item| &item.text);
            assert_eq!(format!("{}{first}", &typed[..found.range.start]), completed);
        }
        assert!(session.complete("1 # spee", 8).items.is_empty());
    });
}

#[test]
fn help_is_found_at_the_cursor_or_in_the_open_call() {
    with_names(|session| {
        assert!(session.inspect("1 + linspace", 6).unwrap().starts_with("linspace("));
        assert!(session.inspect("twice(1 + ", 10).unwrap().contains("Doubles its argument."));
        assert!(session.inspect("r.w", 3).unwrap().contains("shape (2,)"));
        assert_eq!(session.inspect("unknown", 2), None);
        assert_eq!(session.signature_hint("twice([1, sin(2), ", 18).unwrap(), "twice(x, by=2)");
        assert_eq!(session.signature_hint("twice(1)", 8), None);
    });
}

#[test]
fn any_cursor_position_is_accepted() {
    with_names(|session| {
        let code = ":load é\nθ = r.inner.(f\"{t[\"😀'] , '' \"\"\" sum(1.., )) .";
        for position in 0..code.len() + 3 {
            assert!(code.get(session.complete(code, position).range).is_some());
            session.inspect(code, position);
            session.signature_hint(code, position);
        }
    });
}

#[test]
fn grids_fit_their_window_and_keep_text_inert() {
    with_names(|session| {
        for code in ["broadcast_to(-1 / 3, (100000, 100000))", "0..1000", "ones(9, 9, 90) * 1j", "t", "(r, eye(50))"] {
            for width in [40, 61, 80, 200] {
                let text = session.evaluate(code).unwrap().text(Window { width, height: 24, color: false });
                assert!(text.lines().all(|line| line.chars().count() <= width) && text.lines().count() < 60, "{text}");
            }
        }
        let shown = session.evaluate("table({\"<i>\": [\"<b>&\\x1b[2J\"]})").unwrap();
        assert!(shown.html().unwrap().contains("&lt;b&gt;&amp;") && !shown.html().unwrap().contains("<i>"));
        assert!(!shown.summary().contains('\x1b'));
    });
}

#[test]
fn the_graph_is_also_a_picture() {
    with_names(|session| {
        let mut svg = String::new();
        let mut keep = |event: Event<'_>| {
            if let Event::Show(shown) = event {
                svg = shown.svg().unwrap();
            }
        };
        session.run("cell", "slow = speed < 2\n:graph slow", &mut keep).unwrap();
        assert!(svg.contains("speed &lt; 2") && svg.matches("<rect").count() == 2, "{svg}");
    });
}

#[test]
fn silent_runs_and_expressions_leave_no_trace() {
    with_names(|session| {
        output(session, "seed(1); 7");
        session
            .run_with("cell", "8", RunOptions { silent: true }, &mut |_| panic!("a silent run showed something"))
            .unwrap();
        let drawn = session.evaluate("rand()").unwrap().summary();
        session.evaluate("if true { speed = 0 }").unwrap();
        assert!(session.evaluate("speed = 0").is_err());
        assert_eq!(output(session, "print(_, speed, rand())"), format!("7 [1.0, 2.0] {drawn}\n"));
    });
}

#[test]
fn a_panic_costs_no_name() {
    with_names(|session| {
        let code = "kept = 1; for k in 0..3 { speed[0] = 5; print(k) }";
        let fault = session.run("cell", code, &mut |_| panic!("the front end broke")).unwrap_err();
        assert_eq!(fault.kind_name(), "InternalError");
        assert_eq!(output(session, "print(kept, twice(speed))"), "1 [10.0, 4.0]\n");
    });
}
