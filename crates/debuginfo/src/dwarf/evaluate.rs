//! Runs the location expressions that `locations` leaves as they are.
//!
//! What needs more than one frame's state, such as a value at entry or a typed operation, has no result.

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, Format, Location, RunTimeEndian, Value};
use memlens_model::{Address, Anchor, Endian, FrameState, RegisterNumber, StaticPlace, Target};

/// Expressions can loop.
const MAX_OPERATIONS: u32 = 10_000;

pub fn evaluate(target: Target, code: &[u8], frame: &dyn FrameState) -> Option<u64> {
    let endian = if target.endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let encoding = Encoding { address_size: target.pointer_size, format: Format::Dwarf32, version: 5 };
    let mut run = Expression(EndianSlice::new(code, endian)).evaluation(encoding);
    run.set_max_iterations(MAX_OPERATIONS);
    let mut state = run.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, space: None, base_type }
                if base_type.0 == 0 =>
            {
                let mut buffer = [0; 8];
                let bytes = buffer.get_mut(..size.into())?;
                let number = frame.read(address, bytes).then(|| target.endian.number(bytes) as u64)?;
                run.resume_with_memory(Value::Generic(number))
            }
            EvaluationResult::RequiresRegister { register, base_type } if base_type.0 == 0 => {
                let value = frame.anchor(Anchor::Register(RegisterNumber(register.0)))?;
                run.resume_with_register(Value::Generic(value))
            }
            EvaluationResult::RequiresFrameBase => {
                run.resume_with_frame_base(frame.anchor(Anchor::FrameBase)?)
            }
            EvaluationResult::RequiresCallFrameCfa => {
                run.resume_with_call_frame_cfa(frame.anchor(Anchor::Cfa)?)
            }
            EvaluationResult::RequiresTls(offset) => {
                run.resume_with_tls(frame.place(StaticPlace::ThreadLocal(offset))?)
            }
            EvaluationResult::RequiresRelocatedAddress(address) => {
                run.resume_with_relocated_address(frame.place(StaticPlace::Address(Address(address)))?)
            }
            _ => return None,
        };
    }
    match run.as_result() {
        [gimli::Piece { location: Location::Address { address }, .. }] => Some(*address),
        [gimli::Piece { location: Location::Value { value }, .. }] => value.to_u64(u64::MAX).ok(),
        _ => None,
    }
}
