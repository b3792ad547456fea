// One of each kind of type of Rust. It needs no standard library.
#![no_std]
#![crate_type = "lib"]
#![allow(non_camel_case_types)]

pub enum Stay { Day, Nights(u8), Long { weeks: u32, paid: bool } }
pub trait Pays: Sync { fn bill(&self) -> u8; }
pub union Either { pub whole: u32, pub low: u8 }
pub struct Tail { pub length: u16, pub rest: [u16] }
pub struct guest { pub name: &'static str, pub stay: Option<Stay>, pub rooms: &'static [u16], pub payer: &'static dyn Pays, pub pair: (char, Either) }

impl Pays for u8 {
    fn bill(&self) -> u8 { *self }
}

pub static GUEST: guest =
    guest { name: "one", stay: Some(Stay::Nights(2)), rooms: &[1, 2], payer: &7u8, pair: ('é', Either { low: 1 }) };

pub async fn wait(who: &guest, tail: &Tail) -> u16 {
    async {}.await;
    tail.length ^ if let Some(Stay::Nights(nights)) = who.stay { nights } else { who.payer.bill() } as u16
}
