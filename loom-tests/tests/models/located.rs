//! Leases as C code takes them: a vendor call finds the context, the handle is bare from the start,
//! and the end of a stream has to be announced.

use crate::exit_by_itself::{Process, note_if_refused};
use leasehold_loom_tests::{Checker, Gpu, Model, Outcome, Queue};
use leasehold_model::control::Thread;
use leasehold_model::{Backend, Identity, Lease, Native, Ownership, Policy, Request, StreamId};
use std::time::Duration;

type Vendor = <Checker as Native>::Error;

enum Bare {}

impl Backend for Bare {
    const NAME: &'static str = "bare";
    const LENDS_BARE_HANDLES: bool = true;
    type Native = Checker;
    type Key = ();
    type Handle = ();
    type Stream = Queue;

    fn create(_: &Checker, (): &()) -> Result<(), Vendor> {
        Ok(())
    }

    fn destroy(_: &Checker, (): ()) -> Result<(), Vendor> {
        Ok(())
    }
}

/// Leases from `gpu`, which `locate` finds at `address`.
fn lease(gpu: &Gpu, guess: usize, address: usize, locate: impl FnOnce()) -> Outcome<Lease<Bare>> {
    let locate = || {
        locate();
        Ok(address)
    };
    Request::new(&(), &Queue(0))
        .lease_located(&gpu.table, guess, locate, || Ok(gpu.context.clone()))
}

fn gate_against_a_lease(guess: usize) {
    let model = Model::bounded(2, 4).reaches("worker", "calls the vendor");
    model.reaches("worker", "is told to stop").check(move || {
        let process = Process::start(Duration::ZERO);
        let (thread, worker) = (Thread::new("worker"), process.clone());
        thread.earlier(|| drop(lease(&process.gpu, 0, Gpu::ADDRESS, || ()).unwrap()));
        thread.spawn(move || {
            let leased = lease(&worker.gpu, guess, Gpu::ADDRESS, || worker.routine());
            note_if_refused(leased.map(|_lease| worker.routine()));
        });
        process.exit();
    });
}

#[test]
fn gate_against_a_right_guess() {
    gate_against_a_lease(Gpu::ADDRESS);
}

#[test]
fn gate_against_a_wrong_guess() {
    gate_against_a_lease(0);
}

/// The slot that a wrong guess holds for a moment must go back, and must not be lent.
#[test]
fn guess_of_another_context_against_its_close() {
    Model::bounded(2, 4).check(|| {
        let (guessed, address) = (Gpu::open(Policy::pooled()), 2 * Gpu::ADDRESS);
        let (identity, checker) = (Identity { address, life: 2 }, Gpu::checker());
        let context =
            guessed.table.open(identity, checker.clone(), Ownership::Borrowed, ()).unwrap();
        let real = Gpu { table: guessed.table.clone(), context, checker, pool: 0 };
        let (thread, worker) = (Thread::new("worker"), real.clone());
        thread.earlier(|| drop(lease(&guessed, 0, Gpu::ADDRESS, || ()).unwrap()));
        let worker = thread.spawn(move || {
            let _lease = lease(&worker, Gpu::ADDRESS, address, || ()).unwrap();
            let is_here = worker.context.stats().leased == 1;
            assert!(is_here, "broke Identity: a lease came from the context that was guessed");
        });
        guessed.close();
        worker.join();
        real.context.close().unwrap();
    });
}

#[test]
fn stream_done_against_the_last_release() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.spawn_holder("holder", 0);
        gpu.context.stream_done(StreamId::Pinned(0));
        holder.join();
        drop(gpu.lease(1).unwrap());
        gpu.has_created(1);
        gpu.close();
    });
}
