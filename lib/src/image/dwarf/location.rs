//! The value of a local variable, from the expression that says where it is.

use gimli::{
    Encoding, EndianSlice, EvaluationResult, Expression, LittleEndian, Location, Piece, Value,
};

/// Real expressions have a few operations for each field, and no loop.
const MAX_OPERATIONS: u32 = 1000;
/// No stack of the usual size has room for a larger variable.
const MAX_SIZE: u64 = 8 << 20;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// One frame of a thread that has stopped.
pub(crate) trait FrameState {
    /// The register with this number of DWARF's, if the frame's value of it is known.
    fn register(&self, number: u16) -> Option<u64>;
    /// The caller's stack pointer.
    fn frame_address(&self) -> Option<u64>;
    /// As many of the `size` bytes at `address` as are known.
    fn bytes_at(&self, address: u64, size: u64) -> &[u8];
}

/// Where a variable is at one instruction.
pub(crate) struct VariableLocation {
    pub(super) expression: Vec<u8>,
    /// The expression for the address that its function's variables are counted from.
    pub(super) frame_base: Vec<u8>,
    pub(super) encoding: Encoding,
}

impl VariableLocation {
    /// The `size` bytes of the variable in `frame`. The compiler may keep each field in another place, and
    /// those that are not known are zeros.
    pub(crate) fn value_in(&self, frame: &impl FrameState, size: u64) -> Option<Vec<u8>> {
        let frame_base = self.evaluate(&self.frame_base, None, frame);
        let frame_base = frame_base.and_then(|pieces| match pieces.first()?.location {
            Location::Address { address } => Some(address),
            Location::Register { register } => frame.register(register.0),
            _ => None,
        });
        let mut value = Vec::new();
        for piece in self.evaluate(&self.expression, frame_base, frame)? {
            let size = piece
                .size_in_bits
                .map_or(size, |bits| bits / u64::from(u8::BITS));
            let end = size
                .checked_add(value.len() as u64)
                .filter(|&it| it <= MAX_SIZE)?;
            let word = match piece.location {
                Location::Address { address } => {
                    value.extend(frame.bytes_at(address, size));
                    None
                }
                Location::Register { register } => frame.register(register.0),
                Location::Value { value } => value.to_u64(u64::MAX).ok(),
                _ => None,
            };
            value.extend(word.iter().flat_map(|word| word.to_le_bytes()));
            value.resize(end as usize, 0);
        }
        Some(value)
    }

    /// The pieces that `expression` gives. A register that is not known counts as zero, which leads to no
    /// memory and no block, and leaves the other pieces as they are.
    fn evaluate<'a>(
        &self,
        expression: &'a [u8],
        frame_base: Option<u64>,
        frame: &impl FrameState,
    ) -> Option<Vec<Piece<Slice<'a>>>> {
        let mut evaluation =
            Expression(Slice::new(expression, LittleEndian)).evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresFrameBase => {
                    evaluation.resume_with_frame_base(frame_base?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(frame.frame_address()?)
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(frame.register(register.0).unwrap_or(0))),
                EvaluationResult::RequiresEntryValue(_) => {
                    evaluation.resume_with_entry_value(Value::Generic(0))
                }
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let bytes = frame.bytes_at(address, size.into()).iter();
                    let word = bytes.rfold(0, |word, &byte| word << u8::BITS | u64::from(byte));
                    evaluation.resume_with_memory(Value::Generic(word))
                }
                _ => return None,
            };
        }
    }
}
