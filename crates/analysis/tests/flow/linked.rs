//! A linked ELF file as the pass's surroundings, with its unwind table as the judge of stack pointers.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, UnwindContext, UnwindSection,
};
use memlens_analysis::flow::{CfaRule, Constant, Flow, Reach, Surroundings};
use memlens_isa::{Content, Program};
use memlens_model::{Address, Arch, Endian, Target};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind,
    SymbolKind,
};

pub struct Linked<'a> {
    pub target: Target,
    /// Each function's name, with its ranges.
    pub functions: Vec<(&'a str, Vec<Range<Address>>)>,
    /// Whether the pass may ask the unwind table.
    pub gives_hints: bool,
    constant_sections: BTreeMap<u64, &'a [u8]>,
    relocated: HashMap<u64, Option<u64>>,
    names: HashMap<u64, &'a str>,
    marks: BTreeMap<u64, Content>,
    /// The end and the rule of each row of the unwind table, by its start.
    rows: BTreeMap<u64, (u64, CfaRule)>,
    global_pointer: Option<Address>,
}

impl<'a> Linked<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        let file = object::File::parse(bytes).unwrap();
        let arch = match file.architecture() {
            Architecture::X86_64 => Arch::X86_64,
            Architecture::I386 => Arch::I386,
            Architecture::Aarch64 => Arch::Aarch64,
            Architecture::Arm => Arch::Arm,
            _ => Arch::RiscV,
        };
        let is_constant = |section: &object::Section| {
            matches!(
                section.kind(),
                SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
            ) || matches!(section.name(), Ok(".rodata" | ".data.rel.ro" | ".got"))
        };
        let mut linked = Self {
            target: Target::new(arch, if file.is_64() { 8 } else { 4 }),
            functions: Vec::new(),
            gives_hints: true,
            constant_sections: file
                .sections()
                .filter(is_constant)
                .map(|s| (s.address(), s.data().unwrap()))
                .collect(),
            relocated: HashMap::new(),
            names: HashMap::new(),
            marks: BTreeMap::new(),
            rows: BTreeMap::new(),
            global_pointer: file.symbol_by_name("__global_pointer$").map(|symbol| Address(symbol.address())),
        };
        linked.read_symbols(&file);
        linked.read_relocations(&file);
        linked.read_unwind_tables(&file);
        linked
    }

    fn read_symbols(&mut self, file: &object::File<'a>) {
        let mut cold = Vec::new();
        for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|symbol| !symbol.is_undefined()) {
            let (name, is_function) = (symbol.name().unwrap(), symbol.kind() == SymbolKind::Text);
            let is_thumb = is_function && self.target.arch == Arch::Arm && symbol.address() % 2 == 1;
            let start = symbol.address() - u64::from(is_thumb);
            match name.split('.').next().unwrap() {
                "$d" => _ = self.marks.insert(start, Content::Data),
                "$t" => _ = self.marks.insert(start, Content::Thumb),
                "$a" | "$x" => _ = self.marks.insert(start, Content::Code),
                _ if symbol.size() == 0 && !name.starts_with("__") || self.names.contains_key(&start) => {}
                _ => {
                    self.names.insert(start, name);
                    self.marks.extend(is_thumb.then_some((start, Content::Thumb)));
                    let range = Address(start)..Address(start + symbol.size());
                    match name.strip_suffix(".cold") {
                        Some(whole) => cold.push((whole, range)),
                        None if is_function && symbol.size() > 0 => self.functions.push((name, vec![range])),
                        None => {}
                    }
                }
            }
        }
        let by_name: HashMap<_, _> =
            self.functions.iter().enumerate().map(|(index, (name, _))| (*name, index)).collect();
        for (whole, range) in cold {
            by_name.get(whole).inspect(|&&index| self.functions[index].1.push(range));
        }
    }

    fn read_relocations(&mut self, file: &object::File<'a>) {
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let stored = self.number_at(Address(address), self.target.pointer_size.into());
            let addend =
                if relocation.has_implicit_addend() { stored } else { Some(relocation.addend() as u64) };
            let target = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    let symbol = file.dynamic_symbol_table().unwrap().symbol_by_index(index).unwrap();
                    self.names.insert(address, symbol.name().unwrap());
                    None
                }
                _ => addend,
            };
            self.relocated.insert(address, target);
        }
    }

    fn read_unwind_tables(&mut self, file: &object::File<'a>) {
        if let Some(section) = file.section_by_name(".eh_frame") {
            let mut table = EhFrame::new(section.data().unwrap(), LittleEndian);
            table.set_address_size(self.target.pointer_size);
            self.read_rows(&table, &BaseAddresses::default().set_eh_frame(section.address()));
        }
        if let Some(section) = file.section_by_name(".debug_frame") {
            let mut table = DebugFrame::new(section.data().unwrap(), LittleEndian);
            table.set_address_size(self.target.pointer_size);
            self.read_rows(&table, &BaseAddresses::default());
        }
    }

    fn read_rows<T: UnwindSection<EndianSlice<'a, LittleEndian>>>(
        &mut self,
        table: &T,
        bases: &BaseAddresses,
    ) {
        let (mut entries, mut context) = (table.entries(bases), UnwindContext::new());
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let function = partial.parse(T::cie_from_offset).unwrap();
            let mut rows = function.rows(table, bases, &mut context).unwrap();
            while let Ok(Some(row)) = rows.next_row() {
                if let gimli::CfaRule::RegisterAndOffset { register, offset } = *row.cfa() {
                    self.rows.insert(
                        row.start_address(),
                        (row.end_address(), CfaRule { register: register.0, offset }),
                    );
                }
            }
        }
    }

    fn number_at(&self, address: Address, size: u32) -> Option<u64> {
        Some(Endian::Little.number(self.bytes_at(address).get(..size as usize)?) as u64)
    }

    fn row_at(&self, address: Address) -> Option<CfaRule> {
        let (_, &(end, rule)) = self.rows.range(..=address.0).next_back()?;
        (address.0 < end).then_some(rule)
    }

    /// For each reached instruction that the unwind table covers, whether the pass agrees with it.
    pub fn verdicts(&self, flow: &Flow) -> Vec<(Address, bool)> {
        let mut registers = flow.registers();
        let instructions = flow.instructions().iter().enumerate();
        let verdicts = instructions.filter(|&(index, _)| flow.reach(index) == Reach::Entry).filter_map(
            |(index, instruction)| {
                let rule = self.row_at(instruction.address)?;
                let value = registers.before(index, flow.machine().register_of_dwarf(rule.register)?)?;
                let offset = flow.values().stack_address(value).and_then(|place| place.cfa_offset());
                Some((instruction.address, offset == Some(-rule.offset)))
            },
        );
        verdicts.collect()
    }
}

impl Program for Linked<'_> {
    fn bytes_at(&self, address: Address) -> &[u8] {
        let section = self.constant_sections.range(..=address.0).next_back();
        section.and_then(|(start, bytes)| bytes.get((address.0 - start) as usize..)).unwrap_or_default()
    }

    fn name_at(&self, address: Address) -> Option<&[u8]> {
        self.names.get(&address.0).map(|name| name.as_bytes())
    }

    fn marks(&self, range: Range<Address>) -> Vec<(Address, Content)> {
        self.marks.range(range.start.0..range.end.0).map(|(&at, &content)| (Address(at), content)).collect()
    }
}

impl Surroundings for Linked<'_> {
    fn constant_at(&self, address: Address, size: u32) -> Option<Constant> {
        let number = self.number_at(address, size)?;
        match self.relocated.get(&address.0) {
            Some(target) => target.map(|target| Constant::Address(Address(target))),
            None => Some(Constant::Number(number)),
        }
    }

    fn global_pointer(&self) -> Option<Address> {
        self.global_pointer
    }

    fn cfa_rule(&self, address: Address) -> Option<CfaRule> {
        self.row_at(address).filter(|_| self.gives_hints)
    }
}
