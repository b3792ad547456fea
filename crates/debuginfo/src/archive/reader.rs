//! Leads each question about a type, a function or a unit to the part that has it.

use elsa::FrozenMap;
use foldhash::fast::RandomState;
use memlens_model::{
    Class, CodeReader, DebugInfo, Enumerator, ExternalVariable, Function, FunctionEntry, FunctionId,
    LineTable, Name, Prototype, Record, RunTimeLength, Signature, SourceLine, StaticVariable, Type, TypeId,
    TypeKind, TypeReader, UnitId,
};

use super::Archive;
use crate::pdb::unit_of;

/// The readers that one thread has needed so far.
pub struct Reader<'d, 's> {
    archive: &'d Archive<'s>,
    open: FrozenMap<Option<usize>, Box<dyn TypeReader<'d> + 'd>, RandomState>,
}

impl<'d, 's> Reader<'d, 's> {
    pub fn new(archive: &'d Archive<'s>) -> Self {
        Self { archive, open: FrozenMap::default() }
    }

    /// The reader of one of the views, or else of the DWARF.
    fn part(&self, view: Option<usize>) -> &(dyn TypeReader<'d> + 'd) {
        let archive = self.archive;
        let open = || match (view, &archive.dwarf) {
            (None, Some(dwarf)) => dwarf.reader(),
            // Any part knows `void`.
            _ => archive.views[view.unwrap_or(0)].0.reader_within(archive),
        };
        self.open.get(&view).unwrap_or_else(|| self.open.insert(view, open()))
    }

    fn of_type(&self, id: TypeId) -> &(dyn TypeReader<'d> + 'd) {
        self.part(self.archive.view_of_type(id))
    }

    fn of_unit(&self, unit: UnitId) -> &(dyn TypeReader<'d> + 'd) {
        self.part(self.archive.view_of_unit(unit))
    }
}

impl<'d> TypeReader<'d> for Reader<'d, '_> {
    fn ty(&self, id: TypeId) -> Type {
        self.of_type(id).ty(id)
    }

    fn name(&self, id: TypeId) -> Option<Name<'d>> {
        self.of_type(id).name(id)
    }

    fn scope(&self, id: TypeId) -> Option<String> {
        self.of_type(id).scope(id)
    }

    fn declared(&self, id: TypeId) -> Option<SourceLine> {
        self.of_type(id).declared(id)
    }

    fn unit_name(&self, id: TypeId) -> Option<Name<'d>> {
        self.of_type(id).unit_name(id)
    }

    fn record(&self, id: TypeId) -> Record<'d> {
        self.of_type(id).record(id)
    }

    fn class(&self, id: TypeId) -> Class {
        self.of_type(id).class(id)
    }

    fn enumerators(&self, id: TypeId) -> Vec<Enumerator<'d>> {
        self.of_type(id).enumerators(id)
    }

    fn signature(&self, id: TypeId) -> Signature {
        self.of_type(id).signature(id)
    }

    fn type_arguments(&self, id: TypeId) -> Vec<TypeId> {
        self.of_type(id).type_arguments(id)
    }

    fn run_time_length(&self, id: TypeId) -> Option<RunTimeLength<'d>> {
        self.of_type(id).run_time_length(id)
    }

    fn definition(&self, id: TypeId) -> Option<TypeId> {
        let TypeKind::Declared(kind) = self.ty(id).kind else { return None };
        let elsewhere = || self.archive.definition(&(self.name(id)?.into_owned(), kind.is_none()));
        self.of_type(id).definition(id).or_else(elsewhere)
    }

    fn refuse(&self, id: TypeId, cause: &str) {
        self.of_type(id).refuse(id, cause);
    }
}

impl<'d> CodeReader<'d> for Reader<'d, '_> {
    fn functions(&self, unit: UnitId) -> &[FunctionEntry] {
        self.of_unit(unit).functions(unit)
    }

    fn function(&self, id: FunctionId) -> Option<Function<'d>> {
        self.of_unit(unit_of(id)).function(id)
    }

    fn function_name(&self, id: FunctionId) -> Option<Name<'d>> {
        self.of_unit(unit_of(id)).function_name(id)
    }

    fn prototype(&self, id: FunctionId) -> Option<Prototype<'d>> {
        self.of_unit(unit_of(id)).prototype(id)
    }

    fn inlinings(&self, unit: UnitId) -> Vec<(FunctionId, FunctionId)> {
        self.of_unit(unit).inlinings(unit)
    }

    fn lines(&self, unit: UnitId) -> LineTable {
        self.of_unit(unit).lines(unit)
    }

    fn unit_statics(&self, unit: UnitId) -> (Vec<StaticVariable<'d>>, Vec<ExternalVariable<'d>>) {
        self.of_unit(unit).unit_statics(unit)
    }

    fn unit_file(&self, unit: UnitId) -> Option<Name<'d>> {
        self.of_unit(unit).unit_file(unit)
    }
}
