//! Tells the code that is in a program from code that the linker discarded.
//!
//! Linkers leave a discarded function's debug info in place, and give it address 0, 1 or all ones.

use std::ops::Range;

use memlens_image::Image;
use memlens_model::{Address, Arch};

/// The addresses of a program's code.
pub struct LiveCode {
    /// The executable sections, by address.
    sections: Vec<Range<Address>>,
    /// Clears the bit that selects Thumb or microMIPS, which assemblers leave in some addresses.
    mask: u64,
}

impl LiveCode {
    /// A file whose sections cannot be read has no code.
    pub fn of(image: &Image<'_>) -> Self {
        let sections = image.binary().into_iter().flat_map(|binary| binary.sections);
        let code = sections.filter(|section| section.permissions.execute && section.size > 0);
        let mut sections: Vec<_> = code.map(|section| section.address..section.end()).collect();
        sections.sort_unstable_by_key(|section| section.start);
        Self { sections, mask: !u64::from(matches!(image.target().arch, Arch::Arm | Arch::Mips)) }
    }

    /// The range, if it is not empty and starts in code.
    pub fn keep(&self, range: gimli::Range) -> Option<Range<Address>> {
        let (start, end) = (Address(range.begin & self.mask), Address(range.end & self.mask));
        let section = self.sections[..self.sections.partition_point(|each| each.start <= start)].last()?;
        (start < end && section.contains(&start)).then_some(start..end)
    }
}
