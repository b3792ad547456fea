//! Holds a type of this very program to its layout.

#[repr(C)]
struct Header {
    version: u8,
    length: u32,
}

fn main() -> Result<(), memlens::Error> {
    let header = std::hint::black_box(Header { version: 1, length: 0 });
    assert_eq!((header.version, header.length), (1, 0));

    let layout = memlens::Program::current()?.layout("own_layouts::Header")?;
    assert_eq!(layout.size, Some(8));
    assert_eq!(layout.field("length").map(memlens::Field::offset), Some(4));
    assert_eq!(layout.padding_bits, 24, "{}", layout.holes[0].reason);
    Ok(())
}

#[test]
fn runs() -> Result<(), memlens::Error> {
    main()
}
