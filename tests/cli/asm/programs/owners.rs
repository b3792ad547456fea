//! References, boxes, slices, tuples and enums.

use std::hint::black_box;

struct Point {
    tag: u8,
    x: i32,
    y: i16,
}

struct Node {
    id: u64,
    at: Point,
    pair: (u16, u32),
    next: Option<Box<Node>>,
}

enum Shape {
    Dot(u8),
    Line { from: Point, length: u64 },
}

static mut COUNTS: [u32; 4] = [0; 4];

#[inline(never)]
fn shift(node: &mut Node, by: i32) {
    node.at.x += by;
    node.pair.1 = by as u32;
    node.at.tag = node.at.y as u8;
}

#[inline(never)]
fn total(mut node: &Node) -> u64 {
    let mut sum = node.id;
    while let Some(next) = &node.next {
        node = next;
        sum += node.id;
    }
    sum
}

#[inline(never)]
fn mark(points: &mut [Point], at: usize) {
    points[at].y = 7;
    for point in points.iter_mut() {
        point.x += 1;
    }
}

#[inline(never)]
fn stretch(shape: &mut Shape) {
    match shape {
        Shape::Dot(size) => *size += 1,
        Shape::Line { from, length } => *length += from.x as u64,
    }
}

#[inline(never)]
fn rename(mut node: Box<Node>, id: u64) -> Box<Node> {
    node.id = id;
    unsafe { COUNTS[id as usize % 4] += 1 };
    node
}

fn node(id: u64, next: Option<Box<Node>>) -> Box<Node> {
    Box::new(Node { id, at: Point { tag: 1, x: 2, y: 3 }, pair: (4, 5), next })
}

fn main() {
    let mut head = rename(node(1, Some(node(2, Some(node(3, None))))), black_box(6));
    shift(&mut head, black_box(2));
    let mut points: Vec<_> = (0..4).map(|x| Point { tag: 0, x, y: 0 }).collect();
    mark(black_box(&mut points), black_box(2));
    let mut shapes = [Shape::Dot(1), Shape::Line { from: Point { tag: 0, x: 5, y: 0 }, length: 2 }];
    black_box(&mut shapes).iter_mut().for_each(stretch);
    black_box((total(black_box(&head)), &head.pair, &points, &raw const COUNTS));
}
