//! The functions of a unit, and what their types say.
//!
//! A function with code is known by the offset of its record, and an inlined one by its ID.

use foldhash::HashSet;
use memlens_image::codeview::{Definition, text};
use memlens_model::{
    CodeReader, Crate, ExternalVariable, Function, FunctionEntry, FunctionId, Language, LineTable, Name,
    Parameter, Prototype, SourceLine, StaticVariable, TypeId, UnitId,
};

use super::inlines::Site;
use super::leaves::{FUNCTION_ID, METHOD_ID};
use super::names::readable;
use super::reader::Reader;
use super::scopes::{Home, Local, body};

const INLINED: u64 = 1 << 63;

pub fn inlinee_id(unit: UnitId, id: u32) -> FunctionId {
    FunctionId(INLINED | u64::from(unit.0) << 32 | u64::from(id))
}

/// The unit of a function. DWARF's IDs have it in the same bits.
pub fn unit_of(id: FunctionId) -> UnitId {
    UnitId(((id.0 & !INLINED) >> 32) as u32)
}

impl<'s> Reader<'_, 's> {
    fn definition_of(&self, id: FunctionId) -> Option<Definition<'s>> {
        Definition::read(self.info.symbol(unit_of(id), id.0 as u32).filter(|_| id.0 & INLINED == 0)?)
    }

    fn entry(&self, id: FunctionId) -> Option<&FunctionEntry> {
        let (all, start) = (self.functions(unit_of(id)), self.info.address(self.definition_of(id)?.place)?);
        all[all.partition_point(|each| each.ranges[0].start < start)..].iter().find(|each| each.id == id)
    }

    /// The scope, the type and the name that an ID stands for.
    fn identified(&self, id: u32) -> Option<(&'s [u8], u32, &'s [u8])> {
        let mut record = self.info.ids().record(id)?;
        let [scope, ty] = record.body.words()?;
        let scope = match record.kind {
            FUNCTION_ID => self.info.string(scope),
            METHOD_ID => self.info.types.tag(scope).map(|class| class.name),
            _ => return None,
        };
        Some((scope.unwrap_or_default(), ty, record.body.text()?))
    }

    /// In an object a function's record has its ID, which the linker replaces with its type.
    fn type_of(&self, id: FunctionId) -> Option<u32> {
        match self.definition_of(id) {
            Some(own) if self.info.ids.is_some() => Some(own.ty),
            Some(own) => Some(self.identified(own.ty).map_or(own.ty, |(_, ty, _)| ty)),
            None => self.identified(id.0 as u32).map(|(_, ty, _)| ty),
        }
    }

    /// The types of a function's result and of its parameters with `this`, and whether they end in `...`.
    fn parameter_types(&self, id: FunctionId) -> Option<(u32, Vec<u32>, bool)> {
        let (result, this, mut types) = self.function_type(self.type_of(id)?)?;
        let variadic = types.pop_if(|last| *last == 0).is_some();
        types.splice(0..0, Some(this).filter(|this| *this != 0));
        Some((result, types, variadic))
    }

    /// MSVC leaves unused parameters out of those with ranges, but lists all among those with a fixed place.
    fn parameter_names(&self, id: FunctionId, count: usize) -> Option<Vec<&'s [u8]>> {
        let contents = self.info.contents(unit_of(id)).filter(|_| id.0 & INLINED == 0 && count > 0)?;
        let (mut ranged, mut fixed) = (Vec::new(), Vec::new());
        let own = body(contents, id.0 as u32).filter(|(_, depth)| *depth == 0);
        for local in own.filter_map(|(record, _)| Local::read(record)) {
            match local.home {
                Home::Ranges { is_parameter: true, .. } => ranged.push(local.name),
                _ if local.is_fixed() => fixed.push(local.name),
                _ => continue,
            }
            if ranged.len().max(fixed.len()) == count {
                break;
            }
        }
        [ranged, fixed].into_iter().find(|names| names.len() == count)
    }

    /// The first line of a function's code stands for its declaration.
    fn first_line(&self, id: FunctionId) -> Option<SourceLine> {
        let contents = self.info.contents(unit_of(id))?;
        let (file, line) = match self.entry(id) {
            Some(entry) => {
                let mut lines = contents.stretches(&entry.ranges[..1]).into_iter();
                lines.find(|each| each.line > 0).map(|each| (each.file, each.line))?
            }
            None => *contents.inlinees.get(&(id.0 as u32)).filter(|_| id.0 & INLINED != 0)?,
        };
        self.line_in(unit_of(id), file, line)
    }

    /// The crates that a unit has functions of. Only those say where a crate's sources were.
    pub fn crates(&self, unit: UnitId) -> Vec<Crate> {
        let functions = if self.info.language(unit) == Language::Rust { self.functions(unit) } else { &[] };
        let mut seen = HashSet::default();
        let of_function = |function: &FunctionEntry| {
            let name = text(self.definition_of(function.id)?.name);
            // A closure may come from another crate's macro.
            let (root, _) = name
                .split_once("::")
                .filter(|(root, rest)| !root.contains(['<', '$']) && !rest.contains("closure$"))?;
            let file = (!seen.contains(root)).then(|| self.first_line(function.id))??.file;
            seen.insert(root.to_owned());
            Some(Crate { name: root.to_owned(), file })
        };
        functions.iter().filter_map(of_function).collect()
    }
}

