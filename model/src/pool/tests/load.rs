//! All the rules together, under loads that once gave each thread a handle (guarantee Bounded).

use super::*;

/// One stream for all of these threads, and then a stream for each.
fn layouts(threads: usize) -> [Vec<usize>; 2] {
    [vec![0; threads], (0..threads).collect()]
}

/// Runs `check` on a new pool for each layout.
fn for_each_layout(threads: usize, check: impl Fn(&mut Sim, &[usize])) {
    for streams in layouts(threads) {
        let mut sim = Sim::pooled();
        sim.create_time = millis(1);
        println!("on {} streams", spread(&streams).0);
        check(&mut sim, &streams);
    }
}

#[test]
fn leases_of_a_second_and_a_half_by_512_threads_get_at_most_64_handles_burst_after_burst() {
    for_each_layout(512, |sim, streams| {
        let crowd = Crowd::on(streams.to_vec()).holding(millis(1_500));
        for round in 0..3 {
            let tally = crowd.run(sim, seconds(2));
            assert!(sim.size() <= 64, "{} handles in round {round}", sim.size());
            assert_eq!(tally.refused, 0);
        }
    });
}

#[test]
fn with_memory_short_they_leave_the_reserve_and_none_fails() {
    for_each_layout(512, |sim, streams| {
        // With 1.5 GiB free, and 64 MiB for a handle.
        sim.room = Room { optional: 3, above_reserve: 16, at_all: 24 };
        let tally = Crowd::on(streams.to_vec()).holding(millis(1_500)).run(sim, seconds(5));
        assert_eq!((sim.size(), tally.refused), (16, 0));
    });
}

#[test]
fn leases_by_64_threads_that_can_only_end_together_take_under_3_s_and_then_no_time() {
    for_each_layout(64, |sim, streams| {
        let mut leases: Vec<_> = streams.iter().map(|&stream| (stream, None)).collect();
        for limit in [seconds(3), Duration::ZERO, Duration::ZERO] {
            let began = sim.now;
            for (stream, lease) in &mut leases {
                *lease = Some(sim.ask(Request { same_thread_as: *lease, ..on(*stream) }));
            }
            leases.iter().for_each(|(_, lease)| _ = sim.settle(lease.unwrap()));
            assert!(sim.now - began <= limit, "{:?} with a limit of {limit:?}", sim.now - began);
            leases.iter().for_each(|(_, lease)| sim.end(lease.unwrap()));
            assert_eq!(sim.size(), 64);
            leases.reverse();
        }
    });
}

#[test]
fn leases_of_3_ms_with_a_timeout_of_10_ms_by_512_threads_get_at_most_32_handles() {
    for_each_layout(512, |sim, streams| {
        let crowd = Crowd::on(streams.to_vec()).holding(millis(3)).within(millis(10));
        let tally = crowd.run(sim, millis(150));
        assert!(sim.size() <= 32, "{} handles", sim.size());
        assert!(tally.total() > 512 && tally.refused > 0);
    });
}

#[test]
fn two_libraries_that_256_threads_nest_in_both_orders_get_at_most_80_handles() {
    for_each_layout(256, |sim, streams| {
        let tally = Crowd::on(streams.to_vec()).holding(millis(1)).nesting().run(sim, millis(300));
        assert!(sim.size() <= 80, "{} handles", sim.size());
        assert_eq!(tally.refused, 0);
    });
}

#[test]
fn brisk_threads_on_one_stream_keep_one_handle_busy() {
    for threads in [2, 16, 256] {
        let mut sim = Sim::pooled();
        let tally = Crowd::on_one_stream(threads).run(&mut sim, millis(280));
        assert_eq!(sim.size(), 1);
        // The stream could take 20,000 launches in that time.
        assert!(tally.total() >= 17_000, "{} leases by {threads} threads", tally.total());
    }
}

#[test]
fn one_stream_whose_launches_are_slow_gets_at_most_3_handles() {
    for (threads, launch) in [(4, 100), (16, 100), (256, 100), (16, 300), (16, 1_000), (16, 5_000)]
    {
        let mut sim = Sim::pooled();
        Crowd::on_one_stream(threads).launching(micros(launch)).run(&mut sim, seconds(2));
        assert!(sim.size() <= 3, "{} handles for {threads} threads and {launch} µs", sim.size());
    }
}

#[test]
fn one_stream_whose_leases_last_1_ms_grows_to_keep() {
    for threads in [16, 64] {
        let mut sim = Sim::pooled();
        let crowd = Crowd::on_one_stream(threads).holding(millis(1));
        crowd.run(&mut sim, seconds(1));
        assert_eq!(sim.size(), 16);
        // One handle would serve 100.
        assert!(crowd.run(&mut sim, millis(100)).total() >= 1_400);
    }
}

#[test]
fn one_stream_whose_leases_last_100_us_gets_three_times_what_a_mutex_would() {
    let (mut sim, crowd) = (Sim::pooled(), Crowd::on_one_stream(16).holding(micros(100)));
    let tally = crowd.run(&mut sim, millis(300));
    assert!(tally.total() >= 3 * 3_000, "{} leases on {} handles", tally.total(), sim.size());
}

#[test]
fn brisk_threads_with_a_stream_each_are_two_to_a_handle() {
    for (threads, handles) in [(16, 8), (24, 12), (32, 16)] {
        let mut sim = Sim::pooled();
        let tally = Crowd::on(0..threads).launching(micros(30)).run(&mut sim, 3 * WINDOW);
        assert_eq!((sim.size(), tally.most_streams_on_a_handle()), (handles, 2));
    }
}

#[test]
fn among_64_brisk_threads_none_waits_100_ms() {
    for policy in [Policy::pooled(), Policy::pooled().cap(4), Policy::shared()] {
        for streams in layouts(64) {
            let mut sim = Sim::new(policy);
            Crowd::on(streams).launching(micros(50)).run(&mut sim, millis(120));
            assert!(sim.longest_wait < millis(100), "{:?} under {policy:?}", sim.longest_wait);
        }
    }
}

#[test]
fn three_busy_streams_among_48_that_were_used_once_are_never_on_one_handle() {
    for first in 0..48 {
        for step in [1, 8, 16] {
            let mut sim = Sim::pooled();
            sim.touch(0..48);
            let busy = [0, 1, 2].map(|place| (first + place * step) % 48);
            let tally = Crowd::on(busy).holding(millis(1)).run(&mut sim, 4 * WINDOW);
            assert!(tally.most_streams_on_a_handle() <= 2, "{:?}", tally.streams);
        }
    }
}

#[test]
fn two_busy_streams_among_16_that_were_used_once_soon_have_a_handle_each() {
    let mut sim = Sim::pooled();
    let handles = sim.touch(0..16);
    let partner = (1..16).find(|&stream| handles[stream] == handles[0]).unwrap();
    let crowd = Crowd::on([0, partner]);
    crowd.run(&mut sim, 3 * WINDOW);
    sim.longest_wait = Duration::ZERO;
    let tally = crowd.run(&mut sim, millis(1));
    assert_eq!((tally.most_streams_on_a_handle(), sim.longest_wait), (1, Duration::ZERO));
    assert_eq!(sim.size(), 8);
}
