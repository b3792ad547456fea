//! A cache for the texts that a listing writes again and again.

/// The latest values of some keys, in `N` slots. A key has one slot, and takes it from any other.
pub struct Recent<T, const N: usize>([(u64, T); N]);

impl<T: Copy, const N: usize> Recent<T, N> {
    /// One that holds only `zero`, as the value of key 0.
    pub const fn new(zero: T) -> Self {
        const { assert!(N > 1 && N.is_power_of_two()) };
        Self([(0, zero); N])
    }

    /// The value of a key, if it is still here.
    #[inline]
    pub fn get(&self, key: u64) -> Option<&T> {
        let (known, value) = &self.0[Self::slot(key)];
        (*known == key).then_some(value)
    }

    /// Keeps the value of a key.
    pub fn insert(&mut self, key: u64, value: T) {
        self.0[Self::slot(key)] = (key, value);
    }

    /// Fibonacci hashing.
    #[inline]
    fn slot(key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - N.ilog2())) as usize
    }
}
