//! Settings that are made once.

use crate::rig::*;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

/// The name of each setup that has run, and the number of its handle.
#[derive(Clone, Default)]
struct Runs(Arc<Mutex<Vec<(char, u32)>>>);

impl Runs {
    fn add_to(&self, config: Config<Blas>, name: char) -> Config<Blas> {
        let runs = self.clone();
        config.setup(move |handle| {
            runs.0.lock().unwrap().push((name, handle.inner().number));
            Ok(())
        })
    }

    fn take(&self) -> Vec<(char, u32)> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[test]
fn setups_run_in_order_on_a_new_handle_and_after_a_restore_and_at_no_other_time() {
    let runs = Runs::default();
    let shared = Config::new().policy(Policy::shared());
    let rig = Rig::with(runs.add_to(runs.add_to(shared, 'a'), 'b'));
    rig.warm_up(&MAIN, 1).unwrap();
    let first = runs.take();
    let handle = rig.touch(&MAIN);
    assert_eq!(first, [('a', handle), ('b', handle)]);
    rig.touch(&Queue::new());
    rig.lease(&MAIN).unwrap().mark_dirty();
    assert_eq!(runs.take(), []);
    rig.touch(&MAIN);
    assert_eq!(runs.take(), first);
    rig.finish();
}

#[test]
fn a_handle_is_bound_again_after_its_setup() {
    let rig = Rig::pooled();
    let log = rig.device().log.clone();
    let config = Config::<Blas>::new().setup(move |_| {
        log.push(Callback(7));
        Ok(())
    });
    rig.gpu.configure_with(config).unwrap();
    rig.touch(&MAIN);
    assert_eq!(rig.events(), [Create(0), Rebind(0), Reset(0), Callback(7), Rebind(0)]);
    rig.finish();
}

#[test]
fn a_new_setup_reaches_idle_and_leased_handles_and_so_does_its_removal() {
    let (rig, runs) = (Rig::pooled(), Runs::default());
    let both = || [(); 2].map(|()| rig.lease(&MAIN).unwrap());
    let [leased, idle] = both();
    drop(idle);
    rig.gpu.configure_with(runs.add_to(Config::new(), 'a')).unwrap();
    drop(leased);
    let numbers = both().map(|lease| ('a', number(&lease)));
    assert_eq!(runs.take(), numbers);

    let prepared = rig.checker.tally().prepared;
    rig.gpu.configure_with(Config::<Blas>::new().setup(|_| Ok(()))).unwrap();
    drop(both());
    assert_eq!((rig.checker.tally().prepared - prepared, runs.take()), (4, vec![]));
    rig.finish();
}

#[test]
fn a_later_configuration_replaces_only_the_settings_that_it_names() {
    let (rig, runs) = (Rig::pooled(), Runs::default());
    let setting = |name, mark| {
        let runs = runs.clone();
        Config::<Blas>::new().setting(name, move |_| {
            runs.0.lock().unwrap().push((mark, 0));
            Ok(())
        })
    };
    let next_lease = || {
        rig.touch(&MAIN);
        runs.take().into_iter().map(|(mark, _)| mark).collect::<String>()
    };
    rig.table.set_default(runs.add_to(runs.add_to(setting("math", 'm'), 'a'), 'b')).unwrap();
    assert_eq!(next_lease(), "mab");
    rig.table.set_default(Config::<Blas>::new().reserve(1)).unwrap();
    assert_eq!(next_lease(), "");
    rig.table.set_default(runs.add_to(Config::new(), 'c')).unwrap();
    assert_eq!(next_lease(), "mc");
    rig.gpu.configure_with(setting("math", 'M')).unwrap();
    assert_eq!(next_lease(), "cM");
    rig.table.set_default(setting("math", 'x')).unwrap();
    assert_eq!(next_lease(), "cM");
    rig.finish();
}

#[test]
fn a_setup_that_fails_or_panics_fails_one_lease_and_loses_no_handle() {
    for (fault, refusal) in faults() {
        let (runs, is_first) = (Runs::default(), AtomicBool::new(true));
        let flaky = Config::new().setup(move |_| match fault {
            _ if !is_first.swap(false, SeqCst) => Ok(()),
            Fault::Panic => unwind("injected panic"),
            _ => Err(Failure::Injected),
        });
        let rig = Rig::with(runs.add_to(flaky, 'a'));
        assert_eq!(rig.lease(&MAIN).err(), Some(refusal));
        assert_eq!((rig.counts(), runs.take()), ([1, 0, 0, 1, 0], vec![]));
        let handle = rig.touch(&MAIN);
        assert_eq!((rig.counts(), runs.take()), ([1, 0, 0, 1, 0], vec![('a', handle)]));
        rig.finish();
    }
}

#[test]
fn a_close_lets_go_of_a_setup_that_holds_the_context() {
    let (rig, token) = (Rig::pooled(), Arc::new(()));
    let held = (rig.gpu.clone(), Arc::clone(&token));
    let config = Config::<Blas>::new().setup(move |_| {
        let _whole = &held;
        Ok(())
    });
    rig.gpu.configure_with(config).unwrap();
    rig.touch(&MAIN);
    assert_eq!(Arc::strong_count(&token), 2);
    rig.finish();
    assert_eq!(Arc::strong_count(&token), 1);
}
