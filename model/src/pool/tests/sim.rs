//! Plays a context and its threads: it carries out each step that a pool returns, and keeps the time.
//!
//! A thread takes and gives back a slot behind the pool's back whenever a warm lease could. A call
//! takes no time. Threads that are woken run only while a test lets time pass.

use super::slot::FakeSlot;
use super::{Duration, Need, Policy, Request, Sharing, micros, on};
use crate::pool::{Aside, Ask, Lane, Limits, Pool, Step, TimeLeft};
use crate::thread::{Binding, KnownStream};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

/// How long a thread takes to run, once it has been woken.
pub(super) const WAKE_UP: Duration = micros(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LeaseId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Waits,
    Creates,
    /// It holds the handle with this number.
    Has(usize),
    GaveUp,
    Ended,
}

/// How many handles a pool can have before a create comes to nothing, for each kind of need.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) optional: usize,
    pub(super) above_reserve: usize,
    pub(super) at_all: usize,
}

impl Room {
    pub(super) const PLENTY: Self = Self::full_at(usize::MAX);

    pub(super) const fn full_at(handles: usize) -> Self {
        Self { optional: handles, above_reserve: handles, at_all: handles }
    }

    fn limit(self, need: Need) -> usize {
        match need {
            Need::Optional => self.optional,
            Need::Required => self.above_reserve,
            Need::LastResort => self.at_all,
        }
    }
}

struct Lease {
    request: Request,
    thread: usize,
    ask: Ask,
    status: Status,
    slot: Option<Rc<FakeSlot>>,
    /// The need of its create, if that is going to come to nothing.
    failing: Option<Need>,
    began: Duration,
    /// When its thread next runs.
    alarm: Option<Duration>,
}

#[derive(Default)]
struct Thread {
    leases: usize,
    /// Each slot that it has used, its stream then, and whether it is only for nested leases.
    cache: Vec<(Rc<FakeSlot>, usize, bool)>,
}

pub(super) struct Sim {
    pub(super) room: Room,
    pub(super) create_time: Duration,
    /// How long a create takes to come to nothing.
    pub(super) failure_time: Duration,
    /// Each create that a pool has asked for, and when, whether or not it succeeded.
    pub(super) creates: Vec<(Need, Duration)>,
    pub(super) longest_wait: Duration,
    /// How many times a thread has taken the lock.
    pub(super) locks: usize,
    pub(super) now: Duration,
    start: Instant,
    limits: Limits,
    pools: [Pool<Rc<FakeSlot>, LeaseId>; 2],
    streams: BTreeMap<usize, Arc<usize>>,
    threads: Vec<Thread>,
    running: Rc<Cell<usize>>,
    leases: Vec<Lease>,
    alarms: BTreeSet<(Duration, LeaseId)>,
    made: usize,
}

fn binding(stream: &Arc<usize>) -> Binding {
    KnownStream::new(stream).binding
}

impl Sim {
    pub(super) fn pooled() -> Self {
        Self::new(Policy::pooled())
    }

    pub(super) fn new(policy: Policy) -> Self {
        Self::sharing(policy, Sharing::new())
    }

    pub(super) fn sharing(policy: Policy, sharing: Sharing) -> Self {
        Self {
            room: Room::PLENTY,
            create_time: Duration::ZERO,
            failure_time: Duration::ZERO,
            creates: Vec::new(),
            longest_wait: Duration::ZERO,
            locks: 0,
            now: Duration::ZERO,
            start: Instant::now(),
            limits: policy.limits(sharing),
            pools: [Pool::new(), Pool::new()],
            streams: BTreeMap::new(),
            threads: Vec::new(),
            running: Rc::default(),
            leases: Vec::new(),
            alarms: BTreeSet::new(),
            made: 0,
        }
    }

    /// Asks for a lease, and runs its thread until that has a handle, gives up or sleeps.
    pub(super) fn ask(&mut self, request: Request) -> LeaseId {
        let id = self.begin(request);
        let Lease { thread, ask, .. } = &self.leases[id.0];
        let warm = self.threads[*thread].cache.iter().rfind(|(slot, stream, is_for_nested)| {
            (slot.library, slot.stream.get(), *stream) == (request.library, *stream, request.stream)
                && (slot.holder.get(), slot.is_frozen.get()) == (None, false)
                && (ask.is_nested || !is_for_nested)
        });
        match warm {
            Some((slot, ..)) => self.grant(id, Rc::clone(slot)),
            None => self.run(id),
        }
        id
    }

