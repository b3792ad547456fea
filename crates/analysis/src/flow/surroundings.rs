//! What the pass needs to know of the program around a function.

use memlens_isa::Program;
use memlens_model::Address;

/// The file that holds a function. An answer of `None` costs precision, never truth.
pub trait Surroundings: Program {
    /// The `size` bytes at `address`, at most 8, if they never change once the program is loaded.
    /// That holds for code, for constants, and for GOT slots whose symbols are in this file.
    fn constant_at(&self, address: Address, size: u32) -> Option<Constant>;

    /// Whether the function at `callee` may return. The C and C++ libraries' own are known by name.
    fn returns(&self, _callee: Address) -> bool {
        true
    }

    /// Where a call to `callee` leads: past a stub, if its function is in this file.
    fn definition(&self, callee: Address) -> Address {
        callee
    }

    /// Whether a funclet starts at `address`: a handler that Windows calls, from far below the function's frame.
    fn is_funclet(&self, _address: Address) -> bool {
        false
    }

    /// The address of RISC-V's `__global_pointer$`.
    fn global_pointer(&self) -> Option<Address> {
        None
    }

    /// The unwind table's rule for the CFA before the instruction at `address`.
    ///
    /// It is asked for only where the code leaves the stack pointer open: at landing pads, where paths
    /// disagree, and after calls on i386.
    fn cfa_rule(&self, _address: Address) -> Option<CfaRule> {
        None
    }
}

/// Bytes that never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    /// The unsigned number that the file stores.
    Number(u64),
    /// An address in this file, which the loader moves with it.
    Address(Address),
}

/// The CFA as a register plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CfaRule {
    /// The register's DWARF number.
    pub register: u16,
    /// What is added to it.
    pub offset: i64,
}

/// Whether `callee`, a function or its GOT slot, may return.
pub(super) fn may_return(surroundings: &dyn Surroundings, callee: Address) -> bool {
    !surroundings.name_at(callee).is_some_and(never_returns) && surroundings.returns(callee)
}

fn never_returns(name: &[u8]) -> bool {
    let Ok(name) = str::from_utf8(name) else { return false };
    // libstdc++'s `std::__throw_length_error` and its like.
    let throws = name
        .strip_prefix("_ZSt")
        .is_some_and(|rest| rest.get(2..).is_some_and(|rest| rest.starts_with("__throw_")));
    // Microsoft's `std::_Xlength_error` and its like.
    let throws = throws || name.starts_with("?_X") && name.contains("@std@@YAX");
    throws
        || matches!(
            name,
            "abort"
                | "exit"
                | "_exit"
                | "_Exit"
                | "quick_exit"
                | "pthread_exit"
                | "longjmp"
                | "_longjmp"
                | "siglongjmp"
                | "__longjmp_chk"
                | "__assert_fail"
                | "__assert_func"
                | "__chk_fail"
                | "__stack_chk_fail"
                | "__stack_chk_fail_local"
                | "__cxa_throw"
                | "__cxa_rethrow"
                | "__cxa_bad_cast"
                | "__cxa_bad_typeid"
                | "__cxa_end_cleanup"
                | "__cxa_throw_bad_array_new_length"
                | "__clang_call_terminate"
                | "_CxxThrowException"
                | "_invalid_parameter_noinfo_noreturn"
                | "_invoke_watson"
                | "__std_terminate"
                | "ExitProcess"
                | "ExitThread"
                | "_Unwind_Resume"
                | "_ZSt9terminatev"
        )
}
