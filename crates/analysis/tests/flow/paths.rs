//! Addresses as the expressions that the source wrote.

use memlens_analysis::flow::{Access, Change, Flow, Induction, Load, Node, Value};

use object::{Object, ObjectSymbol};

use crate::linked::Linked;
use crate::notation::spell;
use crate::{Built, flow_of};

/// The store of a 7, with its instruction.
fn store_of_seven(flow: &Flow) -> (usize, Access) {
    let mut accesses = (0..flow.instructions().len())
        .flat_map(|index| flow.accesses(index).iter().map(move |access| (index, *access)));
    accesses
        .rfind(|(_, access)| {
            access.stored.is_some_and(|value| flow.values().resolved(value) == Value::number(7))
        })
        .unwrap()
}

/// The resolved address of that store, with the function's arguments called `first` and `second`.
fn address(linked: &Linked, function: &str) -> String {
    let flow = flow_of(linked, function);
    let mut text = spell(&flow, flow.values().resolved(store_of_seven(&flow).1.address));
    for (index, name) in ["first", "second"].into_iter().enumerate() {
        let on_stack = ["[cfa]", "[cfa+4]"][index].to_owned();
        text = text.replace(
            &flow.machine().arguments.get(index).map_or(on_stack, |&own| flow.machine().name(own)),
            name,
        );
    }
    text
}

/// The load that gives that store its pointer.
fn pointer(flow: &Flow) -> Load {
    match flow.values().sole_node(store_of_seven(flow).1.address) {
        Some(Node::Load(load)) => load,
        other => panic!("{other:?}"),
    }
}

#[test]
fn addresses_are_places_plus_multiples() {
    for built in Built::each(&["-O0", "-O2"], "paths") {
        let (linked, command) = (built.linked(), &built.command);
        let found = |function| address(&linked, function);

        let flow = flow_of(&linked, "through_pointers");
        let store = store_of_seven(&flow).1;
        let factors: Vec<_> = flow.values().terms(store.address).map(|(_, factor)| factor).collect();
        assert!(factors == [1, 12] || factors == [12, 1], "{command}: {factors:?}");
        assert_eq!((store.address.constant, store.size), (8, 4), "{command}");

        let pool = symbol(&built, "pool");
        let node = if linked.target.pointer_size == 8 { 72 } else { 68 };
        let expected = format!("12*first+{}", pool + 3 * node + 12);
        assert_eq!(found("in_static").trim_start_matches("image+"), expected, "{command}");

        let flow = flow_of(&linked, "in_local");
        let local = flow.values().stack_origin(store_of_seven(&flow).1.address).unwrap();
        assert!(flow.frame(&linked).address_taken.contains(&local.plus(-8)), "{command}");

        let expected =
            if linked.target.pointer_size == 8 { "first+12*wide(second+1)+4" } else { "first+12*second+16" };
        assert_eq!(found("by_unsigned_index"), expected, "{command}");
        assert!(found("in_thread").starts_with("thread"), "{command}: {}", found("in_thread"));
        assert_eq!(found("after_call"), "first", "{command}");
        assert_eq!(pointer(&flow_of(&linked, "after_indexed_store")).known, None, "{command}");
        assert_eq!(pointer(&flow_of(&linked, "after_escape")).known, None, "{command}");
    }
}

#[test]
fn unoptimised_code_keeps_its_loads() {
    let built = Built::new("gcc", "-O0", "paths");
    let flow = flow_of(&built.linked(), "through_pointers");
    assert_eq!(spell(&flow, store_of_seven(&flow).1.address), "[[cfa-24]+64]+12*[cfa-32]+8");

    for (function, change) in [("after_call", Change::None), ("after_advance", Change::Stored)] {
        let flow = flow_of(&built.linked(), function);
        let load = pointer(&flow);
        assert_eq!(load.known.map(|known| spell(&flow, known)).as_deref(), Some("rdi"));
        assert_eq!(flow.change_since(&load, store_of_seven(&flow).0), change);
    }
}

#[test]
fn a_pointer_that_walks_an_array_has_a_start_and_a_stride() {
    for built in Built::each(&["-O2 -fno-unroll-loops"], "paths") {
        let flow = flow_of(&built.linked(), "walks");
        let (instruction, store) = store_of_seven(&flow);
        let join = flow.values().atom(store.address).unwrap();
        let Some(Induction { start, stride }) = flow.induction(join) else { panic!("{}", built.command) };
        assert_eq!(
            (stride, (start.constant + store.address.constant).rem_euclid(12)),
            (12, 4),
            "{}",
            built.command
        );
        assert_eq!(flow.join_inputs(join).count(), 2);

        let held = flow.registers().before(instruction, store.operand.base.unwrap()).unwrap();
        assert_eq!(store.address.distance_from(held), Some(store.operand.displacement));
    }
}

/// The address of a symbol in the file.
fn symbol(built: &Built, name: &str) -> i64 {
    object::File::parse(&*built.bytes).unwrap().symbol_by_name(name).unwrap().address() as i64
}
