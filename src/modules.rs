//! The files of a running program's modules, opened when an analysis first needs each.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, anyhow, bail};
use elsa::sync::FrozenVec;
use memlens_analysis::functions::{CodeMap, Functions};
use memlens_analysis::running::{ModuleFile, ModuleFiles};
use memlens_analysis::statics::Statics;
use memlens_image::{Image, Store, debuginfod, hex};
use memlens_model::{Binary, DebugInfo, FileMemory, Module, Symbol, UnwindTables};

/// Owns what has been read of the files, so that the analyses can borrow it.
#[derive(Default)]
pub struct Shelf<'s>(FrozenVec<Box<Contents<'s>>>);

struct Contents<'s> {
    image: Image<'s>,
    binary: Binary<'s>,
    memory: FileMemory<'s>,
    symbols: Vec<Symbol<'s>>,
    unwind: Box<dyn UnwindTables + 's>,
    debug: Option<Box<dyn DebugInfo + 's>>,
}

/// The places where a module's file may be, best first.
pub type Places<'a, 's> = dyn Fn(&Module) -> Vec<(&'s Store, PathBuf)> + Sync + 'a;

/// The files that have been opened.
pub struct Modules<'a, 's> {
    shelf: &'a Shelf<'s>,
    places: &'a Places<'a, 's>,
    opened: FrozenVec<Box<Opened<'a>>>,
    /// Sentences on files and debug info that could not be read.
    problems: FrozenVec<String>,
    /// Held while a file is opened, so that two threads do not both open it.
    opening: Mutex<()>,
}

struct Opened<'a> {
    path: String,
    contents: &'a Contents<'a>,
    functions: Functions<'a>,
    statics: OnceLock<Statics<'a, 'a>>,
}

impl<'a, 's> Modules<'a, 's> {
    pub fn new(shelf: &'a Shelf<'s>, places: &'a Places<'a, 's>) -> Self {
        Self {
            shelf,
            places,
            opened: FrozenVec::new(),
            problems: FrozenVec::new(),
            opening: Mutex::default(),
        }
    }

    /// Opens the program's own file, without which there is nothing to show.
    pub fn program(&self, module: &Module) -> anyhow::Result<(&Image<'a>, Option<&'a dyn DebugInfo>)> {
        let contents = self.load(module)?.contents;
        Ok((&contents.image, contents.debug.as_deref()))
    }

    /// Sentences on what could not be read so far.
    pub fn problems(&self) -> Vec<String> {
        self.problems.iter().map(String::from).collect()
    }

    fn load(&self, module: &Module) -> anyhow::Result<&Opened<'a>> {
        let _turn = self.opening.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |known: &&Opened| {
            known.path == module.path
                && module.build_id.as_deref().is_none_or(|id| known.contents.image.build_id() == Some(id))
        };
        if let Some(known) = self.opened.iter().find(is_same) {
            return Ok(known);
        }
        let mut failure = anyhow!("{} is not at hand", module.path);
        let places = (self.places)(module);
        let open = |(store, path): &(&'s Store, PathBuf)| same_build(Image::open(store, path)?, module);
        let mut image = places.iter().find_map(|place| open(place).map_err(|error| failure = error).ok());
        if let (None, Some(&(store, _)), Some(id)) = (&image, places.last(), module.build_id.as_deref()) {
            match debuginfod::executable(store, id) {
                Ok(Some(path)) => image = Some(open(&(store, path))?),
                Ok(None) => failure = anyhow!("{failure:#}{}", debuginfod::miss(store, Some(id))),
                Err(trouble) => failure = anyhow!("{failure:#}; {trouble}"),
            }
        }
        let contents: &'a Contents = self.shelf.0.push_get(Box::new(self.read(image.ok_or(failure)?)?));
        let code = CodeMap::new(
            (&contents.binary, &contents.memory),
            contents.symbols.clone(),
            Vec::new(),
            Vec::new(),
        );
        let code = code.with_context(|| format!("{}: its code cannot be decoded", module.path))?;
        let functions = Functions::new(code, &*contents.unwind, contents.debug.as_deref());
        Ok(self.opened.push_get(Box::new(Opened {
            path: module.path.clone(),
            contents,
            functions,
            statics: OnceLock::new(),
        })))
    }

    fn read(&self, image: Image<'s>) -> anyhow::Result<Contents<'s>> {
        let binary = image.binary()?;
        let debug_file = image.debug_file();
        let debug = match memlens_debuginfo::open(&image) {
            // A distribution's binaries all name a debug file, which few people install.
            Err(memlens_debuginfo::Error::Image(error))
                if image.has_section(".debug_info") || debug_file.is_some() =>
            {
                self.problems.push(error.to_string());
                None
            }
            opened => opened.ok(),
        };
        Ok(Contents {
            memory: image.memory(&binary)?,
            symbols: image.symbols(&binary, debug_file.as_ref())?,
            unwind: memlens_debuginfo::unwind_tables(&image, &binary, debug_file.as_ref())?,
            debug,
            binary,
            image,
        })
    }
}

/// Refuses a file that is not the one that was loaded: its addresses would name the wrong things.
fn same_build<'s>(image: Image<'s>, module: &Module) -> anyhow::Result<Image<'s>> {
    let path = image.path().display();
    if let Some(wanted) = module.build_id.as_deref().filter(|wanted| image.build_id() != Some(wanted)) {
        let found =
            image.build_id().map_or("it has no build ID".into(), |id| format!("its build ID is {}", hex(id)));
        bail!("{path} is another build: {found}, and the one that ran had {}", hex(wanted));
    }
    let end = image.binary()?.segments.iter().map(|segment| segment.address.plus(segment.memory_size)).max();
    if module.build_id.is_none()
        && end.is_none_or(|end| module.at_run_time(end).0.abs_diff(module.range.end.0) >= 4096)
    {
        bail!("{path} is another build: it does not end where the one that ran did");
    }
    Ok(image)
}

impl ModuleFiles for Modules<'_, '_> {
    fn open(&self, module: &Module) -> Option<&dyn ModuleFile> {
        let opened = self.load(module).map_err(|error| self.problems.push(format!("{error:#}")));
        Some(opened.ok()?)
    }
}

impl ModuleFile for Opened<'_> {
    fn functions(&self) -> &Functions<'_> {
        &self.functions
    }

    fn statics(&self) -> &Statics<'_, '_> {
        self.statics.get_or_init(|| {
            let Contents { binary, memory, symbols, debug, .. } = self.contents;
            let debug = debug.as_deref();
            Statics::new(
                (binary, memory),
                symbols.clone(),
                debug,
                debug.map(DebugInfo::statics).unwrap_or_default(),
            )
        })
    }
}
