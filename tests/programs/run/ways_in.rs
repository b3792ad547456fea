// Panics, closures and threads. `VISITS` is added to in own code only.
#[unsafe(export_name = "visits")]
static mut VISITS: i32 = 0;

#[inline(never)]
fn visit() {
    unsafe { VISITS += 1 }
}

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        visit();
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| visit()));
    let mut values: Vec<u32> = (0..1000).rev().collect();
    values.sort();
    let caught = std::panic::catch_unwind(|| {
        let _guard = Guard;
        values[std::hint::black_box(5000)]
    });
    caught.unwrap_or_else(|_| {
        visit();
        0
    });
    std::thread::spawn(visit).join().unwrap();
    println!("visits {}", unsafe { VISITS });
}
