//! DWARF's call frame information, in `.eh_frame` and `.debug_frame`.
//!
//! gimli reads the tables. framehop does not serve here: it has no i386, it cannot follow the
//! expressions that describe a signal's frame or a realigned stack, and where a table fails it goes
//! on by the frame pointer without saying so.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, EvaluationResult,
    Expression, LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value, Vendor,
};
use object::{Architecture, File, Object, ObjectSection};

use super::{End, Registers, Step, Target};
use crate::address::{AddressKind, StaticAddress};
use crate::image::Image;
use crate::image::dwarf::eh_frame_section;
use crate::image::dwarf::sections::{contents_of, debug_section};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Real expressions have about ten operations, and no loop.
const MAX_OPERATIONS: u32 = 1000;

/// One section of call frame information, with an index of its functions.
pub(super) struct CfiSection {
    is_eh_frame: bool,
    bytes: Vec<u8>,
    bases: BaseAddresses,
    address_size: u8,
    vendor: Vendor,
    /// The first address of each function and the offset of its entry, in order.
    functions: Vec<(u64, usize)>,
}

/// How to find the caller of a frame that is at one address.
pub(super) struct Row {
    /// The caller's stack pointer, which DWARF calls the canonical frame address.
    frame_address: Rule,
    /// The registers that differ in the caller, the return address among them.
    registers: Vec<(u16, Rule)>,
    return_address: u16,
    /// Whether the caller was interrupted by a signal, and so is not at a call.
    is_signal_frame: bool,
    encoding: Encoding,
}

/// Where a value of the caller is.
enum Rule {
    Undefined,
    /// It is this register plus this offset.
    Register(u16, i64),
    /// It is the frame address plus this offset.
    Offset(i64),
    /// It is saved at the frame address plus this offset.
    SavedAtOffset(i64),
    /// It is the value of this expression.
    Expression(Box<[u8]>),
    /// It is saved at the value of this expression.
    SavedAtExpression(Box<[u8]>),
}

impl CfiSection {
    pub(super) fn eh_frame(image: &Image) -> Option<Self> {
        let file = File::parse(image.bytes()).ok()?;
        Self::new(image, &file, &eh_frame_section(&file)?, true)
    }

    /// The `.debug_frame` of `image`, or of its debug file.
    pub(super) fn debug_frame(image: &Image) -> Option<Self> {
        let bytes = image.dwarf().map_or(image.bytes(), |file| file.bytes());
        let file = File::parse(bytes).ok()?;
        Self::new(image, &file, &debug_section(&file, ".debug_frame")?, false)
    }

    fn new(
        image: &Image,
        file: &File<'_>,
        section: &object::Section<'_, '_>,
        is_eh_frame: bool,
    ) -> Option<Self> {
        let mut new = Self {
            is_eh_frame,
            bytes: contents_of(section, image.path()).ok()?.into_owned(),
            bases: BaseAddresses::default().set_eh_frame(section.address()),
            address_size: if file.is_64() { 8 } else { 4 },
            vendor: match file.architecture() {
                Architecture::Aarch64 => Vendor::AArch64,
                _ => Vendor::Default,
            },
            functions: Vec::new(),
        };
        new.functions = if is_eh_frame {
            new.list_functions(&new.as_eh_frame())
        } else {
            new.list_functions(&new.as_debug_frame())
        };
        Some(new)
    }

