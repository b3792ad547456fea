// The standard library's handles, all alive when the program aborts.
#![allow(unused_variables, dead_code)]

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

struct Link {
    value: i32,
    next: Option<Box<Link>>,
}

struct Ring {
    next: RefCell<Option<Rc<Ring>>>,
}

enum Shape {
    Dot,
    Line { length: u16 },
}

fn main() {
    let mut numbers: Vec<i32> = Vec::with_capacity(10);
    numbers.extend([1, 2, 3]);
    let empty: Vec<u64> = Vec::new();
    let text = String::from("héllo");
    let words = vec![String::from("one"), String::from("two")];
    let (slice, borrowed) = (&numbers[1..], &text[..1]);
    let boxed = Box::new(5u8);
    let chain = Link { value: 1, next: Some(Box::new(Link { value: 2, next: None })) };
    let shared = Rc::new((3i32, 4i32));
    let again = Rc::clone(&shared);
    let name: Arc<str> = Arc::from("name");
    let ring = Rc::new(Ring { next: RefCell::new(None) });
    *ring.next.borrow_mut() = Some(Rc::clone(&ring));
    let (some, none) = (Some(5u32), None::<u32>);
    let shape = Shape::Line { length: 9 };
    std::process::abort();
}
