//! Close callbacks and their tokens.

use crate::rig::*;

#[test]
fn callbacks_run_newest_first_except_those_removed() {
    let rig = Rig::pooled();
    let [first, second, _] = [1, 2, 3].map(|name| rig.callback(name));
    assert!(second.remove());
    rig.finish();
    assert_eq!(rig.events(), [Callback(3), Callback(1), Release, ParentDropped]);
    assert!(!first.remove());
}

#[test]
fn the_closing_thread_runs_the_callbacks_not_the_last_leaseholder() {
    let rig = Rig::pooled();
    let (sender, ran_on) = mpsc::channel();
    rig.gpu.on_close(move || sender.send(std::thread::current().id()).unwrap()).unwrap();
    let holder = rig.holder();
    assert_eq!(rig.gpu.close_timeout(Duration::ZERO), timed_out(&[("blas", 1)]));
    holder.end();
    rig.finish();
    assert_eq!(ran_on.try_recv(), Ok(std::thread::current().id()));
}

#[test]
fn a_callback_may_remove_an_older_one_and_use_another_context() {
    let rig = Rig::pooled();
    let (older, inner, other) = (rig.callback(1), rig.clone(), rig.neighbour());
    let callback = move || {
        assert!(older.remove());
        assert_eq!(other.touch(&MAIN), 0);
        assert_eq!(other.gpu.close(), Err(Error::WouldDeadlock));
        assert_eq!(inner.lease(&MAIN).unwrap_err(), Error::Closed);
        assert_eq!(inner.gpu.on_close(|| ()).unwrap_err(), Error::Closed);
        assert_eq!(inner.gpu.close_timeout(Duration::ZERO), timed_out(&[]));
        inner.device().log.push(Callback(2));
    };
    rig.gpu.on_close(callback).unwrap();
    rig.finish();
    assert_eq!(rig.events(), [Callback(2), Release, ParentDropped]);
}

#[test]
fn a_panicking_callback_stops_nothing_and_close_reports_the_first() {
    let rig = Rig::pooled();
    rig.callback(1);
    rig.gpu.on_close(|| unwind("second")).unwrap();
    rig.gpu.on_close(|| unwind("first".to_owned())).unwrap();
    assert_eq!(rig.gpu.close(), Err(panicked("first")));
    assert_eq!(rig.gpu.stats().last_error, Some(panicked("second")));
    assert_eq!(rig.gpu.stats_of::<Blas>().last_error, None);
    assert_eq!(rig.events(), [Callback(1), Release, ParentDropped]);
    rig.finish();
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_is_contained() {
    let rig = Rig::pooled();
    rig.gpu.on_close(|| unwind(OnDrop::new(|| unwind("again")))).unwrap();
    assert_eq!(rig.gpu.close(), Err(panicked("no message")));
    rig.finish();
}

#[test]
fn a_callback_that_abandons_the_context_stops_the_rest() {
    let rig = Rig::pooled();
    rig.callback(1);
    let gpu = rig.gpu.clone();
    rig.gpu.on_close(move || gpu.abandon()).unwrap();
    assert_eq!((rig.gpu.close(), rig.events()), (Ok(()), vec![ParentDropped]));
}

#[test]
fn the_destructor_of_a_removed_abandoned_or_refused_callback_may_reenter() {
    let rig = Rig::pooled();
    let register = |name| {
        let inner = rig.clone();
        let captured = OnDrop::new(move || {
            inner.gpu.stats();
            inner.device().log.push(Callback(name));
        });
        rig.gpu.on_close(move || std::mem::forget(captured))
    };
    assert!(register(1).unwrap().remove());
    register(2).unwrap();
    rig.gpu.abandon();
    register(3).unwrap_err();
    assert_eq!(rig.events(), [Callback(1), Callback(2), ParentDropped, Callback(3)]);
}

#[test]
fn a_context_that_seemed_dead_to_one_callback_stays_dead() {
    let rig = Rig::pooled();
    rig.callback(0);
    let inner = rig.clone();
    let revives = OnDrop::new(move || inner.device().is_alive_panics.store(false, SeqCst));
    rig.gpu.on_close(move || drop(revives)).unwrap();
    rig.device().is_alive_panics.store(true, SeqCst);
    assert_eq!(rig.gpu.close(), Ok(()));
    assert_eq!(rig.events(), [ParentDropped]);
}
