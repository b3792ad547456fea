//! The instructions that keep the frame: prologue, epilogue and the stack protector.

use memlens_analysis::flow::Node;
use memlens_analysis::frame::Content;
use memlens_analysis::operands::{Role, Subject};
use memlens_isa::{Arithmetic, Condition, Control, Meaning, Term, Test};
use memlens_model::Platform;

use super::actions::stepped;
use super::terms::bare;
use super::{Explainer, Lesson, Site};
use crate::text::{count, list};

/// How many instructions may come before the call that reports an overwritten canary.
const MAX_BEFORE_FAILURE: usize = 2;

impl Explainer<'_, '_> {
    /// What an instruction does, if it does that for the frame.
    pub(super) fn frame_action(&self, site: &Site, meaning: &Meaning) -> Option<String> {
        let role = self.namer.role(site.index);
        if let Some(action) = self.canary_action(site, meaning, role) {
            self.teach(Lesson::Canary);
            return Some(action);
        }
        let sp = self.machine.name(self.machine.stack_pointer);
        let moved = site.operands.iter().map(|operand| u64::from(operand.size)).sum::<u64>();
        Some(match (role?, meaning) {
            (Role::Save, Meaning::Push(terms)) => {
                self.teach(Lesson::Stack);
                let saved = self.kept(site, terms)?;
                format!("saves {saved}: lowers {sp} by {moved} and stores {} there", them(terms))
            }
            (Role::Save, Meaning::Store { to, from, step }) => {
                self.teach(Lesson::Stack);
                stepped(format!("saves {} in {}", self.kept(site, from)?, bare(to)), step)
            }
            (Role::Restore | Role::Return, Meaning::Pop(terms)) => {
                let (restored, them) = (self.kept(site, terms)?, them(terms));
                let end = if role == Some(Role::Return) { ", and so returns" } else { "" };
                format!(
                    "restores {restored}: loads {them} from the top of the stack and raises {sp} by {moved}{end}"
                )
            }
            (Role::Restore | Role::Return, Meaning::Load { to, from, step, .. }) => {
                stepped(format!("restores {} from {}", self.kept(site, to)?, bare(from)), step)
            }
            (Role::Fill, Meaning::Push(terms)) if !self.is_pushed_argument(site.index) => {
                self.note_reserve();
                let names = list(&terms.iter().map(bare).collect::<Vec<_>>(), "and");
                format!(
                    "only reserves {moved} bytes: it lowers {sp}, and the value of {names} does not matter"
                )
            }
            (Role::Release(_), Meaning::Pop(terms)) => {
                let names = list(&terms.iter().map(bare).collect::<Vec<_>>(), "and");
                format!(
                    "only releases {moved} bytes: it raises {sp}, and what lands in {names} does not matter"
                )
            }
            (Role::SetFramePointer(_), Meaning::Copy { to, from: Term::Register { name, .. } }) => {
                self.teach(Lesson::Order);
                format!("copies {name} into {}, the frame pointer, which marks this call's frame", bare(to))
            }
            (
                Role::SetFramePointer(_),
                Meaning::Compute { to, left, right, arithmetic: Arithmetic::Add, .. },
            ) => {
                let (to, left, right) = (bare(to), bare(left), bare(right));
                format!("sets {to} to {left} + {right}, as the frame pointer, which marks this call's frame")
            }
            (Role::Reserve(bytes), Meaning::Compute { .. } | Meaning::Sum { .. }) => {
                self.note_reserve();
                format!("reserves {} of stack by lowering {sp}", count(bytes, "byte"))
            }
            (Role::Release(bytes), Meaning::Compute { .. } | Meaning::Sum { .. } | Meaning::Copy { .. }) => {
                format!("releases {} of stack by raising {sp}", count(bytes, "byte"))
            }
            (Role::Realign(alignment), _) => format!("rounds {sp} down to a multiple of {alignment}"),
            _ => return None,
        })
    }

    fn note_reserve(&self) {
        self.teach(Lesson::Stack);
        if self.flow.calls().iter().any(|call| !call.is_tail) {
            self.teach(Lesson::Alignment);
        }
    }

    /// Without a register for it, an argument that is passed on unchanged is pushed as a filler is.
    fn is_pushed_argument(&self, index: usize) -> bool {
        self.namer.frame_facts().outgoing.iter().any(|span| {
            self.flow
                .accesses(index)
                .iter()
                .any(|access| self.flow.values().stack_address(access.address) == Some(span.start))
        })
    }

