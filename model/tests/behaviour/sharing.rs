//! What a library declares about its handles: how many streams they bear, and their memory (Bounded).

use crate::rig::*;
use leasehold_model::{Backend, Lease, Native, Sharing};
use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;

const MIB: usize = 1 << 20;
const RESERVE: usize = 512 * MIB;

/// A device, and its free bytes.
struct Card(AtomicUsize);

impl Native for Card {
    type Error = &'static str;

    fn release(&self) -> Result<(), &'static str> {
        Ok(())
    }
}

struct Declaring<const STREAMS: usize, const BYTES: usize>;

type Large = Declaring<2, { 64 * MIB }>;
type Free = Declaring<2, 0>;

impl<const STREAMS: usize, const BYTES: usize> Backend for Declaring<STREAMS, BYTES> {
    const NAME: &'static str = "declaring";
    type Native = Card;
    type Key = ();
    type Handle = ();
    type Stream = Queue;

    fn sharing((): &()) -> Sharing {
        Sharing::new().streams(STREAMS).device_memory(BYTES)
    }

    fn has_room(card: &Card, creates: usize, reserve: usize) -> bool {
        assert_eq!(creates, 0, "the reserve includes the memory of the creates");
        card.0.load(SeqCst) >= reserve
    }

    fn create(card: &Card, (): &()) -> Result<(), &'static str> {
        let taken = card.0.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(BYTES));
        taken.map(drop).map_err(|_| "out of memory")
    }

    fn destroy(card: &Card, (): ()) -> Result<(), &'static str> {
        card.0.fetch_add(BYTES, SeqCst);
        Ok(())
    }
}

fn card(free: usize) -> Context<Card> {
    Table::new().open(FIRST_LIFE, Card(free.into()), Ownership::Owned, ()).unwrap()
}

fn free(gpu: &Context<Card>) -> usize {
    gpu.native().0.load(SeqCst)
}

fn lease<B>(gpu: &Context<Card>, stream: usize) -> Lease<B>
where
    B: Backend<Native = Card, Key = (), Stream = Queue>,
{
    gpu.lease::<B>(&(), &Queue::Numbered(stream, None)).unwrap()
}

/// The handles that a library has, after this many streams have each had a lease in turn.
fn handles_for<B>(gpu: &Context<Card>, streams: usize) -> usize
where
    B: Backend<Native = Card, Key = (), Stream = Queue>,
{
    (0..streams).for_each(|stream| drop(lease::<B>(gpu, stream)));
    assert_eq!(gpu.stats().last_error, None);
    gpu.stats_of::<B>().idle
}

#[test]
fn past_8_handles_one_is_added_when_each_has_as_many_streams_as_it_bears() {
    let gpu = card(usize::MAX);
    assert_eq!(handles_for::<Declaring<0, MIB>>(&gpu, 12), 12);
    assert_eq!(handles_for::<Declaring<1, MIB>>(&gpu, 12), 12);
    assert_eq!(handles_for::<Declaring<2, MIB>>(&gpu, 24), 12);
    assert_eq!(handles_for::<Declaring<4, MIB>>(&gpu, 48), 12);
    assert_eq!(handles_for::<Declaring<{ usize::MAX }, MIB>>(&gpu, 600), 8);
}

#[test]
fn no_lease_waits_for_a_handle_that_takes_no_memory_even_on_a_full_device() {
    let (gpu, all) = (card(0), Barrier::new(64));
    std::thread::scope(|scope| {
        for _ in 0..64 {
            scope.spawn(|| (lease::<Free>(&gpu, 0), all.wait()).1);
        }
    });
    assert_eq!((gpu.stats().created, gpu.stats().waits), (64, 0));
}

#[test]
fn handles_that_are_made_for_speed_take_an_eighth_of_the_free_memory() {
    // An eighth of 1,400 MiB is enough for two handles beside the first, which leaves 1,208 MiB.
    for (mib, handles) in [(1_400, 3), (64 + 2_047, 4), (64 + 2_048, 5), (80_000, 16)] {
        assert_eq!(handles_for::<Large>(&card(mib * MIB), 32), handles, "{mib} MiB");
    }
}

#[test]
fn that_eighth_is_for_all_libraries_together() {
    type Small = Declaring<2, { 32 * MIB }>;
    let gpu = card((64 + 32 + 2_048) * MIB);
    assert_eq!([handles_for::<Small>(&gpu, 5), handles_for::<Large>(&gpu, 32)], [5, 3]);
    assert_eq!([handles_for::<Small>(&gpu, 32), free(&gpu)], [5, 2_048 * MIB / 8 * 7]);
}

#[test]
fn they_never_touch_the_reserve() {
    for (mib, handles) in [(64 + 64 + 511, 1), (64 + 64 + 512, 2)] {
        assert_eq!(handles_for::<Large>(&card(mib * MIB), 32), handles, "{mib} MiB");
    }
    let gpu = card(80_000 * MIB);
    gpu.configure_with(Config::<Large>::new().reserve((80_000 - 5 * 64) * MIB)).unwrap();
    assert_eq!(handles_for::<Large>(&gpu, 32), 5);
}

#[test]
fn a_reserve_of_zero_turns_the_eighth_off_too() {
    let gpu = card(16 * 64 * MIB);
    gpu.configure_with(Config::<Large>::new().reserve(0)).unwrap();
    assert_eq!(handles_for::<Large>(&gpu, 32), 16);
}

#[test]
fn leases_that_cannot_wait_may_take_more_than_an_eighth_but_not_the_reserve() {
    let gpu = card(RESERVE + 10 * 64 * MIB);
    let _held = lease::<Large>(&gpu, 0);
    let take_all =
        || Vec::from_iter((0..32).map_while(|_| gpu.try_lease::<Large>(&(), &MAIN).ok()));
    let more = std::thread::scope(|scope| scope.spawn(|| take_all().len()).join().unwrap());
    assert_eq!((more, free(&gpu)), (9, RESERVE));
}
