//! The public Rust interface.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use sumac::{
    Array, C128, DType, Error, Event, Function, Interrupter, Output, Record, Session, Sparse, TextArray, Value,
};

use super::sandbox::sandboxed;

/// Callers may rely on these, so no change of the types' insides may lose them.
const _: fn() = || {
    fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Array, DType, Error, Event, Interrupter, Output, Session, Value)>();
};

#[test]
fn arrays_go_in_and_out() {
    sandboxed(|| {
        let mut session = Session::new();
        session.set("A", Array::new(&[2, 2], &[1f32, 2.0, 3.0, 4.0]).unwrap()).unwrap();
        assert_eq!(session.run("B = A.T * 2; print(B[0]); sum(B)").unwrap().text, "[2.0, 6.0]\n20.0\n");
        let doubled = session.eval("B").unwrap();
        assert_eq!((doubled.shape(), doubled.dtype()), (&[2, 2][..], DType::F32));
        assert_eq!(doubled.to_vec::<f32>().unwrap(), [2.0, 6.0, 4.0, 8.0]);
        assert!(doubled.to_vec::<f64>().is_err() && session.eval("\"text\"").is_err());
        let complex = session.eval("1 + 2j").unwrap();
        assert_eq!(
            (complex.dtype().to_string(), complex.to_vec().unwrap()),
            ("c128".into(), vec![C128::new(1.0, 2.0)])
        );
        assert!(session.set("not a name", doubled).is_err());
        assert!(session.run(":why B").unwrap().text.starts_with("A = f32([1.0, 2.0, 3.0, 4.0]).reshape(2, 2)"));
    });
}

#[test]
fn errors_and_interrupts_keep_the_session() {
    sandboxed(|| {
        let mut session = Session::new();
        let error = session.run("kept = 1\nfn f(n) { f(n + 1) + 1 }; f(0)").unwrap_err();
        assert!(error.to_string().contains("code:2:"), "{error}");
        let (interrupter, stopped) = (session.interrupter(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !stopped.load(Ordering::Relaxed) {
                    interrupter.interrupt();
                    std::thread::sleep(Duration::from_millis(5));
                }
            });
            let outcome = session.run("while true {}");
            stopped.store(true, Ordering::Relaxed);
            assert!(outcome.unwrap_err().is_interrupt());
        });
        assert_eq!(session.eval("kept").unwrap().to_vec::<i64>().unwrap(), [1]);
    });
}

#[test]
fn values_of_every_kind_go_in_and_out() {
    sandboxed(|| {
        let mut session = Session::with_threads(Some(2));
        let numbers = Array::new(&[2], &[3.0, 4.0]).unwrap();
        let texts = TextArray::new(&[2], vec!["a".into(), "é".into()]).unwrap();
        let matrix = Sparse::new([2, 3], vec![0, 0, 2], vec![2, 0], numbers.clone()).unwrap();
        let table = Value::Table(Record::from_iter([("n", Value::from(numbers.clone())), ("s", texts.clone().into())]));
        let parts = vec![table, matrix.into(), Value::None, "text".into(), DType::F32.into(), 2.into()];
        session.set("r", Record::from_iter([("parts", parts)])).unwrap();
        let printed = session.run("t, K, nothing, text, kind, two = r.parts; print(t.s, K, nothing, text, kind(two))");
        assert_eq!(printed.unwrap().text, "[\"a\", \"é\"] [[0.0, 0.0, 0.0], [4.0, 0.0, 3.0]] none text 2.0\n");

        let Value::Tuple(back) = session.value("(t, K, two)").unwrap() else { panic!() };
        let [Value::Table(table), Value::Sparse(matrix), Value::Int(2)] = &back[..] else { panic!("{back:?}") };
        assert!(matches!(table.get("s"), Some(Value::TextArray(own)) if *own == texts));
        assert_eq!(table.get("n").and_then(Value::to_array).unwrap().as_ptr(), numbers.as_ptr());
        assert_eq!((matrix.columns(), matrix.values().as_slice()), (&[0, 2][..], Some(&[4.0, 3.0][..])));

        assert!(TextArray::new(&[3], vec![]).is_err());
        for (starts, columns) in [(vec![0, 2], vec![0, 1]), (vec![0, 3, 2], vec![0, 1]), (vec![0, 1, 2], vec![0, 3])] {
            assert!(Sparse::new([2, 3], starts, columns, numbers.clone()).is_err());
        }
        assert!(session.set("t", Value::Table(Record::from_iter([("n", 1)]))).is_err());
    });
}

#[test]
fn a_listener_hears_as_it_happens_and_can_stop_the_call() {
    sandboxed(|| {
        let (mut session, (heard, hearing)) = (Session::new(), mpsc::channel());
        let listener = move |event| match event {
            Event::Print(text) => heard.send(text).map_or(ControlFlow::Break(()), ControlFlow::Continue),
            _ => ControlFlow::Break(()),
        };
        session.run("fn spin() { print(1); while true {} }").unwrap();
        let Some(Value::Function(spin)) = session.get("spin").unwrap() else { panic!() };
        session.set_listener(listener).unwrap();
        while hearing.try_recv() != Ok("1\n".to_owned()) {
            assert!(spin.call([]).unwrap_err().is_interrupt());
        }
    });
}

#[test]
fn a_panic_in_a_function_of_the_callers_keeps_the_session() {
    sandboxed(|| {
        let mut session = Session::new();
        session.set("fails", Function::new("fails", |_, _| panic!("on purpose"))).unwrap();
        let mut same = session.clone();
        assert!(std::thread::spawn(move || same.run("kept = 1; fails()")).join().is_err());
        assert!(matches!(session.get("kept"), Ok(Some(Value::Int(1)))));
    });
}
