//! A walk through a tree, which hands out its values in the order that a type asks for them.

use std::{borrow::Cow, fmt::Write, mem};

use crate::{Misread, Read, tree::Tree, values::whole};

/// Hands out the next value, and remembers the first thing that was not as expected.
pub struct Reader<'a> {
    /// The next value, if it has been looked at.
    next: Option<Tree<'a>>,
    /// The objects and arrays around it, outermost first.
    open: Vec<Open<'a>>,
    fault: Option<Misread>,
}

struct Open<'a> {
    children: Vec<Tree<'a>>,
    /// The members to hand out. Without them, every child is handed out in turn.
    fields: Option<&'static [&'static str]>,
    taken: usize,
}

impl<'a> Open<'a> {
    fn next(&mut self) -> Option<Tree<'a>> {
        self.taken += 1;
        match self.fields {
            Some(fields) => Some(take_member(&mut self.children, fields.get(self.taken - 1)?)),
            None => self.children.get_mut(self.taken - 1).map(mem::take),
        }
    }
}

/// Of two members with one name the last counts, as it does in JavaScript and Python.
fn take_member<'a>(members: &mut [Tree<'a>], name: &str) -> Tree<'a> {
    let mut members = members.as_chunks_mut().0.iter_mut();
    let Some([key, value]) = members.rfind(|[key, _]| matches!(key, Tree::Text(key) if key == name)) else {
        return Tree::Absent;
    };
    *key = Tree::Absent;
    mem::take(value)
}

impl<'a> Reader<'a> {
    pub(crate) fn read_all<T: Read>(tree: Tree<'a>) -> Result<T, Misread> {
        let mut reader = Self { next: Some(tree), open: Vec::new(), fault: None };
        let value = T::read(&mut reader);
        reader.fault.map_or(Ok(value), Err)
    }

    pub(crate) fn peek(&mut self) -> &Tree<'a> {
        let next = self.take();
        self.next.insert(next)
    }

    pub(crate) fn take(&mut self) -> Tree<'a> {
        if let Some(next) = self.next.take() {
            return next;
        }
        while let Some(open) = self.open.last_mut() {
            match open.next() {
                Some(next) => return next,
                None => self.open.pop(),
            };
        }
        Tree::Absent
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Blames the value that was last handed out.
    pub fn fail(&mut self, message: String) {
        self.fail_within(self.open.len(), "", message);
    }

    fn fail_within(&mut self, depth: usize, last_step: &str, message: String) {
        if self.fault.is_none() {
            let mut path = String::new();
            for open in &self.open[..depth] {
                let _ = match open.fields {
                    Some(fields) => write!(path, ".{}", fields[open.taken - 1]),
                    None => write!(path, "[{}]", open.taken - 1),
                };
            }
            self.fault = Some(Misread::at(&(path + last_step), &message));
        }
    }

    /// Blames `found`, which was last handed out, for not being `what`.
    pub(crate) fn expected(&mut self, what: &str, found: &Tree) {
        match (found, self.open.last()) {
            (Tree::Absent, Some(&Open { fields: Some(fields), taken, .. })) => {
                self.fail_within(self.open.len() - 1, "", format!("missing field `{}`", fields[taken - 1]));
            }
            _ => self.fail(format!("invalid type, expected {what}")),
        }
    }

    /// The next value, which must be a string.
    pub fn text(&mut self) -> Cow<'a, str> {
        match self.take() {
            Tree::Text(text) => text,
            other => {
                self.expected("a string", &other);
                Cow::Borrowed("")
            }
        }
    }

    pub(crate) fn members(&mut self) -> Vec<Tree<'a>> {
        match self.take() {
            Tree::Object(members) => members,
            other => {
                self.expected("an object", &other);
                Vec::new()
            }
        }
    }

    /// Makes `children` the next values, and counts them.
    pub(crate) fn enter(&mut self, children: Vec<Tree<'a>>) -> usize {
        self.open.push_mut(Open { children, fields: None, taken: 0 }).children.len()
    }

    /// Makes these members of the next value the next values. With `closed`, it may have no others.
    pub fn object(&mut self, fields: &'static [&'static str], closed: bool) {
        let children = self.members();
        for [key, _] in children.as_chunks().0.iter().take_while(|_| closed) {
            if let Tree::Text(key) = key
                && !fields.contains(&&**key)
            {
                self.fail_within(self.open.len(), &format!(".{}", start_of(key)), unknown("field", key, fields));
                break;
            }
        }
        self.open.push(Open { children, fields: Some(fields), taken: 0 });
    }

    /// Which of `variants` the next value's `tag` names, or else `other`. The rest of it is still next.
    pub fn variant(&mut self, tag: &'static [&'static str; 1], variants: &[&str], other: Option<usize>) -> usize {
        self.object(tag, false);
        let name = self.text();
        let variant = self.one_of(&name, variants, other);
        self.next = self.open.pop().map(|open| Tree::Object(open.children));
        variant
    }

    /// Which of `words` the next value is.
    pub fn word(&mut self, words: &[&str]) -> usize {
        let word = self.text();
        self.one_of(&word, words, None)
    }

    fn one_of(&mut self, name: &str, known: &[&str], other: Option<usize>) -> usize {
        let found = known.iter().position(|known| *known == name).or(other);
        if found.is_none() && self.fault.is_none() {
            self.fail(unknown("variant", name, known));
        }
        found.unwrap_or(0)
    }

    /// Whether the next value is a string.
    pub fn is_text(&mut self) -> bool {
        matches!(self.peek(), Tree::Text(_))
    }

    /// Whether the next value was left out, in which case it is passed over.
    pub fn skip_absent(&mut self) -> bool {
        matches!(self.peek(), Tree::Absent) && self.next.take().is_some()
    }

    /// Refuses the next value if it is a version of 0, or an empty text or list.
    pub fn at_least_one(&mut self) {
        let complaint = match self.peek() {
            Tree::Number(number) if whole(number) == Some(0) => "versions start at 1",
            Tree::Text(text) if text.is_empty() => "cannot be empty",
            Tree::Array(items) if items.is_empty() => "needs at least one item",
            _ => return,
        };
        self.fail(complaint.into());
    }
}

fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let mut message = format!("unknown {what} `{}`, expected", start_of(name));
    for (index, one) in known.iter().enumerate() {
        let joint = if index == 0 {
            ""
        } else if index + 1 < known.len() {
            ","
        } else {
            " or"
        };
        let _ = write!(message, "{joint} `{one}`");
    }
    message
}

fn start_of(name: &str) -> &str {
    &name[..name.floor_char_boundary(80)]
}
