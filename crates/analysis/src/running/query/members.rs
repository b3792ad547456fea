//! Which member a name means, where a class and its bases have several.

use foldhash::HashSet;

use super::names::{Candidate, only};
use super::{MAX_INDIRECTIONS, QueryError, Value};
use crate::layout::Role;
use crate::names::Pattern;
use crate::names::lookup::{base_names, class_name};
use crate::running::{Member, Moment, Object, Typed};

impl Moment<'_, '_> {
    /// The member of a record that `name` or `Base::name` means. A class's own hides those of its bases.
    pub(super) fn visible_member(
        &self,
        members: &[Member],
        name: &str,
    ) -> Option<Result<Object, QueryError>> {
        let (class, own) =
            name.rsplit_once("::").map_or((None, name), |(class, own)| (Some(Pattern::new(class)), own));
        let is_meant = |each: &&Member| {
            each.name == own
                && class.as_ref().is_none_or(|class| class.rank(&self.class_name(each.class)).is_some())
        };
        let namesakes = Vec::from_iter(members.iter().filter(is_meant));
        if namesakes.len() == 1 || namesakes.first()?.role != Role::Field {
            return Some(Ok(namesakes[0].object.clone()));
        }
        let bases = |each: &&Member| base_names(self.program.types(each.class), each.class.id);
        let hidden: HashSet<_> = namesakes.iter().flat_map(bases).collect();
        let visible = namesakes.into_iter().filter(|each| !hidden.contains(&self.class_name(each.class)));
        let candidate = |each| self.member_candidate(each);
        Some(only(name, visible.map(candidate).collect())?.and_then(|value| match value {
            Value::Object(object) => Ok(object),
            address => self.target(address),
        }))
    }

    /// The members that a class gives to what `this` points at. In clang's lambdas it leads to the `this` before.
    pub(super) fn members_through(&self, this: &Object, class: Typed, name: &str) -> Vec<Candidate> {
        let members_at = |pointer: &Object| Some(self.members(&self.follow(pointer)?));
        let captured = |members: &Vec<Member>| {
            let this = &members.iter().find(|each| each.name == "this")?.object;
            members_at(this).or_else(|| Some(self.members(this)))
        };
        let class = self.class_name(class);
        let own = |members: Vec<Member>| {
            let own =
                members.into_iter().filter(|each| each.name == name && self.class_name(each.class) == class);
            Some(Vec::from_iter(own.map(|each| self.member_candidate(&each)))).filter(|own| !own.is_empty())
        };
        std::iter::successors(members_at(this), captured)
            .take(MAX_INDIRECTIONS)
            .find_map(own)
            .unwrap_or_default()
    }

    fn member_candidate(&self, member: &Member) -> Candidate {
        let record = member.object.path.strip_suffix(&member.name).unwrap_or_default();
        let path = format!("{record}{}::{}", self.class_name(member.class), member.name);
        Candidate::of(member.object.clone(), None).named(path)
    }

    fn class_name(&self, class: Typed) -> String {
        class_name(self.program.types(class), class.id)
    }
}
