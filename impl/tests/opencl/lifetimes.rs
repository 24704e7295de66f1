//! When a context goes, by the driver's destructor callback and by `on_close`.

use crate::harness::{Outcome, cases, leaks_on_purpose};
use crate::support::*;
use leasehold::Ownership;
use leasehold::cl3::command_queue::enqueue_barrier_with_wait_list;
use leasehold::cl3::event;
use leasehold::opencl::{Buffer, Context, Device, Event, Program, Queue, Sampler};
use std::any::Any;
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

cases![
    each_child_keeps_the_context_open,
    a_queue_and_its_events_all_go,
    a_sub_device_outlives_its_commands,
    a_callback_drops_the_last_queue_of_a_sub_device,
    a_cache_of_programs_is_emptied_by_its_owner,
    a_sub_device_outlives_the_drivers_hold_on_its_context,
    a_kernel_outlives_its_program_and_context,
    sleeping_threads_keep_no_context_open,
    sleeping_threads_keep_nothing_in_the_driver,
    last_drops_race_thread_exit,
    close_callbacks_run_once_each,
];

const _: () = {
    const fn shareable<T: Clone + Send + Sync>() {}
    shareable::<(Device, Context, Queue, Buffer<u8>, Program, Sampler, Event)>();
};

/// Has one message for each time the context has closed.
fn closings(context: &Context) -> Outcome<mpsc::Receiver<()>> {
    let (sender, receiver) = mpsc::channel();
    context.on_close(move || sender.send(()).unwrap())?;
    Ok(receiver)
}

fn launch(rig: &Rig, program: &Program) -> Outcome<Event> {
    let mut kernel = program.kernel("fill")?;
    set_fill(&mut kernel, &rig.buffer()?, 0)?;
    // SAFETY: each work-item has its own element.
    Ok(unsafe { kernel.launch(&rig.queue, [LEN], None) }?)
}

fn each_child_keeps_the_context_open() -> Outcome {
    for last in 0..6 {
        let rig = Rig::new()?;
        let (closed, program) = (closings(&rig.context)?, rig.program()?);
        let event = launch(&rig, &program)?;
        event.wait()?;
        let mut children: Vec<Box<dyn Any>> = vec![
            Box::new(rig.queue.clone()),
            Box::new(rig.buffer()?),
            Box::new(rig.sampler()?),
            Box::new(program.kernel("fill")?),
            Box::new(program),
            Box::new(event),
        ];
        let survivor = children.remove(last);
        drop((rig, children));
        assert_eq!(closed.try_iter().count(), 0, "child {last} did not hold its context");
        drop(survivor);
        assert_eq!(closed.try_iter().count(), 1, "the context outlived child {last}");
    }
    Ok(())
}

fn a_queue_and_its_events_all_go() -> Outcome {
    let rig = Rig::new()?;
    let (destructor, program) = (Destructor::of_context(rig.context.as_native())?, rig.program()?);
    let events = (0..20).map(|_| launch(&rig, &program)).collect::<Outcome<Vec<_>>>()?;
    // Transfers have events too, which the caller never sees.
    let buffer = rig.buffer()?;
    rig.queue.write(&buffer, 0, &rig.contents(&buffer)?)?;
    drop((rig, program, buffer));
    events.iter().try_for_each(Event::wait)?;
    assert!(!destructor.has_run());
    drop(events);
    assert!(destructor.runs(), "the driver still has the context");
    Ok(())
}

fn a_sub_device_outlives_its_commands() -> Outcome {
    let rig = Rig::on(&sub_devices(&first_device()?)?.remove(0))?;
    let program = rig.program()?;
    let gate = event::create_user_event(rig.context.as_native())?;
    // SAFETY: the events are alive, and the new one's reference is given up at once.
    unsafe {
        event::release_event(enqueue_barrier_with_wait_list(rig.queue.as_native(), 1, &gate)?)
    }?;
    drop(launch(&rig, &program)?);
    // SAFETY: it is new, and the context is still open.
    let gate = unsafe { Event::from_native(&rig.context, gate, Ownership::Owned) }?;
    let Rig { queue, .. } = rig;
    let dropper = thread::spawn(move || drop((queue, program)));
    thread::sleep(Duration::from_millis(100));
    let waited = !dropper.is_finished();
    event::set_user_event_status(gate.as_native(), event::CL_COMPLETE)?;
    dropper.join().unwrap();
    assert!(waited, "the queue let go of a sub-device that still had commands");
    Ok(())
}

