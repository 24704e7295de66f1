//! Bad input gets a typed error, and changes nothing.

use crate::harness::{Outcome, cases};
use crate::support::*;
use leasehold::Error;
use leasehold::cl3::error_codes::{CL_INVALID_ARG_SIZE, CL_INVALID_KERNEL_NAME};
use leasehold::opencl::{Buffer, Context, Local, Program, Queue};

cases![
    transfers_out_of_range,
    empty_things,
    bad_names_and_texts,
    bad_arguments_and_sizes,
    too_much_local_memory,
    objects_of_another_context,
    a_device_of_another_context,
];

fn transfers_out_of_range() -> Outcome {
    let rig = Rig::new()?;
    let buffer = Buffer::new(&rig.context, &[1, 2, 3, 4])?;
    // The last two wrap around: in elements, and in bytes.
    for (offset, count) in
        [(0, 5), (3, 2), (4, 1), (5, 0), (usize::MAX, 2), (usize::MAX / 4 + 1, 1)]
    {
        let refusal = Err(Error::OutOfRange { offset, count, len: 4 });
        let mut data = vec![9; count];
        assert_eq!(rig.queue.write(&buffer, offset, &data), refusal);
        assert_eq!(rig.queue.read(&buffer, offset, &mut data), refusal);
        assert_eq!(data, vec![9; count]);
    }
    assert_eq!(rig.contents(&buffer)?, [1, 2, 3, 4]);
    Ok(())
}

fn empty_things() -> Outcome {
    let rig = Rig::new()?;
    assert_invalid(Context::new(&[]));
    assert_invalid(Buffer::<u32>::new(&rig.context, &[]));
    assert_invalid(Buffer::new(&rig.context, &[(); 4]));
    assert_invalid(Program::build(&rig.context, "", ""));
    assert_invalid(rig.device.partition(0));
    assert_invalid(rig.device.partition(u32::MAX));
    Ok(())
}

fn bad_names_and_texts() -> Outcome {
    let rig = Rig::new()?;
    assert_invalid(Program::build(&rig.context, &format!("{SOURCE}\0 rest"), ""));
    assert_invalid(Program::build(&rig.context, SOURCE, "-w\0"));
    assert_invalid(Program::build(&rig.context, SOURCE, "-w -D"));
    assert_invalid(Program::build(&rig.context, SOURCE, "-I "));
    let program = rig.program()?;
    assert_invalid(program.kernel("fill\0er"));
    let error = program.kernel("absent").unwrap_err();
    assert!(matches!(error, Error::Vendor { status: CL_INVALID_KERNEL_NAME, .. }), "{error:?}");
    assert!(error.to_string().contains("CL_INVALID_KERNEL_NAME from clCreateKernel"), "{error}");
    let stats = program.stats();
    assert_eq!((stats.created, stats.leased, stats.last_error), (0, 0, Some(error)));
    Ok(rig.check_fill(&mut program.kernel("fill")?, 3)?)
}

fn bad_arguments_and_sizes() -> Outcome {
    let rig = Rig::new()?;
    let (program, buffer) = (rig.program()?, rig.buffer()?);
    let mut kernel = program.kernel("fill")?;
    set_fill(&mut kernel, &buffer, 1)?;
    // SAFETY: each argument is of its parameter's kind, and no launch leaves the buffer.
    unsafe {
        assert_invalid(kernel.set_arg(2, 0_u32));
        assert_invalid(kernel.set_arg(usize::MAX, 0_u32));
        assert_invalid(program.kernel("mirror")?.set_arg(1, Local { bytes: 0 }));
        assert_invalid(kernel.launch(&rig.queue, [], None));
        assert_invalid(kernel.launch(&rig.queue, [1; 4], None));
        assert_invalid(kernel.launch(&rig.queue, [0], None));
        assert_invalid(kernel.launch(&rig.queue, [LEN], Some([0])));
        let uneven = kernel.launch(&rig.queue, [LEN], Some([LEN - 1]));
        assert!(matches!(uneven, Err(Error::Vendor { .. })), "{uneven:?}");

        let error = kernel.set_arg(1, 0_u64).unwrap_err();
        assert!(matches!(error, Error::Vendor { status: CL_INVALID_ARG_SIZE, .. }), "{error:?}");
        let error = kernel.launch(&rig.queue, [LEN], None).unwrap_err();
        assert_eq!(error, Error::ArgumentNotSet { index: 1 });
    }
    assert_eq!(rig.contents(&buffer)?, [0; LEN]);
    Ok(rig.check_fill(&mut kernel, 2)?)
}

fn objects_of_another_context() -> Outcome {
    let (ours, theirs) = (Rig::new()?, Rig::new()?);
    let (program, foreign) = (ours.program()?, theirs.buffer()?);
    assert_eq!(ours.queue.write(&foreign, 0, &[1]), Err(Error::WrongContext));
    assert_eq!(ours.queue.read(&foreign, 0, &mut [1]), Err(Error::WrongContext));
    let mut kernel = program.kernel("fill")?;
    assert_eq!(set_fill(&mut kernel, &foreign, 1), Err(Error::WrongContext));
    ours.check_fill(&mut kernel, 1)?;
    // SAFETY: a sampler for a `sampler_t`, and a launch that fits its buffer.
    unsafe {
        let refusal = program.kernel("sample")?.set_arg(2, &theirs.sampler()?);
        assert_eq!(refusal, Err(Error::WrongContext));
        assert_eq!(kernel.launch(&theirs.queue, [LEN], None).unwrap_err(), Error::WrongContext);
    }
    assert_eq!(theirs.contents(&foreign)?, [0; LEN]);
    Ok(())
}

fn a_device_of_another_context() -> Outcome {
    let parts = sub_devices(&first_device()?)?;
    let context = Context::new(&[&parts[0]])?;
    assert_eq!(Queue::new(&context, &parts[1]).unwrap_err(), Error::WrongContext);
    Ok(())
}

fn too_much_local_memory() -> Outcome {
    let rig = Rig::new()?;
    let mut kernel = rig.program()?.kernel("mirror")?;
    // SAFETY: these are the parameters of `mirror`, and the last launch has a word for each work-item.
    unsafe {
        kernel.set_arg(0, &rig.buffer()?)?;
        kernel.set_arg(1, Local { bytes: 100 << 20 })?;
        assert_invalid(kernel.launch(&rig.queue, [LEN], Some([LEN])));
        kernel.set_arg(1, Local { bytes: 4 * LEN })?;
        kernel.launch(&rig.queue, [LEN], Some([LEN]))?.wait()?;
    }
    Ok(())
}
