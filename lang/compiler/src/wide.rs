//! Loops of plain float arithmetic in AVX2 or AVX-512, which Cranelift cannot write.
//!
//! A loop is a System V function of one address, that of these words: the number of rows, the bytes in a row, and for
//! the result and then each leaf, its address and the bytes from one row to the next. Neither count may be zero.

use sumac_engine::simd::Isa;
use sumac_engine::{Func, funcs};

/// Whether a loop can compute this function of floats.
pub fn takes(func: &Func) -> bool {
    use funcs::*;
    [
        ADD,
        SUB,
        MUL,
        DIV,
        WRAPPING_ADD,
        WRAPPING_SUB,
        WRAPPING_MUL,
        MUL_OR_ZERO,
        NEG,
        ABS,
        SQRT,
        MAXIMUM,
        MINIMUM,
        EQ,
        NE,
        LT,
        LE,
    ]
    .contains(func)
}

pub fn is_available() -> bool {
    cfg!(target_arch = "x86_64") && Isa::current() > Isa::Baseline
}

/// # Safety
/// The address must be that of a loop, and the words must describe arrays that it was made for.
pub unsafe fn call(address: usize, words: &mut [usize]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: passed on from the caller.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "sysv64" fn(*mut usize)>(address)(words.as_mut_ptr());
    }
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!("no loop was made at {address} for {words:?}");
}

/// The opcodes of the instructions on two registers. A bool is a lane of ones or of zeros.
pub mod opcode {
    pub const SQRT: u8 = 0x51;
    pub const AND: u8 = 0x54;
    /// The second operand, without the bits of the first.
    pub const AND_NOT: u8 = 0x55;
    pub const OR: u8 = 0x56;
    pub const XOR: u8 = 0x57;
    pub const ADD: u8 = 0x58;
    pub const MUL: u8 = 0x59;
    pub const SUB: u8 = 0x5c;
    pub const DIV: u8 = 0x5e;
}

pub mod predicate {
    pub const EQ: u8 = 0x00;
    pub const NE: u8 = 0x04;
    pub const LT: u8 = 0x11;
    pub const LE: u8 = 0x12;
}

/// Each step gives the value with its own number.
#[derive(Clone, Copy)]
pub enum Step {
    /// The next leaf, whose elements are neighbours along a row.
    Stream,
    /// The next leaf, which has one element for each row.
    Repeated,
    Binary(u8, usize, usize),
    Compare(u8, usize, usize),
    Select(usize, usize, usize),
}

impl Step {
    fn operands(self) -> Vec<usize> {
        match self {
            Step::Stream | Step::Repeated => Vec::new(),
            Step::Binary(_, a, b) | Step::Compare(_, a, b) => vec![a, b],
            Step::Select(mask, yes, no) => vec![mask, yes, no],
        }
    }
}

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;
const RDI: u8 = 7;
/// For the addresses of rows. The callee saves those from the sixth on.
const POINTERS: [u8; 11] = [6, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];
/// A row of this many vectors starts with a partial one, so that the others are stored whole in cache lines.
const LONG_ROW: u32 = 6;
/// The vector register that picks the lanes of a partial vector.
const TAIL: u8 = 15;

/// Ones and then zeros, from which a mask of any length can be loaded.
static MASKS: [[u8; 64]; 2] = [[0xff; 64], [0; 64]];

#[derive(Clone, Copy)]
enum Operand {
    Register(u8),
    /// At a general register.
    At(u8),
    /// At a general register plus `rax`.
    Along(u8),
}

/// An instruction's opcode map, implied prefix, `W` bit and opcode.
#[derive(Clone, Copy)]
struct Form(u8, u8, bool, u8);

struct Assembler {
    bytes: Vec<u8>,
    is_double: bool,
    is_512: bool,
}

impl Assembler {
    /// The form of an ordinary instruction on packed floats.
    fn packed(&self, opcode: u8) -> Form {
        Form(1, self.is_double.into(), self.is_double && self.is_512, opcode)
    }

    /// `masking` is the last byte's bits for a mask register and for zeroing, in AVX-512.
    fn vector(&mut self, Form(map, prefix, wide, opcode): Form, register: u8, first: u8, second: Operand, masking: u8) {
        let (Operand::Register(base) | Operand::At(base) | Operand::Along(base)) = second;
        let extensions = !((register >> 3) << 7 | (base >> 3) << 5) & 0xe0;
        let middle = u8::from(wide) << 7 | (!first & 15) << 3 | 4 | prefix;
        match self.is_512 {
            true => self.bytes.extend([0x62, extensions | 0x10 | map, middle, 0x48 | masking, opcode]),
            false => self.bytes.extend([0xc4, extensions | map, middle, opcode]),
        }
        let fields = (register & 7) << 3;
        match second {
            Operand::Register(_) => self.bytes.push(0xc0 | fields | base & 7),
            Operand::At(_) => self.bytes.extend([0x44 | fields, 0x20 | base & 7, 0]),
            Operand::Along(_) => self.bytes.extend([0x44 | fields, base & 7, 0]),
        }
    }

