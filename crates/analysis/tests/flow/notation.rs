//! Values as text, such as `[[cfa-24]+16]+12*rsi+4`, where brackets are a load.

use memlens_analysis::flow::{Atom, Flow, Node, Value};

pub fn spell(flow: &Flow, value: Value) -> String {
    let term = |(atom, factor)| match factor {
        1 => spell_atom(flow, atom),
        _ => format!("{factor}*{}", spell_atom(flow, atom)),
    };
    let mut parts: Vec<_> = flow.values().terms(value).map(term).collect();
    parts.sort_by_key(|part| part.starts_with(|first: char| first.is_ascii_digit()));
    if value.constant != 0 || parts.is_empty() {
        parts.push(value.constant.to_string());
    }
    parts.join("+").replace("+-", "-")
}

fn spell_atom(flow: &Flow, atom: Atom) -> String {
    let name = |register| flow.machine().name(register);
    match flow.values().node(atom) {
        Node::Cfa => "cfa".into(),
        Node::Image => "image".into(),
        Node::ThreadPointer => "thread".into(),
        Node::SystemBase => "system".into(),
        Node::Entry(register) => name(register),
        Node::Aligned { alignment, .. } => format!("aligned{alignment}"),
        Node::Load(load) => format!("[{}]", spell(flow, load.address)),
        Node::Extend { value, .. } => format!("wide({})", spell(flow, value)),
        Node::Compute { operator, .. } => format!("{operator:?}"),
        Node::Join { register, .. } => format!("join({})", name(register)),
        Node::Returned { register, .. } => format!("returned({})", name(register)),
        Node::Unknown { .. } => "?".into(),
    }
}
