//! The exit gate and the fork check.

use crate::harness::{Outcome, cases, in_child, leaks_on_purpose};
use crate::support::*;
use leasehold::Error;
use leasehold::cl3::command_queue::enqueue_barrier_with_wait_list;
use leasehold::cl3::event;
use leasehold::opencl::{Device, Program};
use std::process::Command;
use std::thread;
use std::time::Duration;

cases![
    main_returns_while_a_launch_is_compiled,
    main_returns_beside_busy_workers,
    another_thread_exits_during_a_build,
    another_thread_exits_with_a_driver_loaded_earlier,
    prepare_exit_waits_for_a_launch_and_refuses_more,
    a_forked_child_is_refused,
];

/// Runs `body` in many processes, each with an empty kernel cache.
fn exits(name: &str, quick: usize, deep: usize, body: fn() -> Outcome) -> Outcome {
    leaks_on_purpose()?;
    if crate::harness::is_child() {
        return body();
    }
    let lanes = thread::available_parallelism()?.get();
    let each = (if leasehold_switches::deep() { deep } else { quick }).div_ceil(lanes);
    let run = || {
        let folder = Folder::new()?;
        in_child(name, |child: &mut Command| Ok(_ = child.env("POCL_CACHE_DIR", &folder.0)), body)
    };
    thread::scope(|scope| {
        let lanes: Vec<_> =
            (0..lanes).map(|_| scope.spawn(|| (0..each).try_for_each(|_| run()))).collect();
        lanes.into_iter().try_for_each(|lane| lane.join().unwrap())
    })?;
    print!("({} exits) ", each * lanes);
    Ok(())
}

/// The exit handlers of PoCL's compiler crash a thread that is building a program.
fn build_and_exit_elsewhere() -> Outcome {
    extern "C" fn leave_time_for_a_crash() {
        thread::sleep(Duration::from_millis(300));
    }
    // SAFETY: the handler is part of the program. It is older than the compiler's, and so runs after them.
    unsafe { libc::atexit(leave_time_for_a_crash) };
    let rig = Rig::new()?;
    let (built, has_built) = std::sync::mpsc::channel();
    thread::spawn(move || {
        for round in 0.. {
            let source = format!("kernel void nothing{round}() {{}}");
            let _ = built.send(Program::build(&rig.context, &source, "").is_ok());
        }
    });
    assert!(has_built.recv()?);
    thread::spawn(|| std::process::exit(0)).join().unwrap()
}

fn main_returns_while_a_launch_is_compiled() -> Outcome {
    exits("exit::main_returns_while_a_launch_is_compiled", 4, 300, || {
        let rig = Rig::new()?;
        let mut kernel = rig.program()?.kernel("fill")?;
        set_fill(&mut kernel, &rig.buffer()?, 0)?;
        // SAFETY: each work-item has its own element.
        unsafe { kernel.launch(&rig.queue, [LEN], None) }?;
        Ok(())
    })
}

fn another_thread_exits_during_a_build() -> Outcome {
    exits("exit::another_thread_exits_during_a_build", 2, 100, build_and_exit_elsewhere)
}

fn another_thread_exits_with_a_driver_loaded_earlier() -> Outcome {
    exits("exit::another_thread_exits_with_a_driver_loaded_earlier", 2, 100, || {
        // Other code has loaded the driver, so the guard cannot know it by its being new.
        let platform = leasehold::cl3::platform::get_platform_ids()?[0];
        leasehold::cl3::device::get_device_ids(
            platform,
            leasehold::cl3::device::CL_DEVICE_TYPE_ALL,
        )?;
        build_and_exit_elsewhere()
    })
}

fn main_returns_beside_busy_workers() -> Outcome {
    exits("exit::main_returns_beside_busy_workers", 4, 32, || {
        let rig = Rig::new()?;
        let program = rig.program()?;
        for base in 0..4 {
            let (rig, program) = (rig.clone(), program.clone());
            thread::spawn(move || {
                loop {
                    rig.check_fill(&mut program.kernel("fill").unwrap(), base).unwrap();
                }
            });
        }
        Ok(rig.check_fill(&mut program.kernel("fill")?, 9)?)
    })
}

fn prepare_exit_waits_for_a_launch_and_refuses_more() -> Outcome {
    exits("exit::prepare_exit_waits_for_a_launch_and_refuses_more", 1, 1, || {
        let rig = Rig::new()?;
        let (program, hold) = (rig.program()?, event::create_user_event(rig.context.as_native())?);
        let mut kernel = program.kernel("fill")?;
        set_fill(&mut kernel, &rig.buffer()?, 0)?;
        // SAFETY: the event is alive, and each work-item has its own element.
        unsafe {
            enqueue_barrier_with_wait_list(rig.queue.as_native(), 1, &hold)?;
            kernel.launch(&rig.queue, [LEN], None)?;
        }
        assert!(!leasehold::prepare_exit(Duration::from_millis(20)));
        assert_eq!(
            [rig.buffer().err(), program.kernel("fill").err()],
            [const { Some(Error::ShutDown) }; 2]
        );
        event::set_user_event_status(hold, event::CL_COMPLETE)?;
        assert!(leasehold::prepare_exit(Duration::from_secs(60)));
        Ok(())
    })
}

fn a_forked_child_is_refused() -> Outcome {
    let rig = Rig::new()?;
    let (program, buffer, mut status) = (rig.program()?, rig.buffer()?, 0);
    let destructor = Destructor::of_buffer(buffer.as_native());
    rig.check_fill(&mut program.kernel("fill")?, 0)?;
    // SAFETY: the child uses the allocator, which libc keeps usable, and the code under test.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(30);
            let refusals = [
                Device::all().err(),
                rig.contents(&buffer).err(),
                program.kernel("fill").err(),
                program.stats().last_error,
                rig.context.on_close(|| ()).err(),
            ];
            drop(buffer);
            let is_right = refusals == [const { Some(Error::Forked) }; 5] && program.trim() == 0;
            libc::_exit((!is_right || destructor.has_run()).into());
        }
        assert_eq!(libc::waitpid(pid, &raw mut status, 0), pid);
    }
    assert_eq!(status, 0);
    Ok(rig.check_fill(&mut program.kernel("fill")?, 1)?)
}