    /// An instruction on a general register and one of the argument words.
    fn on_word(&mut self, opcode: u8, register: u8, word: usize) {
        self.bytes.extend([0x48 | (register >> 3) << 2, opcode, 0x80 | (register & 7) << 3 | RDI]);
        self.bytes.extend((8 * word as u32).to_le_bytes());
    }

    /// A conditional jump. Gives where it ends, so that a forward one can be aimed.
    fn jump(&mut self, condition: u8, target: usize) -> usize {
        self.bytes.extend([0x0f, 0x80 | condition, 0, 0, 0, 0]);
        self.aim(self.bytes.len(), target);
        self.bytes.len()
    }

    fn aim(&mut self, jump: usize, target: usize) {
        self.bytes[jump - 4..jump].copy_from_slice(&(target as i32 - jump as i32).to_le_bytes());
    }

    /// Takes the mask of a partial vector from the address in `rcx`.
    fn load_mask(&mut self) {
        self.vector(self.packed(0x10), TAIL, 0, Operand::At(RCX), 0);
        if self.is_512 {
            self.vector(Form(2, 2, self.is_double, 0x39), 1, 0, Operand::Register(TAIL), 0);
        }
    }

    fn transfer(&mut self, is_store: bool, register: u8, pointer: u8, is_tail: bool) {
        let (place, plain) = (Operand::Along(pointer), self.packed(0x10 + u8::from(is_store)));
        match (is_tail, self.is_512) {
            (false, _) => self.vector(plain, register, 0, place, 0),
            (true, true) => self.vector(plain, register, 0, place, if is_store { 1 } else { 0x81 }),
            (true, false) => {
                let form = Form(2, 1, false, 0x2c + u8::from(self.is_double) + 2 * u8::from(is_store));
                self.vector(form, register, TAIL, place, 0);
            }
        }
    }

    fn compute(&mut self, step: Step, to: u8, from: &dyn Fn(usize) -> u8) {
        let operand = |value| Operand::Register(from(value));
        match step {
            Step::Binary(opcode::SQRT, a, _) => self.vector(self.packed(opcode::SQRT), to, 0, operand(a), 0),
            Step::Binary(opcode, a, b) => self.vector(self.packed(opcode), to, from(a), operand(b), 0),
            Step::Compare(predicate, a, b) => {
                self.vector(self.packed(0xc2), if self.is_512 { 2 } else { to }, from(a), operand(b), 0);
                self.bytes.push(predicate);
                if self.is_512 {
                    self.vector(Form(2, 2, self.is_double, 0x38), to, 0, Operand::Register(2), 0);
                }
            }
            Step::Select(mask, yes, no) if self.is_512 => {
                self.vector(self.packed(0x28), to, 0, operand(mask), 0);
                self.vector(Form(3, 1, self.is_double, 0x25), to, from(yes), operand(no), 0);
                self.bytes.push(0xca);
            }
            Step::Select(mask, yes, no) => {
                self.vector(Form(3, 1, false, 0x4a + u8::from(self.is_double)), to, from(no), operand(yes), 0);
                self.bytes.push(from(mask) << 4);
            }
            Step::Stream | Step::Repeated => {}
        }
    }

    /// One vector's work. `homes` has the vector register of each repeated leaf, and the pointer of each stream.
    fn body(&mut self, steps: &[Step], result: usize, homes: &[u8], is_tail: bool) -> Option<()> {
        let is_repeated = |value: usize| matches!(steps[value], Step::Repeated);
        let mut held: Vec<Option<u8>> =
            (0..steps.len()).map(|value| is_repeated(value).then_some(homes[value])).collect();
        let vacant = |held: &[Option<u8>]| (0..TAIL).find(|register| !held.contains(&Some(*register)));
        for at in 0..=steps.len() {
            let operands = steps.get(at).map_or(vec![result], |step| step.operands());
            for &value in &operands {
                if held[value].is_none() {
                    held[value] = Some(vacant(&held)?);
                    self.transfer(false, held[value]?, homes[value], is_tail);
                }
            }
            let Some(&step) = steps.get(at).filter(|_| !operands.is_empty()) else { continue };
            held[at] = Some(vacant(&held)?);
            self.compute(step, held[at]?, &|value| held[value].unwrap_or_default());
            let is_read_later =
                |value: usize| value == result || steps[at + 1..].iter().any(|step| step.operands().contains(&value));
            operands
                .into_iter()
                .filter(|&value| !is_repeated(value) && !is_read_later(value))
                .for_each(|value| held[value] = None);
        }
        self.transfer(true, held[result]?, POINTERS[0], is_tail);
        Some(())
    }
}