/// The callback runs on the one thread that could run the second launch.
fn a_callback_drops_the_last_queue_of_a_sub_device() -> Outcome {
    type Parcel = (Queue, mpsc::Sender<()>);
    extern "C" fn drop_queue(_: Pointer, _: i32, parcel: Pointer) {
        // SAFETY: the driver calls this once, with the box from below.
        let (queue, done) = *unsafe { Box::from_raw(parcel.cast::<Parcel>()) };
        drop(queue);
        done.send(()).unwrap();
    }
    // The wait for the launch runs out, so the sub-device is kept for good.
    leaks_on_purpose()?;
    let rig = Rig::on(&sub_devices(&first_device()?)?.remove(0))?;
    let (program, gate) = (rig.program()?, event::create_user_event(rig.context.as_native())?);
    // SAFETY: the events are alive, and each reference is given to a wrapper. The queue's wrapper is
    // only borrowed by the launches' events, so that the callback has the last clone of its owner.
    let (gate, launcher) = unsafe {
        event::release_event(enqueue_barrier_with_wait_list(rig.queue.as_native(), 1, &gate)?)?;
        let queue = Queue::from_native(&rig.context, rig.queue.as_native(), Ownership::Borrowed)?;
        (Event::from_native(&rig.context, gate, Ownership::Owned)?, Rig { queue, ..rig.clone() })
    };
    let ((done, is_done), first) = (mpsc::channel(), launch(&launcher, &program)?);
    let second = launch(&launcher, &program)?;
    let parcel: Box<Parcel> = Box::new((rig.queue, done));
    event::set_event_callback(
        first.as_native(),
        event::CL_COMPLETE,
        drop_queue,
        Box::into_raw(parcel).cast(),
    )?;
    event::set_user_event_status(gate.as_native(), event::CL_COMPLETE)?;
    is_done.recv_timeout(Duration::from_secs(60))?;
    Ok(second.wait()?)
}

/// The recipe in `docs/opencl.md`: a cached program keeps its context open until it is evicted.
fn a_cache_of_programs_is_emptied_by_its_owner() -> Outcome {
    let rig = Rig::new()?;
    let (closed, cache) = (closings(&rig.context)?, vec![rig.program()?]);
    drop(rig);
    assert!(closed.try_recv().is_err());
    drop(cache);
    Ok(closed.try_recv()?)
}

fn a_sub_device_outlives_the_drivers_hold_on_its_context() -> Outcome {
    let context = Context::new(&[&sub_devices(&first_device()?)?[0]])?;
    // Stands for a driver's thread that still has an event. It must not keep the drop for ever.
    let held = event::create_user_event(context.as_native())?;
    let start = Instant::now();
    drop(context);
    let waited = start.elapsed();
    event::set_user_event_status(held, event::CL_COMPLETE)?;
    // SAFETY: this is its only reference.
    unsafe { event::release_event(held) }?;
    assert!(waited >= Duration::from_secs(1), "the drop gave up after {waited:?}");
    Ok(())
}

fn a_kernel_outlives_its_program_and_context() -> Outcome {
    let rig = Rig::new()?;
    let (mut kernel, buffer) = (rig.program()?.kernel("fill")?, rig.buffer()?);
    let Rig { queue, context, device } = rig;
    drop((context, device));
    set_fill(&mut kernel, &buffer, 8)?;
    // SAFETY: each work-item has its own element.
    unsafe { kernel.launch(&queue, [LEN], None) }?;
    let mut values = vec![0; LEN];
    queue.read(&buffer, 0, &mut values)?;
    assert_eq!(values, filled(8));
    Ok(())
}

/// Drops everything while four threads that have used a kernel sleep, and asks `is_gone`.
fn drop_beside_sleepers(rig: Rig, is_gone: impl FnOnce() -> bool) -> Outcome {
    let program = rig.program()?;
    let (asleep, woken) = (&Barrier::new(5), &Barrier::new(5));
    thread::scope(|scope| {
        for _ in 0..4 {
            let (program, rig) = (program.clone(), rig.clone());
            scope.spawn(move || {
                let used = launch(&rig, &program).is_ok_and(|event| event.wait().is_ok());
                drop((program, rig));
                asleep.wait();
                woken.wait();
                assert!(used, "a launch failed");
            });
        }
        asleep.wait();
        let idle = program.stats().idle;
        drop((rig, program));
        let gone = is_gone();
        woken.wait();
        assert!(idle > 0 && gone, "with {idle} idle kernels, gone: {gone}");
    });
    Ok(())
}

fn sleeping_threads_keep_no_context_open() -> Outcome {
    let rig = Rig::new()?;
    let closed = closings(&rig.context)?;
    drop_beside_sleepers(rig, || closed.try_recv().is_ok())
}

fn sleeping_threads_keep_nothing_in_the_driver() -> Outcome {
    let rig = Rig::new()?;
    let destructor = Destructor::of_context(rig.context.as_native())?;
    drop_beside_sleepers(rig, || destructor.runs())
}

fn last_drops_race_thread_exit() -> Outcome {
    for _ in 0..8 {
        let rig = Rig::new()?;
        let (closed, program, start) = (closings(&rig.context)?, rig.program()?, &Barrier::new(9));
        thread::scope(|scope| {
            for _ in 0..8 {
                let program = program.clone();
                scope.spawn(move || {
                    let kernel = program.kernel("fill");
                    drop(program);
                    start.wait();
                    drop(kernel.unwrap());
                });
            }
            start.wait();
            drop((rig, program));
        });
        assert_eq!(closed.try_iter().count(), 1);
    }
    Ok(())
}

fn close_callbacks_run_once_each() -> Outcome {
    let context = Context::new(&[&first_device()?])?;
    let (sender, order) = mpsc::channel();
    let register = |number: u8| {
        let sender = sender.clone();
        context.on_close(move || sender.send(number).unwrap())
    };
    let (first, second) = (register(1)?, register(2)?);
    // Unwinds like a panic, with no message.
    context.on_close(|| panic::resume_unwind(Box::new(())))?;
    register(3)?;
    assert!(second.remove());
    drop(context.clone());
    assert_eq!(order.try_iter().count(), 0);
    drop(context);
    assert!(order.try_iter().eq([3, 1]));
    assert!(!first.remove());
    Ok(())
}
