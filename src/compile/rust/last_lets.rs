//! Makes rustc describe a variable that is the last thing in its block.
//!
//! Such a variable's scope has no instruction, so LLVM leaves it out of the debug info, although it has a
//! slot. An empty `asm!` after it counts as an instruction and adds no byte to the code. It would hinder
//! an optimiser, so optimised builds get none.

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Block, Stmt};

use super::survey::{Place, Survey, without_preamble};
use crate::compile::{Job, Purpose};

pub fn add_probes(survey: &mut Survey, job: &Job) {
    if job.request.purpose == Purpose::Types || super::is_optimised(job) {
        return;
    }
    let library = if survey.is_no_std { "core" } else { "std" };
    for file in 0..survey.files.len() {
        let text = &survey.files[file].text;
        // syn counts offsets from after a byte order mark and a `#!` line.
        let code = without_preamble(text);
        let skipped = text.len() - code.len();
        let Ok(syntax) = syn::parse_str::<syn::File>(code) else { continue };
        let mut ends = Ends(Vec::new());
        ends.visit_file(&syntax);
        for offset in ends.0 {
            survey.add_probe(Place { file, offset: skipped + offset }, None, |name| {
                format!(
                    "#[allow(unsafe_code, unused_unsafe, unreachable_code)] unsafe {{ /*{name}*/ \
                     ::{library}::arch::asm!(\"\", options(nomem, nostack, preserves_flags)); }}"
                )
            });
        }
    }
}

/// The offset after each `let` that ends a block, outside what is evaluated while compiling.
struct Ends(Vec<usize>);

impl Visit<'_> for Ends {
    fn visit_block(&mut self, block: &Block) {
        let is_empty = |statement: &&Stmt| {
            statement.span().byte_range().len() <= 1 && matches!(statement, Stmt::Expr(_, Some(_)))
        };
        let last =
            block.stmts.iter().rfind(|statement| !matches!(statement, Stmt::Item(_)) && !is_empty(statement));
        if let Some(Stmt::Local(local)) = last {
            self.0.push(local.semi_token.span().byte_range().end);
        }
        visit::visit_block(self, block);
    }

    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Const(_) | syn::Item::Static(_) => {}
            syn::Item::Fn(function) if function.sig.constness.is_some() => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if function.sig.constness.is_none() {
            visit::visit_impl_item_fn(self, function);
        }
    }
}
