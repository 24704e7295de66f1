//! `identity.spec`, followed through the whole trace.

use super::driver::Driver;
use super::trace::{Words, find, insert_after, size};
use super::{Bug, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Use, Word};
use crate::runner::reach;
use crate::scenarios::*;
use leasehold_spec::{Reading, is};
use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};

/// More than any thread nests its calls.
const DEPTHS: usize = 5;

/// Numbers the slots of all contexts, and the libraries, from zero.
struct Names {
    /// By context and slot: its number, and its library's.
    slots: BTreeMap<(usize, usize), (usize, usize)>,
    libraries: Vec<TypeId>,
}

impl Names {
    fn new(entries: &[Entry]) -> Self {
        let mut names = Self { slots: BTreeMap::new(), libraries: Vec::new() };
        for entry in entries {
            if let Fact::Calls(call) = entry.fact {
                names.library(call.backend);
            }
            let Some((guarded, context)) = entry.guarded().zip(entry.context) else { continue };
            for pool in &guarded.pools {
                for slot in &pool.slots {
                    let name = (names.slots.len(), names.library(pool.backend));
                    names.slots.entry((context, slot.word)).or_insert(name);
                }
            }
        }
        names
    }

    fn library(&mut self, backend: TypeId) -> usize {
        self.libraries.iter().position(|it| *it == backend).unwrap_or_else(|| {
            self.libraries.push(backend);
            self.libraries.len() - 1
        })
    }

    fn constants(&self, driver: &Driver) -> Vec<Reading> {
        let lives =
            driver.lives.iter().enumerate().map(|(life, it)| is("address", [life], it.address));
        let slots = self.slots.iter().flat_map(|((context, _), &(slot, library))| {
            [is("life_of", [slot], driver.contexts[context]), is("library", [slot], library)]
        });
        lives.chain(slots).collect()
    }
}

/// The indices of the entries. A lease is noted just after its call returns, but it is that call which grants it.
fn with_grants_in_their_calls(entries: &[Entry]) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..entries.len());
    for (at, pair) in entries.windows(2).enumerate() {
        if matches!((&pair[0].fact, &pair[1].fact), (Fact::Returns, Fact::Begin(Use::Lease, _))) {
            indices.swap(at, at + 1);
        }
    }
    indices
}

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let (driver, mut names) = (Driver::new(entries, |_| true), Names::new(entries));
    let sizes = [
        ("Address", size(driver.lives.iter().map(|life| life.address))),
        ("Life", driver.lives.len()),
        ("Library", names.libraries.len().max(1)),
        ("Slot", names.slots.len().max(1)),
        ("Call", DEPTHS * size(entries.iter().map(|entry| entry.thread))),
    ];
    let (mut words, mut locked, mut depths) = (Words::default(), BTreeSet::new(), BTreeMap::new());
    let indices = with_grants_in_their_calls(entries);
    trial.follow(&sizes, &names.constants(&driver), indices, |it, _, entry| {
        driver.follow(it, entry)?;
        // Outside any call, this names one that is never asked.
        let depth: &mut usize = depths.entry(entry.thread).or_default();
        let call = entry.thread * DEPTHS + *depth;
        match (&entry.fact, entry.context) {
            (Fact::Lock, _) => drop(locked.insert(entry.thread)),
            (Fact::Unlock(_) | Fact::UnlockTable(_), _) => drop(locked.remove(&entry.thread)),
            (Fact::Calls(asked), _) => {
                *depth += 1;
                it.see(&[
                    is("way", [call + 1], if asked.by_address { "ByAddress" } else { "ByContext" }),
                    is("wanted_life", [call + 1], driver.life(asked.identity).unwrap()),
                    is("wanted_library", [call + 1], names.library(asked.backend)),
                ])?;
            }
            (Fact::Returns, _) => {
                *depth -= 1;
                it.see(&[is("way", [call], "Unasked"), is("grip", [call], "Nothing")])?;
            }
            (&Fact::Begin(Use::Lease, slot), Some(context)) => {
                it.see(&[
                    is("grip", [call], "Granted"),
                    is("slot", [call], names.slots[&(context, slot)].0),
                ])?;
            }
            (_, Some(context)) => {
                let Some((slot, _, word)) = words.change(entry) else { return Ok(()) };
                let slot = is("slot", [call], names.slots[&(context, slot)].0);
                if let Word::Held(_) = word {
                    let grip = if locked.contains(&entry.thread) { "Cold" } else { "Warm" };
                    it.see(&[is("grip", [call], grip), slot])?;
                    if !it.agrees(is("wanted_life", [call], driver.contexts[&context])) {
                        reach("took a slot of an earlier life");
                    }
                } else if it.agrees(slot) {
                    it.compare(&[is("grip", [call], "Nothing")])?;
                }
            }
            _ => {}
        }
        Ok(())
    })
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a lease of a handle from a dead life",
        doctor: |entries| {
            let died = find(entries, |fact| *fact == Fact::Died)?;
            let mut words = Words::default();
            let (at, slot) = entries.iter().enumerate().find_map(|(at, entry)| {
                match words.change(entry)? {
                    (slot, _, Word::Held(_))
                        if at > died && entry.context == entries[died].context =>
                    {
                        Some((at, slot))
                    }
                    _ => None,
                }
            })?;
            insert_after(entries, at, entries[at].thread, Fact::Begin(Use::Lease, slot));
            Some(())
        },
        blocker: Some(("grant", "entered")),
    },
    Bug {
        name: "a handle of another library",
        doctor: |entries| {
            let at = find(entries, |fact| matches!(fact, Fact::Word { .. }))?;
            let thread = entries[at].thread;
            entries[..at].iter_mut().rev().find_map(|entry| match &mut entry.fact {
                Fact::Calls(call) if entry.thread == thread => {
                    call.backend = TypeId::of::<()>();
                    Some(())
                }
                _ => None,
            })
        },
        blocker: Some(("take_cold", "same_library")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let (scenarios, situations) =
        (&[RESET, RESET, WATCHED, ABANDON, CHURN], &["took a slot of an earlier life"]);
    Tie { spec: "identity", follow, scenarios, schedules: 700, situations, bugs: BUGS }.check();
}