    pub(super) fn end(&mut self, id: LeaseId) {
        let (now, lease) = (self.instant(), &mut self.leases[id.0]);
        assert!(matches!(lease.status, Status::Has(_)), "a lease that {:?}", lease.status);
        let slot = lease.slot.take().unwrap();
        lease.status = Status::Ended;
        self.threads[lease.thread].leases -= 1;
        slot.holder.set(None);
        if slot.is_frozen.get() {
            let (index, pool) = (self.index_of(&slot), &mut self.pools[slot.library]);
            if !pool.put_aside(index) {
                pool.count_leases(index, slot.leases.take());
                pool.give_back(index, now);
                slot.is_frozen.set(pool.is_watched(index));
                self.check_hand_off(slot.library, index);
            }
            self.unlock(slot.library);
        }
    }

    /// Sets the handle of a lease aside, until the result is dropped.
    pub(super) fn set_aside(&mut self, id: LeaseId, aside: Aside) -> Arc<()> {
        let (slot, graph) = (self.leases[id.0].slot.as_ref().unwrap(), Arc::new(()));
        let index = self.index_of(slot);
        self.pools[slot.library].set_aside(index, aside, Arc::<()>::downgrade(&graph));
        graph
    }

    /// Has the handle of a lease count as having served this many more, all of them warm.
    pub(super) fn add_warm_leases(&mut self, id: LeaseId, count: u32) {
        let leases = &self.leases[id.0].slot.as_ref().unwrap().leases;
        leases.set(leases.get() + count);
    }

    /// Runs the thread of a waiter that nobody has woken, as a condition variable may.
    pub(super) fn wake_for_nothing(&mut self, id: LeaseId) {
        self.run(id);
    }

    /// The pool of the first library.
    pub(super) fn pool(&mut self) -> &mut Pool<Rc<FakeSlot>, LeaseId> {
        &mut self.pools[0]
    }

    /// The streams of each of its lanes.
    pub(super) fn lanes(&self) -> Vec<Vec<usize>> {
        let streams_of = |lane: &Lane<_>| {
            let has = |stream| lane.streams.iter().any(|it| it.0.binding == binding(stream));
            self.streams.iter().filter(|it| has(it.1)).map(|it| *it.0).collect()
        };
        self.pools[0].lanes.iter().map(streams_of).collect()
    }

    pub(super) fn status(&self, id: LeaseId) -> Status {
        self.leases[id.0].status
    }

    pub(super) fn statuses<const N: usize>(&self, ids: [LeaseId; N]) -> [Status; N] {
        ids.map(|id| self.status(id))
    }

    /// Asks for a lease, and says what has become of it at once.
    pub(super) fn outcome(&mut self, request: Request) -> Status {
        let id = self.ask(request);
        self.status(id)
    }

    /// Gets a lease, which must not have to wait.
    #[track_caller]
    pub(super) fn hold(&mut self, request: Request) -> LeaseId {
        let id = self.ask(request);
        self.handle_of(id);
        id
    }

    #[track_caller]
    pub(super) fn handle_of(&self, id: LeaseId) -> usize {
        match self.status(id) {
            Status::Has(handle) => handle,
            status => panic!("the lease has no handle, but {status:?}"),
        }
    }

    /// Gets and ends a lease on each stream in turn, and says which handles they had.
    #[track_caller]
    pub(super) fn touch(&mut self, streams: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut handles = Vec::new();
        for stream in streams {
            let id = self.ask(on(stream));
            handles.push(self.handle_of(id));
            self.end(id);
        }
        handles
    }

    /// Warms a stream up to `count` handles.
    pub(super) fn warm_up(&mut self, stream: usize, count: usize) {
        for _ in 0..=count {
            let (id, now) = (self.begin(on(stream)), self.instant());
            let ask = &mut self.leases[id.0].ask;
            ask.is_warm_up = true;
            match self.pools[0].next_warm_up_step(ask, count, now) {
                Step::Take(index) => self.take(id, index),
                Step::Create(need) => self.create(id, need),
                Step::Wait(_) | Step::GiveUp => return,
            }
            self.end(id);
        }
        panic!("broke Progress: a warm-up does not end");
    }

    pub(super) fn change_policy(&mut self, policy: Policy) {
        self.limits = policy.limits(Sharing::new());
        self.pools[0].slots().for_each(|slot| slot.is_frozen.set(true));
        self.pools[0].set_cap(self.limits.cap);
        self.unlock(0);
    }

    /// Returns the handles that are destroyed.
    pub(super) fn trim(&mut self) -> Vec<usize> {
        self.trim_to(0)
    }

    pub(super) fn trim_to(&mut self, floor: usize) -> Vec<usize> {
        let mut surplus = self.pool().serving().saturating_sub(floor);
        let idle = self.pools[0].remove_idle(&mut surplus);
        self.unlock(0);
        idle.iter().map(|slot| slot.number).collect()
    }

