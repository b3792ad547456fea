//! Stands in for the user's Cargo project.

pub struct Config(pub u8, pub u32);
pub struct Node<T>(pub T);

pub async fn serve() {}

fn main() {}
