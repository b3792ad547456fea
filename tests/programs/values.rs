#![allow(dead_code)]
use std::cell::Cell;
use std::sync::atomic::AtomicU32;

enum Shape { Dot, Circle(f32), Rect { w: u8, h: u8 } }
struct Config { name: &'static str, ports: &'static [u16], shape: Shape, next: Option<&'static u32>, run: fn() }

mod inner {
    pub static SEVEN: u32 = 7;
}
static CONFIG: Config =
    Config { name: "demo", ports: &[80, 443], shape: Shape::Rect { w: 2, h: 3 }, next: Some(&inner::SEVEN), run: main };
static HITS: AtomicU32 = AtomicU32::new(3);
static MIXED: (Option<bool>, Option<Shape>, &i8, &[u8]) = (None, Some(Shape::Circle(1.0)), &-5, b"bytes");
thread_local!(static DEPTH: Cell<u32> = const { Cell::new(2) });

fn main() {
    std::hint::black_box((&CONFIG, &HITS, &MIXED, DEPTH.get()));
}