    /// Ends a stream, which the pool may see for itself.
    pub(super) fn drop_stream(&mut self, stream: usize) {
        self.streams.remove(&stream).unwrap();
    }

    /// Tells the pool that a stream has ended, though a later one may have its name.
    pub(super) fn stream_done(&mut self, stream: usize) {
        self.pools[0].forget_stream(binding(&self.streams[&stream]));
        self.unlock(0);
    }

    /// The number of handles, with those that are being created.
    pub(super) fn size(&self) -> usize {
        self.pools.iter().map(|pool| pool.handles.len()).sum()
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        self.creates.iter().map(|&(need, _)| need).collect()
    }

    pub(super) fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while self.next_settled(end).is_some() {}
    }

    /// Lets time pass until a lease has a handle or has given up, and says how much that took.
    #[track_caller]
    pub(super) fn settle(&mut self, id: LeaseId) -> Duration {
        let began = self.now;
        while matches!(self.status(id), Status::Waits | Status::Creates) {
            self.next_settled(began + 3 * super::PATIENCE).expect("the lease still waits");
        }
        self.now - began
    }

    /// Lets time pass until some lease gets a handle or gives up, or else until `end`.
    pub(super) fn next_settled(&mut self, end: Duration) -> Option<LeaseId> {
        while let Some(&(time, id)) = self.alarms.first().filter(|it| it.0 <= end) {
            self.now = time;
            self.set_alarm(id, None);
            self.run(id);
            if matches!(self.status(id), Status::Has(_) | Status::GaveUp) {
                return Some(id);
            }
        }
        self.now = end;
        None
    }

    fn instant(&self) -> Instant {
        self.start + self.now
    }

    fn index_of(&self, slot: &Rc<FakeSlot>) -> usize {
        self.pools[slot.library].handles.iter().position(|it| Rc::ptr_eq(&it.slot, slot)).unwrap()
    }

    fn set_alarm(&mut self, id: LeaseId, time: Option<Duration>) {
        if let Some(old) = std::mem::replace(&mut self.leases[id.0].alarm, time) {
            self.alarms.remove(&(old, id));
        }
        self.alarms.extend(time.map(|time| (time, id)));
    }

    fn begin(&mut self, request: Request) -> LeaseId {
        let thread =
            request.same_thread_as.map_or(self.threads.len(), |it| self.leases[it.0].thread);
        if thread == self.threads.len() {
            self.threads.push(Thread::default());
        }
        self.running.set(thread);
        let stream = self.streams.entry(request.stream).or_default();
        let mut ask = Ask::new(KnownStream::new(stream), self.limits);
        ask.is_nested = request.is_nested || self.threads[thread].leases > 0;
        (ask.is_retry, ask.is_owned) = (request.is_retry, request.is_owned);
        let (status, began) = (Status::Waits, self.now);
        let (slot, failing, alarm) = Default::default();
        self.leases.push(Lease { request, thread, ask, status, slot, failing, began, alarm });
        LeaseId(self.leases.len() - 1)
    }

    /// Runs the thread of a cold lease for as long as it can go on.
    fn run(&mut self, id: LeaseId) {
        let Lease { request: Request { library, timeout, .. }, thread, began, status, .. } =
            self.leases[id.0];
        let (now, deadline) = (self.instant(), timeout.map(|timeout| began + timeout));
        self.running.set(thread);
        if status == Status::Creates {
            return self.created(id);
        }
        let Lease { ask, request, .. } = &mut self.leases[id.0];
        ask.limits = Limits { is_free: self.limits.is_free || request.is_owned, ..self.limits };
        if let Some(deadline) = deadline {
            ask.time_left = if deadline <= self.now { TimeLeft::None } else { TimeLeft::Some };
        }
        match self.pools[library].next_step(ask, now, || id) {
            Step::Take(index) => self.take(id, index),
            Step::Create(need) => self.create(id, need),
            Step::GiveUp => self.leases[id.0].status = Status::GaveUp,
            Step::Wait(until) => {
                let until = until.map(|until| until - self.start).into_iter().chain(deadline).min();
                self.set_alarm(id, until.map(|until| until.max(self.now + micros(1))));
            }
        }
        self.unlock(library);
    }

    fn take(&mut self, id: LeaseId, index: usize) {
        let pool = &mut self.pools[self.leases[id.0].request.library];
        let slot = Rc::clone(&pool.handles[index].slot);
        assert!(slot.is_frozen.get(), "a warm lease could have taken this handle meanwhile");
        assert_eq!(slot.holder.get(), None, "broke Exclusive");
        slot.is_frozen.set(pool.is_watched(index));
        pool.count_leases(index, slot.leases.take());
        self.grant_cold(id, slot);
    }

    fn create(&mut self, id: LeaseId, need: Need) {
        let (now, lease) = (self.instant(), &mut self.leases[id.0]);
        let (library, pool) = (lease.request.library, &mut self.pools[lease.request.library]);
        let slot = Rc::new(FakeSlot {
            number: self.made,
            library,
            holder: Cell::new(Some(lease.thread)),
            is_frozen: Cell::new(true),
            stream: Cell::new(lease.request.stream),
            leases: Cell::new(0),
            running: Rc::clone(&self.running),
        });
        self.creates.push((need, self.now));
        pool.add(Rc::clone(&slot), &lease.ask, now);
        let counted = pool.handles.iter().filter(|it| it.aside.is_none()).count();
        assert!(counted <= self.limits.cap, "broke Bounded: past the cap");
        let fails = pool.handles.len() > self.room.limit(need);
        (lease.status, lease.slot, lease.failing) =
            (Status::Creates, Some(slot), fails.then_some(need));
        self.made += usize::from(!fails);
        match if fails { self.failure_time } else { self.create_time } {
            Duration::ZERO => self.created(id),
            time => self.set_alarm(id, Some(self.now + time)),
        }
    }

    fn created(&mut self, id: LeaseId) {
        let slot = self.leases[id.0].slot.take().unwrap();
        let (index, now, library) = (self.index_of(&slot), self.instant(), slot.library);
        let lease = &mut self.leases[id.0];
        if let Some(need) = lease.failing.take() {
            self.pools[library].not_created(index, &mut lease.ask, need, now);
            if need == Need::LastResort {
                lease.status = Status::GaveUp;
                return self.unlock(library);
            }
            lease.status = Status::Waits;
            return self.run(id);
        }
        self.pools[library].created(index, now);
        self.grant_cold(id, slot);
        self.unlock(library);
    }

    fn grant_cold(&mut self, id: LeaseId, slot: Rc<FakeSlot>) {
        let Lease { request: Request { stream, library, .. }, thread, .. } = self.leases[id.0];
        let is_for_nested = self.pools[library].is_for_nested_leases(self.index_of(&slot));
        let cache = &mut self.threads[thread].cache;
        cache.retain(|it| !Rc::ptr_eq(&it.0, &slot) || it.1 != stream);
        cache.push((Rc::clone(&slot), stream, is_for_nested));
        slot.stream.set(stream);
        if self.leases[id.0].request.is_owned {
            let index = self.index_of(&slot);
            self.pools[library].make_owned(index);
            slot.is_frozen.set(true);
        }
        self.grant(id, slot);
    }

    fn grant(&mut self, id: LeaseId, slot: Rc<FakeSlot>) {
        let lease = &mut self.leases[id.0];
        slot.holder.set(Some(lease.thread));
        slot.leases.set(slot.leases.get() + 1);
        (lease.status, lease.slot) = (Status::Has(slot.number), Some(slot));
        self.threads[lease.thread].leases += 1;
        self.longest_wait = self.longest_wait.max(self.now - lease.began);
    }

    /// Checks that a handle which has come back has passed no first waiter that is overdue and has no promise,
    /// unless it has gone to an older one.
    fn check_hand_off(&self, library: usize, index: usize) {
        let Pool { lanes, handles, .. } = &self.pools[library];
        let handle = &handles[index];
        for lane in lanes.iter().filter(|it| it.may_take(handle.lane)) {
            let Some(first) = lane.queue.front() else { continue };
            let is_served = handles.iter().any(|it| it.promised == Some(first.number));
            let is_younger = handle.promised.is_some_and(|heir| heir < first.number);
            let is_overdue = lane.hand_off_at <= self.instant();
            assert!(
                is_served || is_younger || !is_overdue,
                "broke Progress: a waiter was passed over"
            );
        }
    }

    /// Wakes those whom the pool has named, and checks that it has left no other asleep in vain.
    fn unlock(&mut self, library: usize) {
        self.locks += 1;
        for id in std::mem::take(&mut self.pools[library].woken) {
            let (lease, soon) = (&self.leases[id.0], self.now + WAKE_UP);
            if lease.status == Status::Waits {
                self.set_alarm(id, Some(lease.alarm.map_or(soon, |alarm| alarm.min(soon))));
            }
        }
        let Pool { lanes, handles, .. } = &self.pools[library];
        for handle in handles {
            let is_busy = handle.slot.holder.get().is_some() || handle.promised.is_some();
            if !(is_busy && handle.slot.is_frozen.get()) {
                let sleeps = |lane: &&Lane<_>| lane.queue.front().is_some_and(|it| it.is_asleep);
                let is_missed = lanes.iter().filter(sleeps).any(|it| it.may_take(handle.lane));
                assert!(!is_missed, "broke Progress: a waiter could miss a handle");
            }
        }
    }
}
