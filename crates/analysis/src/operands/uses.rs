//! The instructions that read a member or a static, write it, or take its address.

use std::ops::AddAssign;

use memlens_model::StaticPlace;

use super::locate::{Origin, Route, is_aggregate};
use super::members::{Step, Want};
use super::{Fit, Namer, Operand, Owner, Sought, Subject, Usage};
use crate::flow::{Access, Value};

/// One use.
#[derive(Clone, Debug)]
pub struct Use {
    /// The instruction.
    pub instruction: usize,
    /// What it does, and how that is named.
    pub operand: Operand,
    /// Whether it may mean another member that overlaps.
    pub is_doubtful: bool,
}

/// How many accesses to memory outside the frame and the constants were looked at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// All of them.
    pub accesses: u64,
    /// Those of which no type is known.
    pub untyped: u64,
    /// Those through a pointer to something that is no record, such as `*count`, which may be any member.
    pub unowned: u64,
}

impl AddAssign for Census {
    fn add_assign(&mut self, other: Self) {
        self.accesses += other.accesses;
        self.untyped += other.untyped;
        self.unowned += other.unowned;
    }
}

impl<'r, 'a> Namer<'r, 'a> {
    /// The function's uses of something, and how much of the function could be told.
    pub fn uses(&self, sought: &'r Sought) -> (Vec<Use>, Census) {
        let (mut uses, mut census) = (Vec::new(), Census::default());
        self.sought.set(Some(sought));
        for instruction in 0..self.flow.instructions().len() {
            for access in
                self.flow.accesses(instruction).iter().filter(|access| self.convention(access).is_none())
            {
                let size = access.bytes(self.flow.values()).unwrap_or(access.size);
                let route = self.accessed(instruction, access, size.max(1).into());
                self.count(&mut census, instruction, access, route.as_ref());
                let Some(route) =
                    route.filter(|route| sought.is_met_by(self.types(), route, Want::bytes(size.into())))
                else {
                    continue;
                };
                let operand = Operand::of(
                    access,
                    size,
                    self.place(&route, instruction).map_or(Subject::Unknown, Subject::Place),
                );
                uses.push(Use { instruction, operand, is_doubtful: matches!(route.hit.fit, Fit::OneOf(_)) });
            }
            uses.extend(self.sought_address(instruction, sought).map(|operand| Use {
                instruction,
                operand,
                is_doubtful: false,
            }));
        }
        self.sought.set(None);
        (uses, census)
    }

    fn sought_address(&self, instruction: usize, sought: &Sought) -> Option<Operand> {
        let from_got = self
            .flow
            .accesses(instruction)
            .iter()
            .filter_map(|access| access.loaded)
            .find(|loaded| self.is_sought_static(*loaded, sought));
        let (route, address) = self
            .taken_route(instruction)
            .or_else(|| Some((self.find(from_got?, Want::Start(None), instruction)?, from_got?)))?;
        let place = sought
            .is_met_by(self.types(), &route, Want::Start(None))
            .then(|| self.place(&route, instruction))??;
        Some(Operand {
            usage: Usage::Address,
            size: 0,
            address,
            subject: Subject::Place(place),
            stored: None,
        })
    }

    fn is_sought_static(&self, value: Value, sought: &Sought) -> bool {
        let address = self.flow.values().address(value).filter(|_| value.as_number().is_none());
        matches!(&sought.owner, Owner::Statics(places) if address.is_some_and(|address| places.contains(&StaticPlace::Address(address))))
    }

    fn count(&self, census: &mut Census, instruction: usize, access: &Access, route: Option<&Route>) {
        if self.flow.values().stack_origin(access.address).is_some()
            || route.is_none() && self.constant_read(instruction, access).is_some()
        {
            return;
        }
        let is_unowned = |route: &Route| {
            let has_member = route.hit.steps.iter().any(|step| matches!(step, Step::Member { .. }))
                || !route.hit.others.is_empty();
            matches!(route.origin, Origin::Pointee { .. })
                && !has_member
                && self.types().is_some_and(|types| !is_aggregate(types, route.start))
        };
        *census += Census {
            accesses: 1,
            untyped: route.is_none().into(),
            unowned: route.is_some_and(is_unowned).into(),
        };
    }
}
