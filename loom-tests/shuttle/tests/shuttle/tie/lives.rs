//! `lives.spec`, followed at each address.

use super::driver::Driver;
use super::ops::STALE_OPENS;
use super::trace::{find, size, unlock_after};
use super::{Bug, Tie, Trial, Verdict};
use crate::record::{Entry, Fact};
use crate::scenarios::*;
use leasehold_model::control::Listed;
use leasehold_spec::is;

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let listed = entries.iter().filter_map(Entry::rows).flat_map(|rows| &rows.listed);
    (0..size(listed.map(|it| it.identity.address))).try_for_each(|address| {
        let driver = Driver::new(entries, |it| it == address);
        let contexts: Vec<_> = driver.contexts.keys().copied().collect();
        let sizes = [("Life", driver.lives.len()), ("Context", contexts.len())];
        let lives = driver
            .contexts
            .values()
            .enumerate()
            .map(|(context, life)| is("life", [context], *life));
        trial.follow(&sizes, &Vec::from_iter(lives), 0..entries.len(), |it, at, entry| {
            driver.follow(it, entry)?;
            if let Some(rows) = entry.rows() {
                for (context, number) in contexts.iter().enumerate() {
                    let is_listed = rows.listed.iter().any(|listed| listed.number == *number);
                    it.compare(&[is("listed", [context], is_listed)])?;
                }
            } else if entry.fact == Fact::Lock
                && let Some(context) = contexts.iter().position(|it| Some(*it) == entry.context)
            {
                // The table reads a flag, which it can see before the unlock.
                it.compare(&[is(
                    "abandoned",
                    [context],
                    unlock_after(entries, at).1.fate != "Destroy",
                )])?;
            }
            Ok(())
        })
    })
}

const BUGS: &[Bug] = &[Bug {
    name: "a second context for a life that has one",
    doctor: |entries| {
        let at =
            find(entries, |it| matches!(it, Fact::UnlockTable(rows) if !rows.listed.is_empty()))?;
        let Fact::UnlockTable(rows) = &mut entries[at].fact else { return None };
        rows.listed.push(Listed { number: usize::MAX, ..rows.listed[0] });
        Some(())
    },
    blocker: Some(("open", "displaces")),
}];

#[test]
fn the_code_follows_the_spec() {
    let (scenarios, situations) =
        (&[RESET, WATCHED, ABANDON, STALE_OPENS], &["reopened", "owner dropped"]);
    Tie { spec: "lives", follow, scenarios, schedules: 700, situations, bugs: BUGS }.check();
}
