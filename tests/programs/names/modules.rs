macro_rules! show {
    ($name:ident) => {
        println!("{}:{}|{}|{}", file!(), line!(), stringify!($name), *std::hint::black_box(&$name))
    };
}

static OWN: i32 = 1;
static USED: i32 = 2;

mod other {
    pub static USED: i32 = 3;
}

mod inner {
    use crate::other::USED;

    static OWN: i32 = 4;
    static LOCAL: i32 = 5;

    pub struct Thing;

    impl Thing {
        pub fn method(&self) {
            crate::stop(); show!(OWN);
        }
    }

    pub fn function() {
        static LOCAL: i32 = 6;
        crate::stop(); show!(OWN); show!(LOCAL); show!(USED);
    }

    pub fn second() {
        crate::stop(); show!(LOCAL);
    }
}

fn stop() {}

fn main() {
    crate::stop(); show!(OWN); show!(USED);
    inner::function();
    inner::second();
    inner::Thing.method();
}