/// The loop that stores the value `result`, unless it needs too many registers.
pub fn assemble(steps: &[Step], result: usize, is_double: bool) -> Option<Vec<u8>> {
    const BELOW: u8 = 2;
    const NOT_BELOW: u8 = 3;
    const ZERO: u8 = 4;
    const NOT_ZERO: u8 = 5;
    const NOT_GREATER: u8 = 14;
    const GREATER: u8 = 15;
    const ADD: u8 = 0x03;
    const SUBTRACT: u8 = 0x2b;
    const COMPARE: u8 = 0x3b;
    const STORE: u8 = 0x89;
    const LOAD: u8 = 0x8b;
    let mut code = Assembler { bytes: Vec::new(), is_double, is_512: Isa::current() == Isa::Avx512 };
    let width: u8 = if code.is_512 { 64 } else { 32 };

    // Each leaf's home, and the word that holds its address.
    let (mut homes, mut streams, mut repeated) = (vec![0; steps.len()], vec![(POINTERS[0], 2)], Vec::new());
    for (home, step) in homes.iter_mut().zip(steps).filter(|(_, step)| step.operands().is_empty()) {
        let word = 2 + 2 * (streams.len() + repeated.len());
        if let Step::Stream = step {
            *home = *POINTERS.get(streams.len())?;
            streams.push((*home, word));
        } else {
            *home = Some(repeated.len() as u8).filter(|&register| register < TAIL)?;
            repeated.push((*home, word));
        }
    }
    let saved = POINTERS.get(5..streams.len()).unwrap_or_default();
    saved.iter().for_each(|&register| code.bytes.extend([0x40 | register >> 3, 0x50 | register & 7]));

    code.on_word(LOAD, RDX, 0);
    streams.iter().for_each(|&(pointer, word)| code.on_word(LOAD, pointer, word));

    let row = code.bytes.len();
    for &(register, word) in &repeated {
        code.on_word(LOAD, RAX, word);
        code.vector(Form(2, 1, is_double && code.is_512, 0x18 + u8::from(is_double)), register, 0, Operand::At(RAX), 0);
        code.on_word(ADD, RAX, word + 1);
        code.on_word(STORE, RAX, word);
    }
    // A mask starts as far before the zeros as it is long. `rax` counts the bytes of the row that are done.
    let zeros = [&[0x48, 0xb9][..], &(MASKS.as_ptr().expose_provenance() as u64 + 64).to_le_bytes()].concat();
    // xor eax, eax; cmp [bytes], LONG_ROW
    code.bytes.extend([0x31, 0xc0]);
    code.on_word(0x81, 7, 1);
    code.bytes.extend((LONG_ROW * u32::from(width)).to_le_bytes());
    let is_short = code.jump(BELOW, 0);
    // sub eax, esi; and eax, width - 1
    code.bytes.extend([0x29, 0xf0, 0x83, 0xe0, width - 1]);
    let is_aligned = code.jump(ZERO, 0);
    // mov rcx, zeros; sub rcx, rax
    code.bytes.extend(zeros.iter().chain(&[0x48, 0x29, 0xc1]));
    code.load_mask();
    // mov ecx, eax; xor eax, eax; and afterwards mov eax, ecx
    code.bytes.extend([0x89, 0xc1, 0x31, 0xc0]);
    code.body(steps, result, &homes, true)?;
    code.bytes.extend([0x89, 0xc8]);
    [is_short, is_aligned].into_iter().for_each(|jump| code.aim(jump, code.bytes.len()));

    // sub rcx, width; cmp rax, rcx
    code.on_word(LOAD, RCX, 1);
    code.bytes.extend([0x48, 0x83, 0xe9, width, 0x48, 0x39, 0xc8]);
    let whole = code.jump(GREATER, 0);
    code.body(steps, result, &homes, false)?;
    // add rax, width; cmp rax, rcx
    code.bytes.extend([0x48, 0x83, 0xc0, width, 0x48, 0x39, 0xc8]);
    let tail = code.jump(NOT_GREATER, whole);
    code.aim(whole, tail);
    code.on_word(COMPARE, RAX, 1);
    let skip = code.jump(NOT_BELOW, 0);
    // mov rcx, zeros; sub rcx, [bytes]; add rcx, rax
    code.bytes.extend(&zeros);
    code.on_word(SUBTRACT, RCX, 1);
    code.bytes.extend([0x48, 0x01, 0xc1]);
    code.load_mask();
    code.body(steps, result, &homes, true)?;
    code.aim(skip, code.bytes.len());
    streams.iter().for_each(|&(pointer, word)| code.on_word(ADD, pointer, word + 1));
    // dec rdx
    code.bytes.extend([0x48, 0xff, 0xca]);
    code.jump(NOT_ZERO, row);

    // vzeroupper, and return
    code.bytes.extend([0xc5, 0xf8, 0x77]);
    saved.iter().rev().for_each(|&register| code.bytes.extend([0x40 | register >> 3, 0x58 | register & 7]));
    code.bytes.push(0xc3);
    Some(code.bytes)
}
