//! The public Rust interface.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sumac::{Array, C128, DType, Error, Interrupter, Output, Session};

use super::sandbox::sandboxed;

/// Callers may rely on these, so no change of the types' insides may lose them.
const _: fn() = || {
    fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Array, DType, Error, Interrupter, Output, Session)>();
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
