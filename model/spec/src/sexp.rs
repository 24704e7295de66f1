//! S-expressions.

use std::fmt;

#[derive(Debug)]
pub(crate) enum Sexp<'a> {
    Atom(&'a str),
    List(Vec<Sexp<'a>>),
}

impl<'a> Sexp<'a> {
    pub(crate) fn atom(&self) -> Result<&'a str, String> {
        match self {
            Self::Atom(atom) => Ok(atom),
            Self::List(_) => Err(format!("expected a name, found {self}")),
        }
    }

    pub(crate) fn list(&self) -> Result<&[Self], String> {
        match self {
            Self::List(items) => Ok(items),
            Self::Atom(atom) => Err(format!("expected a list, found {atom}")),
        }
    }

    /// The head and the arguments. An atom is a call without arguments.
    pub(crate) fn call(&self) -> Result<(&'a str, &[Self]), String> {
        match self {
            Self::Atom(atom) => Ok((atom, &[])),
            Self::List(items) => {
                let (head, arguments) = items.split_first().ok_or("an empty list")?;
                Ok((head.atom()?, arguments))
            }
        }
    }
}

impl fmt::Display for Sexp<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Atom(atom) => f.write_str(atom),
            Self::List(items) => write!(f, "({})", join(items)),
        }
    }
}

/// Puts spaces between items.
pub(crate) fn join(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}

/// Reads every form in `text`. A semicolon begins a comment.
pub(crate) fn read(text: &str) -> Result<Vec<Sexp<'_>>, String> {
    let (mut outer, mut items) = (Vec::new(), Vec::new());
    let code = text.lines().flat_map(|line| line.split(';').next());
    for piece in code.flat_map(|line| line.split_inclusive(['(', ')'])) {
        items.extend(piece.trim_end_matches(['(', ')']).split_whitespace().map(Sexp::Atom));
        if piece.ends_with('(') {
            outer.push(std::mem::take(&mut items));
        } else if piece.ends_with(')') {
            let list = std::mem::replace(&mut items, outer.pop().ok_or("a stray )")?);
            items.push(Sexp::List(list));
        }
    }
    if outer.is_empty() { Ok(items) } else { Err("an unclosed (".to_owned()) }
}
