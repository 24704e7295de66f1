//! A warm-up gives its stream what it asks for.

use super::*;

#[test]
fn it_counts_the_handles_that_its_stream_has() {
    let mut sim = Sim::pooled();
    sim.touch([0, 1]);
    sim.warm_up(0, 3);
    sim.warm_up(0, 2);
    assert_eq!(sim.size(), 4);
    assert_eq!([0; 4].map(|stream| sim.outcome(on(stream))), [Has(0), Has(2), Has(3), Waits]);
}

#[test]
fn it_gives_each_stream_a_handle_even_past_keep() {
    let mut sim = Sim::pooled();
    (0..40).for_each(|stream| sim.warm_up(stream, 1));
    for _ in 0..2 {
        assert_eq!(sim.touch((0..40).rev()), Vec::from_iter((0..40).rev()));
    }
}

#[test]
fn it_gives_a_stream_that_has_shared_a_handle_one_of_its_own() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    sim.touch([0, 1]);
    sim.warm_up(0, 1);
    assert_eq!([sim.outcome(on(0)), sim.outcome(on(1))], [Has(1), Has(0)]);
}

#[test]
fn it_takes_a_dead_streams_handle_before_it_creates() {
    let mut sim = Sim::pooled();
    sim.touch([0]);
    sim.drop_stream(0);
    sim.warm_up(1, 1);
    sim.warm_up(2, 1);
    assert_eq!((sim.touch([2, 1]), sim.size()), (vec![1, 0], 2));
}

#[test]
fn it_stops_at_the_cap() {
    let mut sim = Sim::new(Policy::pooled().cap(3));
    sim.warm_up(0, 2);
    sim.warm_up(1, 2);
    assert_eq!(sim.size(), 3);
}

#[test]
fn any_stream_may_take_its_handles_until_their_first_lease() {
    let mut sim = Sim::pooled();
    sim.warm_up(0, 2);
    assert_eq!(sim.touch([1, 2, 0]), [0, 1, 2]);
}

#[test]
fn it_takes_no_more_of_those_than_it_asks_for() {
    let mut sim = Sim::pooled();
    sim.touch([0, 1]);
    sim.drop_stream(1);
    sim.warm_up(0, 1);
    sim.warm_up(2, 1);
    assert_eq!(sim.size(), 2);
}
