//! `Table::admit`, alone, nested and with work that outlasts it, against each exit gate, a shutdown and a fork.

use leasehold_loom_tests::{Checker, Model, Outcome, note_if_waited, spawn};
use leasehold_model::control::{AtomicU64, after_next_lock, keep_looking, note};
use leasehold_model::{Error, ExitLimits, Table};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What an admitted thread does before its vendor call.
#[derive(Clone, Copy)]
enum Inside {
    Nothing,
    /// An inner admission comes and goes, or is refused.
    Admits,
    /// The calls of an inner admission panic.
    AdmitsAndPanics,
}

/// `end` must wait for an admitted thread, and no thread may be admitted after it.
fn race(inside: Inside, end: fn(&Table<Checker>)) {
    let mut model =
        Model::exhaustive().reaches("opener", "calls the vendor").reaches("opener", "is too late");
    if !matches!(inside, Inside::Nothing) {
        model = model.reaches("opener", "is refused inside").reaches("opener", "is admitted twice");
    }
    model.check(move || {
        // Relaxed, each time: it must order nothing for the core.
        let (table, ended) = (Table::<Checker>::new(), Rc::new(AtomicU64::new(0)));
        let (opener, has_ended) = (table.clone(), Rc::clone(&ended));
        let call = move || {
            note("calls the vendor");
            let late = has_ended.fetch_add(0, Relaxed) > 0;
            assert!(!late, "broke Ordered: an admitted call followed the end of its table");
        };
        spawn("opener", move || {
            let inner = || {
                note("is admitted twice");
                match inside {
                    Inside::AdmitsAndPanics => std::panic::resume_unwind(Box::new("injected")),
                    _ => Ok(()),
                }
            };
            let outcome = opener.admit(|| {
                if !matches!(inside, Inside::Nothing) && opener.admit(inner) == Err(Error::ShutDown)
                {
                    note("is refused inside");
                }
                call();
                Ok(())
            });
            if let Err(error) = outcome {
                note("is too late");
                assert_eq!(error, Error::ShutDown);
            }
        });
        end(&table);
        ended.fetch_add(1, Relaxed);
    });
}

fn exit(table: &Table<Checker>) {
    assert!(table.exit(Duration::from_secs(1)), "broke Progress: the gate gave up");
}

fn exit_by_itself(table: &Table<Checker>) {
    table.set_exit_limits(ExitLimits::new().sleep(Duration::ZERO)).unwrap();
    keep_looking("main");
    table.exit_by_itself();
    assert!(!table.exit_gave_up(), "broke Progress: the gate gave up");
}

fn shutdown(table: &Table<Checker>) {
    table.shutdown().unwrap();
}

macro_rules! admission_models {
    ($($module:ident: $inside:ident),*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn against_exit() {
                race(Inside::$inside, exit);
            }

            #[test]
            fn against_exit_by_itself() {
                race(Inside::$inside, exit_by_itself);
            }

            #[test]
            fn against_shutdown() {
                race(Inside::$inside, shutdown);
            }
        }
    )*};
}

admission_models!(alone: Nothing, nested: Admits, nested_panic: AdmitsAndPanics);

/// A driver's own thread goes on with a command after the call that queued it has returned. A gate must wait
/// for that, and be woken by its end.
fn pending_work_against(gate: fn(&Table<Checker>)) {
    Model::exhaustive().reaches("main", "has waited").check(move || {
        // Relaxed, each time: it must order nothing for the core.
        let (table, ended) = (Table::<Checker>::new(), Rc::new(AtomicU64::new(0)));
        let (pending, has_ended) = (table.admit(|| table.pending()).unwrap(), Rc::clone(&ended));
        spawn("driver", move || {
            let late = has_ended.fetch_add(0, Relaxed) > 0;
            assert!(!late, "broke Ordered: pending work followed the exit gate");
            drop(pending);
        });
        gate(&table);
        note_if_waited();
        ended.fetch_add(1, Relaxed);
    });
}

#[test]
fn pending_work_against_exit() {
    pending_work_against(exit);
}

#[test]
fn pending_work_against_exit_by_itself() {
    pending_work_against(exit_by_itself);
}

/// Plays the child of a fork, in which the other threads stay for ever where they were. A wait for
/// one of them, or for a lock that it has, is a deadlock.
fn be_the_child(table: &Table<Checker>) {
    note("forks");
    table.after_fork();
    let refused = table.admit(|| Ok(())) == Err(Error::Forked);
    assert!(refused, "a forked child was admitted to its parent's table");
    assert_eq!(table.shutdown(), Err(Error::Forked));
    assert!(table.exit(Duration::from_secs(1)));
    table.exit_by_itself();
}

/// The opener is the table's first user, and stays admitted until the child is done.
#[test]
fn fork_beside_an_admitted_thread() {
    Model::exhaustive().reaches("child", "forks").check(|| {
        let table = Table::new();
        let child = table.clone();
        let _ = table.admit(|| {
            spawn("child", move || be_the_child(&child)).join();
            Ok(())
        });
    });
}

/// The opener has the table's lock, and has not yet marked the table as used.
#[test]
fn fork_as_an_admission_begins() {
    Model::exhaustive().reaches("child", "forks").check(|| {
        let table = Table::new();
        let child = table.clone();
        after_next_lock(move || spawn("child", move || be_the_child(&child)).join());
        let _ = table.admit(|| Ok(()));
    });
}

/// The admitted calls themselves fork, so it is the child that returns from both admissions.
#[test]
fn fork_inside_a_nested_admission() {
    Model::exhaustive().check(|| {
        let table = Table::<Checker>::new();
        let outer: Outcome<Outcome> = table.admit(|| {
            Ok(table.admit(|| {
                table.after_fork();
                after_next_lock(|| panic!("broke Progress: a forked child took a lock"));
                Ok(())
            }))
        });
        assert_eq!(outer, Err(Error::Forked));
    });
}
