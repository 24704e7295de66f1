//! The command line, which chooses what is measured and for how long.

use crate::{SECTIONS, load, sweep};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

/// Each filter, and the words that it takes.
fn filters() -> [(&'static str, Vec<&'static str>); 5] {
    [
        ("language", vec!["rust", "cpp"]),
        ("streams", vec!["one", "each"]),
        ("work", vec!["loop", "requests"]),
        ("contenders", sweep::CONTENDERS.into()),
        ("rows", load::names()),
    ]
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub rounds: usize,
    pub round: Duration,
    /// If set, replaces the warm-up that suits the pool's size.
    pub warm_up: Option<Duration>,
}

pub struct Options {
    pub output: PathBuf,
    pub threads: Vec<usize>,
    pub timing: Timing,
    /// The words given for each filter, and for "sections".
    chosen: HashMap<String, Vec<String>>,
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self, String> {
        let (output, rest) = arguments
            .split_first()
            .filter(|(output, _)| output.ends_with(".json"))
            .ok_or("The first argument must be the JSON file to write.")?;
        let mut options = Self {
            output: output.into(),
            threads: sweep::THREADS.into(),
            timing: Timing { rounds: 3, round: Duration::from_millis(100), warm_up: None },
            chosen: HashMap::new(),
        };
        for argument in rest {
            options.add(argument).ok_or_else(|| format!("`{argument}` is not understood."))?;
        }
        if !sweep::has_leasehold(&options) {
            return Err("The contenders must include one of Leasehold's.".into());
        }
        Ok(options)
    }

    fn add(&mut self, argument: &str) -> Option<()> {
        let positive = |text: &str| text.parse().ok().filter(|&number: &usize| number > 0);
        let millis = |text: &str| Some(Duration::from_millis(positive(text)? as u64));
        let Some(option) = argument.strip_prefix("--") else {
            return self.choose("sections", &SECTIONS, argument);
        };
        match option.split_once('=')? {
            ("threads", list) => {
                self.threads = list.split(',').map(positive).collect::<Option<_>>()?;
            }
            ("rounds", count) => self.timing.rounds = positive(count)?,
            ("round-ms", time) => self.timing.round = millis(time)?,
            ("warm-up-ms", time) => self.timing.warm_up = Some(millis(time)?),
            (filter, list) => {
                let (_, known) = filters().into_iter().find(|(name, _)| *name == filter)?;
                self.choose(filter, &known, list)?;
            }
        }
        Some(())
    }

    fn choose(&mut self, filter: &str, known: &[&str], list: &str) -> Option<()> {
        let chosen = self.chosen.entry(filter.to_owned()).or_default();
        list.split(',').try_for_each(|word| known.contains(&word).then(|| chosen.push(word.into())))
    }

    /// Whether the command line gave `word` for `filter`.
    pub fn names(&self, filter: &str, word: &str) -> bool {
        self.chosen.get(filter).is_some_and(|words| words.iter().any(|it| it == word))
    }

    /// A filter that is not given allows everything.
    pub fn allows(&self, filter: &str, word: &str) -> bool {
        !self.chosen.contains_key(filter) || self.names(filter, word)
    }
}

pub fn usage() -> String {
    let filters =
        filters().map(|(name, words)| format!("  --{name}={}\n", words.join(","))).concat();
    format!(
        "usage: gpu-bench OUT.json [SECTION...] [OPTION...]\n\
         The sections are {}.\n\
         These options apply to sweep and load, and in part to workspace. A filter takes any part of its list.\n\
         {filters}  --threads=N,N...  --rounds=N  --round-ms=N  --warm-up-ms=N",
        SECTIONS.join(", ")
    )
}
