//! The hook that a lease calls before it fails for lack of memory.

use crate::rig::*;
use std::sync::atomic::AtomicUsize;

type Gpu = Context<Checker<Device>>;

/// A full device with this hook, and the count of the hook's calls.
fn full(hook: impl Fn(&Gpu) -> bool + Send + Sync + 'static) -> (Rig, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let rig = Rig::with(Config::new().on_out_of_memory(move |gpu| {
        counter.fetch_add(1, SeqCst);
        hook(gpu)
    }));
    drop(rig.solver());
    rig.device().full.store(true, SeqCst);
    (rig, calls)
}

fn make_room(gpu: &Gpu) -> bool {
    gpu.native().inner().full.store(gpu.trim() == 0, SeqCst);
    true
}

#[test]
fn a_hook_that_makes_room_saves_a_lease_or_a_warm_up() {
    let asks: [fn(&Rig) -> Outcome; 3] = [
        |rig| rig.lease(&MAIN).map(drop),
        |rig| rig.try_lease(&MAIN).map(drop),
        |rig| rig.warm_up(&MAIN, 1),
    ];
    for ask in asks {
        let (rig, calls) = full(make_room);
        assert_eq!((ask(&rig), calls.load(SeqCst)), (Ok(()), 1));
        assert_eq!(rig.counts(), [2, 1, 0, 1, 0]);
        rig.finish();
    }
}

#[test]
fn a_hook_gets_three_more_tries_for_each_lease_and_none_if_it_declines() {
    for (again, expected) in [(true, (3, 4)), (false, (1, 1))] {
        let (rig, calls) = full(move |_| again);
        let (sender, creates) = mpsc::channel();
        rig.checker.on_call(move |call| sender.send(call).unwrap());
        for _ in 0..2 {
            assert_eq!(rig.lease(&MAIN).unwrap_err(), OUT_OF_MEMORY);
            assert_eq!((calls.swap(0, SeqCst), creates.try_iter().count()), expected);
        }
        rig.finish();
    }
}

#[test]
fn no_hook_is_called_for_another_failure_or_library_or_a_lease_that_can_share() {
    let (rig, calls) = full(|_| true);
    drop([rig.solver().unwrap()].map(|_held| rig.solver().unwrap_err()));
    rig.checker.inject(Call::Create, Fault::Error);
    assert_eq!(rig.lease(&MAIN).unwrap_err(), INJECTED);
    rig.device().full.store(false, SeqCst);
    let handle = rig.touch(&MAIN);
    rig.device().full.store(true, SeqCst);
    assert_eq!((rig.touch(&Queue::new()), calls.load(SeqCst)), (handle, 0));
    rig.finish();
}

#[test]
fn a_lease_inside_a_hook_calls_no_hook_and_a_close_is_refused() {
    let (sender, answers) = mpsc::channel();
    let (rig, calls) = full(move |gpu| {
        sender.send([gpu.lease::<Blas>(&Key::of(0), &MAIN).map(drop), gpu.close()]).unwrap();
        false
    });
    assert_eq!((rig.lease(&MAIN).unwrap_err(), calls.load(SeqCst)), (OUT_OF_MEMORY, 1));
    assert_eq!(answers.try_recv(), Ok([Err(OUT_OF_MEMORY), Err(Error::WouldDeadlock)]));
    rig.finish();
}

#[test]
fn a_panic_in_a_hook_fails_that_lease_and_leaves_the_hook_in_place() {
    let (rig, calls) = full(|_| unwind("in the hook"));
    for count in 1..=2 {
        assert_eq!(rig.lease(&MAIN).unwrap_err(), panicked("in the hook"));
        assert_eq!(calls.load(SeqCst), count);
    }
    rig.finish();
}

#[test]
fn a_hook_is_dropped_outside_the_lock_when_it_is_replaced_or_its_context_ends() {
    let enders: [fn(&Rig); 3] = [
        |rig| rig.gpu.configure_with(Config::<Blas>::new().on_out_of_memory(|_| false)).unwrap(),
        |rig| rig.gpu.close().unwrap(),
        |rig| rig.gpu.abandon(),
    ];
    for end in enders {
        let (rig, (sender, dropped)) = (Rig::pooled(), mpsc::channel());
        let gpu = rig.gpu.clone();
        let owned = OnDrop::new(move || sender.send(gpu.stats().created).unwrap());
        let config = Config::<Blas>::new().on_out_of_memory(move |_| {
            let _owned = &owned;
            false
        });
        rig.gpu.configure_with(config).unwrap();
        assert!(dropped.try_recv().is_err());
        rig.spawn(end).join();
        assert_eq!(dropped.try_recv(), Ok(0));
    }
}
