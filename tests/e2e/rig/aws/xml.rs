//! Just enough XML to read and edit moto's answers. Attributes are dropped.

use std::fmt;

#[derive(Debug, Clone, Default)]
pub(crate) struct Xml {
    pub(crate) name: String,
    /// As written, with its entities.
    text: String,
    pub(crate) children: Vec<Xml>,
}

impl Xml {
    pub(crate) fn parse(text: &str) -> Self {
        let mut open = vec![Self::default()];
        for (tag, text) in text.split('<').filter_map(|piece| piece.split_once('>')) {
            if !tag.starts_with(['/', '?']) {
                let name = tag.split([' ', '/']).next().unwrap().to_owned();
                open.push(Self { name, text: text.trim().to_owned(), children: Vec::new() });
            }
            if tag.starts_with('/') || tag.ends_with('/') {
                let done = open.pop().unwrap();
                open.last_mut().unwrap().children.push(done);
            }
        }
        open.swap_remove(0).children.pop().unwrap_or_default()
    }

    /// The text of a child; empty if there is none.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.child(name).map_or("", |child| &child.text)
    }

    pub(crate) fn number(&self, name: &str) -> u32 {
        self.text(name).parse().unwrap()
    }

    /// The children of a child.
    pub(crate) fn list(&self, name: &str) -> &[Self] {
        self.child(name).map_or(&[], |child| &child.children)
    }

    pub(crate) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// A child, which is added if it is not there.
    pub(crate) fn at(&mut self, name: &str) -> &mut Self {
        let at = self.children.iter().position(|child| child.name == name).unwrap_or_else(|| {
            self.children.push(Self { name: name.to_owned(), ..Self::default() });
            self.children.len() - 1
        });
        &mut self.children[at]
    }

    pub(crate) fn set(&mut self, name: &str, text: impl ToString) {
        self.at(name).text = text.to_string();
    }

    /// The groups of an answer to DescribeAutoScalingGroups.
    pub(crate) fn groups(&mut self) -> &mut Vec<Self> {
        &mut self.at("DescribeAutoScalingGroupsResult").at("AutoScalingGroups").children
    }
}

impl fmt::Display for Xml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>{}", self.name, self.text)?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}
