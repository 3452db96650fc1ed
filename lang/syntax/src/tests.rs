//! The parser's tests: trees, errors, limits and random text.

use crate::ast::*;
use crate::{Completeness, TokenClass, completeness, parse, tokenize};

/// The expression with a pair of parentheses for each operator node.
fn grouped(expr: &Expr) -> String {
    let join = |operands: &[Expr], with| operands.iter().map(grouped).collect::<Vec<_>>().join(with);
    match &expr.kind {
        ExprKind::Int(n) => n.to_string(),
        ExprKind::Float(x) => format!("{x:?}"),
        ExprKind::Imaginary(x) => format!("{x:?}j"),
        ExprKind::Text(text) => format!("{text:?}"),
        ExprKind::Name(name) => name.to_string(),
        ExprKind::Unary(op, operand) => format!("({} {})", op.spelling(), grouped(operand)),
        ExprKind::Binary(first, run) => {
            let run: String = run.iter().map(|o| format!(" {} {}", o.op.spelling(), grouped(&o.operand))).collect();
            format!("({}{run})", grouped(first))
        }
        ExprKind::Compare(first, run) => {
            let run: String = run.iter().map(|o| format!(" {} {}", o.op.spelling(), grouped(&o.operand))).collect();
            format!("({}{run})", grouped(first))
        }
        ExprKind::And(operands) => format!("({})", join(operands, " and ")),
        ExprKind::Or(operands) => format!("({})", join(operands, " or ")),
        ExprKind::Range(start, end) => format!("({}..{})", grouped(start), grouped(end)),
        ExprKind::Postfix(base, suffixes) => format!("{}+{}", grouped(base), suffixes.len()),
        other => format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
    }
}

/// Each statement's grouping if it is an expression, else its kind.
fn outline(source: &str) -> String {
    let block = parse(source).unwrap_or_else(|error| panic!("{source}: {error:?}"));
    let line = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Expr(expr) => grouped(expr),
        other => format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
    };
    block.stmts.iter().map(line).collect::<Vec<_>>().join("; ")
}

fn on_big_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(16 << 20).spawn(test).unwrap().join().unwrap();
}