    /// The registers that are saved or restored, each as what it holds.
    fn kept(&self, site: &Site, terms: &[Term]) -> Option<String> {
        let has = |content| {
            site.operands.iter().any(|each| matches!(each.subject, Subject::Slot(own) if own == content))
        };
        let (mut saved, mut parts, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for term in terms {
            match term.register() {
                Some(register) if has(Content::Saved(register)) => saved.push(bare(term)),
                register
                    if has(Content::ReturnAddress)
                        && !self.is_x86()
                        && (register.is_none_or(|own| !self.machine.general.contains(own))
                            || register == self.machine.link_register) =>
                {
                    parts.push(format!("the return address ({})", bare(term)));
                }
                _ => others.push(bare(term)),
            }
        }
        if saved.iter().any(|name| *name != self.machine.name(self.machine.frame_pointers[0])) {
            self.teach(Lesson::Preserved);
        }
        if !saved.is_empty() {
            parts.insert(0, format!("the caller's {}", list(&saved, "and")));
        }
        let kept = (!parts.is_empty()).then(|| list(&parts, if saved.len() > 1 { "with" } else { "and" }))?;
        Some(if others.is_empty() { kept } else { format!("{kept}, along with {}", list(&others, "and")) })
    }

    fn canary_action(&self, site: &Site, meaning: &Meaning, role: Option<Role>) -> Option<String> {
        self.namer.frame_facts().canary?;
        let index = site.index;
        Some(match (role, meaning) {
            (Some(Role::SetCanary), Meaning::Store { to, from, .. }) if let [from] = &from[..] => {
                format!("sets the canary: stores the secret from {} in {}", bare(from), bare(to))
            }
            (Some(Role::LoadCanary), Meaning::Load { to, from, .. }) if let [to] = &to[..] => {
                format!("loads the canary ({}) into {}, to check it", bare(from), bare(to))
            }
            (_, Meaning::Compute { left, right, .. })
                if [left, right]
                    .iter()
                    .any(|term| self.loader_role(index, term) == Some(Role::LoadGuard)) =>
            {
                format!("mixes the secret with this frame's address: {}", self.action(site, meaning)?)
            }
            (_, Meaning::Compute { left, right, .. } | Meaning::Compare { left, right, .. })
                if matches!(role, Some(Role::CheckCanary | Role::LoadCanary))
                    || [left, right]
                        .iter()
                        .any(|term| self.loader_role(index, term) == Some(Role::LoadCanary)) =>
            {
                let outcome = if !matches!(meaning, Meaning::Compute { .. }) {
                    ""
                } else if self.namer.code().binary.target.platform == Platform::Windows {
                    ", which gives the secret back if it is intact"
                } else {
                    ", which gives 0 if it is intact"
                };
                format!("checks the canary: {}{outcome}", self.action(site, meaning)?)
            }
            (Some(Role::LoadGuard | Role::CheckCanary), Meaning::Load { .. }) => {
                self.action(site, meaning)?
            }
            (_, Meaning::Copy { to, from: Term::Number { value: 0, .. } })
                if self.holds_guard(index, to) && self.purpose(site, meaning).is_none() =>
            {
                format!("sets {} to 0, which leaves no copy of the secret in that register", bare(to))
            }
            (_, Meaning::Branch(Test::Flags(condition) | Test::Operands(_, condition, _))) => {
                let Control::Branch(_, to) = self.flow.instructions()[index].control else { return None };
                let (taken, to) = (self.flow.instruction_at(to)?, self.address(to));
                match condition {
                    Condition::Equal if self.fails_check(index + 1) => {
                        format!("jumps to {to} if the canary is intact")
                    }
                    Condition::NotEqual if self.fails_check(taken) => {
                        format!("jumps to {to} if the canary has been overwritten")
                    }
                    _ => return None,
                }
            }
            (_, Meaning::Call(_))
                if self.callee_name(index).is_some_and(|name| name == "__security_check_cookie") =>
            {
                "calls __security_check_cookie, which ends the program if the canary has been overwritten"
                    .into()
            }
            (_, Meaning::Call(_)) if self.fails_check(index) => {
                format!(
                    "calls {}, which aborts the program because the canary has been overwritten",
                    self.callee_name(index)?
                )
            }
            _ => return None,
        })
    }

    pub(super) fn holds_guard(&self, index: usize, term: &Term) -> bool {
        matches!(self.loader_role(index, term), Some(Role::LoadGuard | Role::CheckCanary))
    }

    /// The role of the instruction that loaded what a register holds.
    fn loader_role(&self, index: usize, term: &Term) -> Option<Role> {
        let Node::Load(load) = self.flow.values().sole_node(self.value(index, term)?)? else { return None };
        self.namer.role(load.instruction)
    }

    /// Whether the code from an instruction on only reports an overwritten canary.
    pub(super) fn fails_check(&self, start: usize) -> bool {
        let mut run = (start..self.flow.instructions().len()).take(MAX_BEFORE_FAILURE + 1);
        let first = run.find(|&each| self.flow.instructions()[each].control != Control::Next);
        first.and_then(|call| self.callee_name(call)).is_some_and(|name| name.starts_with("__stack_chk_fail"))
    }
}

fn them(terms: &[Term]) -> &'static str {
    if terms.len() == 1 { "it" } else { "them" }
}