impl<'a, 's: 'a> CodeReader<'a> for Reader<'_, 's> {
    fn functions(&self, unit: UnitId) -> &[FunctionEntry] {
        self.info.contents(unit).map_or(&[], |contents| &contents.functions)
    }

    fn function(&self, id: FunctionId) -> Option<Function<'a>> {
        let parameters = self.parameter_types(id).map_or(0, |(_, types, _)| types.len());
        self.read_function(unit_of(id), self.entry(id)?, parameters)
    }

    fn function_name(&self, id: FunctionId) -> Option<Name<'a>> {
        let language = self.info.language(unit_of(id));
        if id.0 & INLINED == 0 {
            return Some(readable(self.definition_of(id)?.name, language));
        }
        Some(match self.identified(id.0 as u32)? {
            ([], _, name) => readable(name, language),
            (scope, _, name) => readable(&[scope, b"::", name].concat(), language).into_owned().into(),
        })
    }

    fn prototype(&self, id: FunctionId) -> Option<Prototype<'a>> {
        let (unit, own) = (unit_of(id), self.definition_of(id));
        let (result, types, variadic) = self.parameter_types(id).unwrap_or_default();
        let (names, language) = (self.parameter_names(id, types.len()), self.info.language(unit));
        let parameter = |(place, ty): (usize, u32)| Parameter {
            name: names.as_ref().map(|names| text(names[place])).filter(|name| !name.is_empty()),
            ty: self.type_id(ty, language),
        };
        Some(Prototype {
            symbol: None,
            declared: self.first_line(id),
            producer: self.info.units[self.info.unit_index(unit)?].producer,
            result: if result == 0 { TypeId::UNKNOWN } else { self.type_id(result, language) },
            parameters: types.into_iter().enumerate().map(parameter).collect(),
            variadic,
            no_return: own.is_some_and(|own| own.no_return),
            // What a compiler makes up has a name in quotes, such as `scalar deleting destructor'.
            artificial: own.is_some_and(|own| own.name.ends_with(b"'")),
            convention: None,
        })
    }

    fn inlinings(&self, unit: UnitId) -> Vec<(FunctionId, FunctionId)> {
        let Some(contents) = self.info.contents(unit) else { return Vec::new() };
        let mut pairs = Vec::new();
        for caller in &contents.functions {
            let sites = body(contents, caller.id.0 as u32).filter_map(|(record, _)| Site::read(record));
            pairs.extend(sites.map(|site| (inlinee_id(unit, site.callee), caller.id)));
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }

    fn lines(&self, unit: UnitId) -> LineTable {
        self.line_table(unit)
    }

    fn unit_statics(&self, unit: UnitId) -> (Vec<StaticVariable<'a>>, Vec<ExternalVariable<'a>>) {
        (self.statics(unit), Vec::new())
    }

    fn unit_file(&self, unit: UnitId) -> Option<Name<'a>> {
        let [_, source] = self.info.build_paths(unit)?;
        Some(self.path(source?).to_string().into())
    }
}