    fn as_eh_frame(&self) -> EhFrame<Slice<'_>> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        section
    }

    fn as_debug_frame(&self) -> DebugFrame<Slice<'_>> {
        let mut section = DebugFrame::new(&self.bytes, LittleEndian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        section
    }

    /// The start of each function of `section` and the offset of its entry, sorted. Damaged entries
    /// are left out.
    fn list_functions<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S) -> Vec<(u64, usize)> {
        let (mut entries, mut functions) = (section.entries(&self.bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(S::cie_from_offset)
                && function.len() > 0
            {
                functions.push((function.initial_address(), function.offset()));
            }
        }
        functions.sort_unstable();
        functions
    }

    /// The row for the instruction at `address`, if a function of this section holds it.
    pub(super) fn row_at(&self, address: StaticAddress) -> Option<Row> {
        let after = (self.functions).partition_point(|&(start, _)| start <= address.0);
        let &(_, offset) = self.functions[..after].last()?;
        if self.is_eh_frame {
            self.read_row(&self.as_eh_frame(), offset, address)
        } else {
            self.read_row(&self.as_debug_frame(), offset, address)
        }
    }

    /// The row for `address` in the entry at `offset` of `section`.
    fn read_row<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        offset: usize,
        address: StaticAddress,
    ) -> Option<Row> {
        let function = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset);
        let (function, mut context) = (function.ok()?, UnwindContext::new());
        let row = function.unwind_info_for_address(section, &self.bases, &mut context, address.0);
        let row = row.ok()?;
        let bytes_of = |it: &UnwindExpression<_>| Some(it.get(section).ok()?.0.slice().into());
        let mut registers = Vec::new();
        for (register, rule) in row.registers() {
            let rule = match rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Register(other) => Rule::Register(other.0, 0),
                RegisterRule::ValOffset(offset) => Rule::Offset(*offset),
                RegisterRule::Offset(offset) => Rule::SavedAtOffset(*offset),
                RegisterRule::ValExpression(it) => Rule::Expression(bytes_of(it)?),
                RegisterRule::Expression(it) => Rule::SavedAtExpression(bytes_of(it)?),
                _ => Rule::Undefined,
            };
            registers.push((register.0, rule));
        }
        Some(Row {
            frame_address: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Rule::Register(register.0, *offset)
                }
                CfaRule::Expression(it) => Rule::Expression(bytes_of(it)?),
            },
            registers,
            return_address: function.cie().return_address_register().0,
            is_signal_frame: function.is_signal_trampoline(),
            encoding: function.cie().encoding(),
        })
    }
}

impl Row {
    /// Turns the `registers` of a frame at this row's address into those of its caller.
    pub(super) fn step(&self, registers: &mut Registers, target: &mut impl Target) -> Step {
        let is_return_address = |(number, _): &&(u16, Rule)| *number == self.return_address;
        let return_rule = self.registers.iter().find(is_return_address);
        if let Some((_, Rule::Undefined)) = return_rule {
            return Step::End(End::Root);
        }
        let callee = registers.clone();
        let Some(frame_address) = self.value(&self.frame_address, None, &callee, target) else {
            return Step::End(End::Lost);
        };
        registers.set_stack_pointer(frame_address);
        // With no rule, the return address is still in the link register.
        let mut return_address = callee.get(self.return_address);
        for (number, rule) in &self.registers {
            let value = self.value(rule, Some(frame_address), &callee, target);
            registers.set(*number, value);
            if *number == self.return_address {
                return_address = value;
            }
        }
        let Some(return_address) = return_address else {
            return Step::End(End::Lost);
        };
        registers.return_to(return_address);
        Step::Caller(if self.is_signal_frame {
            AddressKind::Instruction
        } else {
            AddressKind::Return
        })
    }

    /// The value that `rule` gives, if the registers and the memory that it needs are known.
    fn value(
        &self,
        rule: &Rule,
        frame_address: Option<u64>,
        callee: &Registers,
        target: &mut impl Target,
    ) -> Option<u64> {
        match rule {
            Rule::Undefined => None,
            Rule::Register(number, offset) => callee.get(*number)?.checked_add_signed(*offset),
            Rule::Offset(offset) => frame_address?.checked_add_signed(*offset),
            Rule::SavedAtOffset(offset) => {
                target.read_word(callee.machine, frame_address?.checked_add_signed(*offset)?)
            }
            Rule::Expression(bytes) => self.evaluate(bytes, frame_address, callee, target),
            Rule::SavedAtExpression(bytes) => {
                let address = self.evaluate(bytes, frame_address, callee, target)?;
                target.read_word(callee.machine, address)
            }
        }
    }

    /// The value of a DWARF expression, which starts with `frame_address` on its stack.
    fn evaluate(
        &self,
        expression: &[u8],
        frame_address: Option<u64>,
        callee: &Registers,
        target: &mut impl Target,
    ) -> Option<u64> {
        let expression = Expression(Slice::new(expression, LittleEndian));
        let mut evaluation = expression.evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(frame_address) = frame_address {
            evaluation.set_initial_value(frame_address);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(callee.get(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let mut bytes = [0; 8];
                    target.read(address, bytes.get_mut(..size.into())?)?;
                    evaluation.resume_with_memory(Value::Generic(u64::from_le_bytes(bytes)))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
