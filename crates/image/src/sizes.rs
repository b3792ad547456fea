//! Sizes for the symbols of formats that state none.

use memlens_model::{Address, Binary, Symbol, SymbolKind};

/// Lets each function or variable without a size reach the next symbol, or the end of its section.
/// Something without a symbol starts at each of `others`.
pub(crate) fn bound(symbols: &mut [Symbol], binary: &Binary, others: impl IntoIterator<Item = Address>) {
    let mut starts: Vec<_> = symbols.iter().map(|symbol| symbol.address).chain(others).collect();
    starts.sort_unstable();
    for symbol in symbols.iter_mut().filter(|symbol| symbol.size == 0 && symbol.kind != SymbolKind::Label) {
        let limit = binary.section(symbol.section).end();
        let next = starts.get(starts.partition_point(|start| *start <= symbol.address));
        symbol.size = next.map_or(limit, |next| limit.min(*next)).offset_from(symbol.address).unwrap_or(0);
        symbol.size_is_bound = true;
    }
}
