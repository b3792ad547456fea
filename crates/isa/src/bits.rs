//! The fields of a fixed-width instruction.

/// An instruction of up to 32 bits.
#[derive(Clone, Copy)]
pub(crate) struct Bits(pub u32);

impl Bits {
    /// The bits from `high` down to `low`, as the manuals write them.
    pub fn get(self, high: u32, low: u32) -> u32 {
        self.0 >> low & u32::MAX >> (31 - (high - low))
    }

    /// The same bits as a signed number.
    pub fn signed(self, high: u32, low: u32) -> i64 {
        ((self.0 << (31 - high)) as i32 >> (31 - high + low)).into()
    }

    /// Whether one bit is set.
    pub fn has(self, bit: u32) -> bool {
        self.0 >> bit & 1 != 0
    }

    /// Several fields side by side, the first one highest, with `zeros` zero bits below them.
    pub fn gather(self, fields: &[(u32, u32)], zeros: u32) -> i64 {
        self.append(0, fields) << zeros
    }

    /// The same, where the first field holds the sign.
    pub fn gather_signed(self, fields: &[(u32, u32)], zeros: u32) -> i64 {
        self.append(-i64::from(self.has(fields[0].0)), fields) << zeros
    }

    /// These bits with the low bits of `number` spread over the fields: the inverse of [`Self::gather`].
    pub fn scatter(mut self, fields: &[(u32, u32)], mut number: i64) -> Self {
        for &(high, low) in fields.iter().rev() {
            self.0 ^= (self.get(high, low) ^ Self(number as u32).get(high - low, 0)) << low;
            number >>= high - low + 1;
        }
        self
    }

    fn append(self, start: i64, fields: &[(u32, u32)]) -> i64 {
        fields
            .iter()
            .fold(start, |sum, &(high, low)| sum << (high - low + 1) | i64::from(self.get(high, low)))
    }
}
