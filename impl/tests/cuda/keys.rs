//! `max_keys`, which bounds the handles of a library with many keys.

use crate::harness::cases;
use crate::support::driver::{MIB, free_memory};
use crate::support::fft::Cufft;
use crate::support::keyed::Keyed;
use crate::support::work::RawSum;
use crate::support::{device, fates, sized};
use leasehold::Error;
use leasehold::cuda::{self, Config, Context};
use leasehold::cudarc::cufft::result as fft;
use leasehold::cudarc::driver::DevicePtr;

cases! {
    AnyDriver:
        sixty_fft_sizes_keep_few_plans,
        the_least_recently_used_key_is_evicted,
        a_leased_handle_is_not_evicted,
        no_keys_at_all_is_refused;
}

/// Whether a size has no prime factor above 5. cuFFT plans such sizes quickly.
fn is_smooth(&size: &usize) -> bool {
    size == 1 || [2, 3, 5].iter().any(|factor| size % factor == 0 && is_smooth(&(size / factor)))
}

/// Fault: every size that was ever used keeps a plan, with its work area.
fn sixty_fft_sizes_keep_few_plans() {
    const MAX_KEYS: usize = 4;
    // On a GPU, each plan has a work area of 16 MiB or more.
    let sizes: Vec<usize> = (sized(1 << 21, 2)..).filter(is_smooth).take(60).collect();
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    gpu.configure_with(Config::<Cufft>::new().max_keys(MAX_KEYS)).unwrap();
    // An impulse, whose spectrum is all ones.
    let mut signal = vec![0.0_f32; 2 * sizes[59]];
    signal[0] = 1.0;
    let input = stream.clone_htod(&signal).unwrap();
    let output = stream.alloc_zeros::<f32>(signal.len()).unwrap();
    let [from, to] = [&input, &output].map(|array| array.device_ptr(&stream).0);

    let (before, mut most) = (free_memory(&cuda), 0);
    for size in &sizes {
        let plan = cuda::request::<Cufft>(&stream).key(size).lease().unwrap();
        // SAFETY: both arrays cover the largest size. -1 is the forward direction.
        plan.call(|&plan| unsafe { fft::exec_c2c(plan, from as _, to as _, -1) }).unwrap().unwrap();
        // No smaller size has written this bin.
        let last = stream.clone_dtoh(&output.slice(2 * size - 2..2 * size)).unwrap();
        most = most.max(before.saturating_sub(free_memory(&cuda)) / MIB);
        assert!((last[0] - 1.0).hypot(last[1]) < 1e-3, "size {size} ends with {last:?}");
        drop(plan);
        assert!(gpu.stats().idle <= MAX_KEYS);
    }
    let stats = gpu.stats();
    println!(
        "60 FFT sizes: {} plans kept, {} evicted, at most {most} MiB",
        stats.idle, stats.evictions
    );
    assert_eq!((stats.idle, stats.evictions, fates(stats)), (MAX_KEYS, 56, (60, 56, 0)));
    // All sixty plans would take over 1,200 MiB. The rest of this allowance is for cuFFT's code.
    assert!(most < 512);
}

/// Fault: the oldest key goes although it was just used, or a key keeps some of its handles.
fn the_least_recently_used_key_is_evicted() {
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    gpu.configure_with(Config::<Keyed>::new().max_keys(2)).unwrap();
    let fates_after = |key: u32| {
        drop(gpu.request::<Keyed>(&stream).key(&key).lease().unwrap());
        fates(gpu.stats())
    };
    assert_eq!(fates_after(1), (1, 0, 0));
    gpu.request::<Keyed>(&stream).key(&2).warm_up(2).unwrap();
    assert_eq!([2, 1].map(fates_after), [(3, 0, 0); 2]);
    assert_eq!([3, 1].map(fates_after), [(4, 2, 0); 2], "key 2 should have gone");
    assert_eq!([2, 1].map(fates_after), [(5, 3, 0); 2], "key 3 should have gone");
}

/// Fault: an eviction destroys a handle under its lease, or the key is then never evicted.
fn a_leased_handle_is_not_evicted() {
    let (cuda, stream) = device();
    let (gpu, sum) = (Context::of(&cuda).unwrap(), RawSum::new());
    gpu.configure_with(Config::<Keyed>::new().max_keys(1)).unwrap();
    let lease = |key: u32| gpu.lease_keyed::<Keyed>(&key, &stream).unwrap();
    let both = [1, 2].map(lease);
    both.iter().for_each(|held| sum.compute(held));
    assert_eq!(fates(gpu.stats()), (2, 0, 0));
    drop(both);
    sum.compute(&lease(3));
    assert_eq!((gpu.stats().evictions, fates(gpu.stats())), (2, (3, 2, 0)));
}

/// Fault: a limit under which no lease could be granted is accepted.
fn no_keys_at_all_is_refused() {
    let (cuda, stream) = device();
    let (gpu, config) = (Context::of(&cuda).unwrap(), Config::<Keyed>::new().max_keys(0));
    assert!(matches!(gpu.configure_with(config.clone()), Err(Error::InvalidPolicy { .. })));
    assert!(matches!(cuda::set_default(config), Err(Error::InvalidPolicy { .. })));
    RawSum::new().compute(&gpu.lease_keyed::<Keyed>(&1, &stream).unwrap());
}