const VALID: &[(&str, &str)] = &[
    ("1 + 2 * 3 - 4", "(1 + (2 * 3) - 4)"),
    ("-x^2", "(- (x ^ 2))"),
    ("2^3**2", "(2 ^ (3 ^ 2))"),
    ("2^-1 * 3", "((2 ^ (- 1)) * 3)"),
    ("x > 0 & x < 1 | y", "(((x > 0) & (x < 1)) | y)"),
    ("not a == b and c or d", "(((not (a == b)) and c) or d)"),
    ("0 < x <= 1", "(0 < x <= 1)"),
    ("(a < b) < c", "((a < b) < c)"),
    ("1..n + 1 << 2", "(1..((n + 1) << 2))"),
    ("1_000; 0xff; 0b101; .5; 2.; 1e-3; 2j; 1.e2", "1000; 255; 5; 0.5; 2.0; 0.001; 2.0j; 100.0"),
    (r#"'a\n\u00e9\d'; r"\n""#, r#""a\né\\d"; "\\n""#),
    ("\u{feff}#!/bin/sumac\r\nθ +\r\n  1 # why\r\n~2", "(θ + 1); (~ 2)"),
    ("f(a,\n b=2,\n).x[1:, ..., ::-1].g()", "f+4"),
    ("sum[k](x[k]); sum[k]; layers[k](x); (sum)[k](x)", "Reduce; sum+1; layers+2; sum+2"),
    ("{a: 1}; {\"a b\": 1,\n}; {}; { a }; { y[i] := 1 }", "Record; Record; Record; Block; Block"),
    ("(); (a,); (...t); (a); a, b", "Tuple; Tuple; Tuple; a; Tuple"),
    ("[1, 2; 3, 4]; [a - b, a-b, (a -b)]; [k for k in xs if k > 0]", "Matrix; List; Comprehension"),
    ("x => x; (a, b=1) => { return a }; () => {}", "Lambda; Lambda; Lambda"),
    ("if a { 1 }\nelse if b { 2 }\n# why\nelse {}\n3", "If; 3"),
    ("a, b = b, a; r.w[0] += 1; f(x, n=2) = x; a = b = 0", "Assign; Update; Function; Assign"),
    ("C[i, j in 0..n] := 1; r.u[i in 1..n, 0] += 1; max[i] := 1", "Define; UpdatePart; Define"),
    ("for k, (a, b) in xs { if k { break } }; while c {\n continue\n}", "For; While"),
    ("f\"{x=} {y!r:>{w}.2f} {{}} {d[\"k\"]}\"", "Format"),
    (
        ":why y; %time x = 1\nsum?\n:load a b.sm # why\n:rust x -> y\nlet y = 1;\n:end\n1",
        "Command; Command; Command; Command; Command; 1",
    ),
];

#[test]
fn trees_have_the_documented_shape() {
    for (source, expected) in VALID {
        assert_eq!(outline(source), *expected, "{source}");
    }
}

#[test]
fn errors_say_what_to_write() {
    let cases = [
        ("[1 -1]", "comma"),
        ("[1, 2\n -3, 4]", "comma"),
        ("[1 2]", "commas"),
        ("[[1, 2] [3, 4]]", "commas"),
        ("[1, 2; 3]", "block"),
        ("A'", "A.T"),
        ("r' * r", "r.T"),
        ("A' * B'", "A.T"),
        ("a .* b", "elementwise"),
        ("a && b", "`and`"),
        ("!a", "not x"),
        ("A \\ b", "solve"),
        ("import numpy as np", "no import"),
        ("def f(x):", "fn f(x)"),
        ("f = lambda x: x", "=>"),
        ("for i in 1:n {}", "a..b"),
        ("for i in range(3):\n  x", "braces"),
        ("if x = 1 {}", "=="),
        ("if a {} elif b {}", "else if"),
        ("a if c else b", "where"),
        ("x(1) = 2", "x[i]"),
        ("2x", "2 * x"),
        ("i++\nf()", "+= 1"),
        ("x := 1", "x = "),
        ("y[i + 1] := 1", "name of an index"),
        ("x[i in 0..3]", "bound only"),
        ("argmax[i, j](A[i, j])", "one index"),
        ("f(a=1, 2)", "named"),
        ("fn f(a, a) {}", "twice"),
        ("break", "loop"),
        ("for k in xs { f = () => { break } }", "loop"),
        ("return 1", "function"),
        ("if a { :vars }", "command"),
        (":var", ":vars"),
        ("99999999999999999999", "overflow"),
        ("a − b", "`-`"),
        ("f\"{x\"", "never closed"),
        ("match x { 1 }", "reserved"),
        ("try { 1 } except { 2 }", "expected `catch`"),
        ("a in b == c", "does not chain"),
    ];
    for (source, expected) in cases {
        let error = parse(source).expect_err(source);
        let text = format!("{} {}", error.message, error.hint.unwrap_or_default());
        assert!(text.contains(expected) && !error.unfinished, "{source}: {text}");
    }
}

#[test]
fn unfinished_input_is_told_from_wrong_input() {
    for source in [
        "fn f(x) {",
        "1 +",
        "[1,\n2",
        "x = {a:",
        "f(",
        "if a {} else",
        "y[i] :=",
        "\"\"\"a",
        "x =>\n",
        ":rust\nlet a = 1;",
    ] {
        assert_eq!(completeness(source), Completeness::Incomplete, "{source}");
    }
    for source in ["", "# why", "if a {}", "x = 1;", ":rust\nlet a = 1;\n"] {
        assert_eq!(completeness(source), Completeness::Complete, "{source}");
    }
    for source in ["1 )", "\"a", "[1 2", "if a:"] {
        assert_eq!(completeness(source), Completeness::Invalid, "{source}");
    }
}

#[test]
fn nesting_is_limited() {
    on_big_stack(|| {
        let forms = [
            ("(", ")"),
            ("[", "]"),
            ("-", ""),
            ("2^", ""),
            ("x => ", ""),
            ("if a {", "}"),
            ("f(", ")"),
            ("{a: ", "}"),
            ("f\"{", "}\""),
            ("if ", " {}"),
        ];
        for (open, close) in forms {
            let nested = |depth| format!("{} 1{}", format!("{open} ").repeat(depth), close.repeat(depth));
            assert!(parse(&nested(MAX_NESTING)).is_ok(), "{open}");
            assert!(parse(&nested(100_000)).unwrap_err().message.contains("nested"), "{open}");
        }
        assert!(parse(&":time ".repeat(100_000)).is_err());
    });
}

#[test]
fn flat_input_is_not_nesting() {
    for (first, repeated) in
        [("1", " + 1"), ("x", ".f(1)[0]"), ("if a {1}", " else if b {2}"), ("a", " and b < c"), ("a", " = a")]
    {
        assert_eq!(parse(&format!("{first}{}", repeated.repeat(20_000))).unwrap().stmts.len(), 1);
    }
}

#[test]
fn spliced_text_never_panics_and_spans_stay_valid() {
    let chars: Vec<char> = VALID.iter().flat_map(|(source, _)| source.chars().chain(['\n'])).collect();
    let mut state = 1u64;
    let mut below = |n: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % n
    };
    for _ in 0..30_000 {
        let mut source = String::new();
        for _ in 0..1 + below(4) {
            source.extend(chars.iter().skip(below(chars.len())).take(below(14)));
        }
        if let Err(error) = parse(&source) {
            assert!(source.get(error.span.range()).is_some(), "{source:?}: {error:?}");
        }
        let kept: String = tokenize(&source).into_iter().map(|token| &source[token.range]).collect();
        let visible = |text: &str| text.chars().filter(|&c| !c.is_whitespace() && c != '\u{feff}').collect::<String>();
        assert_eq!(visible(&kept), visible(&source));
    }
}

#[test]
fn tokens_have_classes() {
    use TokenClass::*;
    let classes: Vec<_> = tokenize(":time if f(1..x) pi \"a # b").into_iter().map(|token| token.class).collect();
    assert_eq!(classes, [Command, Keyword, Function, Bracket, Number, Operator, Name, Bracket, Constant, Text]);
}
