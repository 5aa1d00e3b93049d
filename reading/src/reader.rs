//! A walk through a tree, which hands out its values in the order that a type asks for them.

use std::{borrow::Cow, fmt::Write, mem};

use crate::{
    Misread, Read,
    tree::{ABSENT, Node, ROOT, Tree},
    values::whole,
};

const USUAL_CHILDREN: usize = 32;

/// Hands out the next value, and remembers the first thing that was not as expected.
pub struct Reader<'a> {
    pub(crate) tree: Tree<'a>,
    /// Where the next value is, if it has been looked at.
    next: Option<usize>,
    /// The objects and arrays around it, outermost first.
    open: Vec<Open>,
    /// Where their children are, in the order that they are handed out.
    children: Vec<usize>,
    fault: Option<Misread>,
}

struct Open {
    first_child: usize,
    /// The names of the children, unless they are counted.
    fields: Option<&'static [&'static str]>,
    taken: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(tree: Tree<'a>) -> Self {
        Self { tree, next: Some(ROOT), open: Vec::new(), children: Vec::with_capacity(USUAL_CHILDREN), fault: None }
    }

    pub(crate) fn read_all<T: Read>(mut self) -> Result<T, Misread> {
        let value = T::read(&mut self);
        self.fault.map_or(Ok(value), Err)
    }

    pub(crate) fn peek(&mut self) -> &Node<'a> {
        let next = self.take();
        &self.tree.0[*self.next.insert(next)]
    }

    /// Where the next value is.
    pub(crate) fn take(&mut self) -> usize {
        if let Some(next) = self.next.take() {
            return next;
        }
        while let Some(open) = self.open.last_mut() {
            if let Some(next) = self.children.get(open.first_child + open.taken) {
                open.taken += 1;
                return *next;
            }
            self.leave();
        }
        ABSENT
    }

    fn leave(&mut self) {
        self.children.truncate(self.open.pop().map_or(0, |open| open.first_child));
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Blames the value that was last handed out.
    #[cold]
    pub fn fail(&mut self, message: String) {
        self.fail_within(self.open.len(), "", message);
    }

    #[cold]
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
    #[cold]
    pub(crate) fn expected(&mut self, what: &str, found: usize) {
        match (found, self.open.last()) {
            (ABSENT, Some(&Open { fields: Some(fields), taken, .. })) => {
                self.fail_within(self.open.len() - 1, "", format!("missing field `{}`", fields[taken - 1]));
            }
            _ => self.fail(format!("invalid type, expected {what}")),
        }
    }

    /// The next value, which must be a string.
    pub fn text(&mut self) -> Cow<'a, str> {
        let at = self.take();
        if let Node::Text(text) = &mut self.tree.0[at] {
            return mem::take(text);
        }
        self.expected("a string", at);
        Cow::Borrowed("")
    }

    /// Where the next value is, which must be an object.
    pub(crate) fn take_object(&mut self) -> usize {
        let at = self.take();
        if matches!(self.tree.0[at], Node::Object { .. }) {
            return at;
        }
        self.expected("an object", at);
        ABSENT
    }

    /// Makes the children of the value at `parent` the next values, and counts them.
    pub(crate) fn enter(&mut self, parent: usize) -> usize {
        let (first_child, mut child) = (self.children.len(), parent + 1);
        while child < self.tree.after(parent) {
            self.children.push(child);
            child = self.tree.after(child);
        }
        self.open.push(Open { first_child, fields: None, taken: 0 });
        self.children.len() - first_child
    }

    /// Makes these members of the next value the next values. With `closed`, it may have no others.
    pub fn object(&mut self, fields: &'static [&'static str], closed: bool) {
        let object = self.take_object();
        self.enter_fields(object, fields, closed);
    }

    /// Of two members with one name the last counts, as it does in JavaScript and Python.
    fn enter_fields(&mut self, object: usize, fields: &'static [&'static str], closed: bool) {
        let (first_child, mut key, end) = (self.children.len(), object + 1, self.tree.after(object));
        self.children.resize(first_child + fields.len(), ABSENT);
        let mut due = 0;
        while key < end {
            if let Node::Text(name) = &self.tree.0[key] {
                // Members mostly come in the order of the fields.
                let is_due = fields.get(due).is_some_and(|field| field == name);
                match if is_due { Some(due) } else { fields.iter().position(|field| field == name) } {
                    Some(field) => (self.children[first_child + field], due) = (key + 1, field + 1),
                    None if closed && !self.has_failed() => {
                        let (step, message) = (format!(".{}", start_of(name)), unknown("field", name, fields));
                        self.fail_within(self.open.len(), &step, message);
                    }
                    None => {}
                }
            }
            key = self.tree.after(key + 1);
        }
        self.open.push(Open { first_child, fields: Some(fields), taken: 0 });
    }

    /// Which of `variants` the next value's `tag` names, or else `other`. The rest of it is still next.
    pub fn variant(&mut self, tag: &'static [&'static str; 1], variants: &[&str], other: Option<usize>) -> usize {
        let object = self.take_object();
        self.enter_fields(object, tag, false);
        let name = self.text();
        let variant = self.one_of(&name, variants, other);
        if let Some(&name @ ROOT..) = self.children.last() {
            self.tree.0[name - 1] = Node::Absent;
        }
        self.leave();
        self.next = Some(object);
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
        matches!(self.peek(), Node::Text(_))
    }

    /// Whether the next value was left out, in which case it is passed over.
    pub fn skip_absent(&mut self) -> bool {
        matches!(self.peek(), Node::Absent) && self.next.take().is_some()
    }

    /// Refuses the next value if it is a version of 0, or an empty text or list.
    #[inline]
    pub fn at_least_one(&mut self) {
        let complaint = match self.peek() {
            Node::Number(number) if whole(number) == Some(0) => "versions start at 1",
            Node::Text(text) if text.is_empty() => "cannot be empty",
            Node::Array { length: 0, .. } => "needs at least one item",
            _ => return,
        };
        self.fail(complaint.into());
    }
}

#[cold]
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
