//! What a collective's messages say of their call, in their headers, and the calls that a
//! communicator has lately seen. Together they show a mismatch with no message of its own.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use muster_datatype::Op;

use super::Reduction;
use crate::p2p::Class;

macro_rules! calls {
    ($($call:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Call {
            $($call,)*
        }

        const NAMES: &[&str] = &[$($name,)*];
    };
}

calls! {
    Barrier "MPI_Barrier",
    Bcast "MPI_Bcast",
    Gather "MPI_Gather",
    Gatherv "MPI_Gatherv",
    Scatter "MPI_Scatter",
    Scatterv "MPI_Scatterv",
    Allgather "MPI_Allgather",
    Allgatherv "MPI_Allgatherv",
    Alltoall "MPI_Alltoall",
    Alltoallv "MPI_Alltoallv",
    Reduce "MPI_Reduce",
    Allreduce "MPI_Allreduce",
    ReduceScatter "MPI_Reduce_scatter",
    Scan "MPI_Scan",
    Exscan "MPI_Exscan",
    Neighbor "a neighbourhood collective",
    Dup "MPI_Comm_dup or the making of a window or a file",
    Split "MPI_Comm_split",
    Create "MPI_Comm_create",
    Meet "the making of an intercommunicator",
    Merge "MPI_Intercomm_merge",
    Fence "MPI_Win_fence",
    WinFree "MPI_Win_free",
    Disconnect "MPI_Comm_disconnect",
    Finalize "MPI_Finalize",
    Words "an exchange of arguments",
    Spoilt "a collective that met another mismatch",
}

const USER_OP: u64 = 15;

/// Where each field begins. Zero in a field means that it is not stated.
const ROOT: u32 = 28;
const OP: u32 = 46;
const CALL: u32 = 50;
/// Of sizes from this one on, only the low bits are kept.
const HUGE: u64 = 1 << (ROOT - 1);

/// The call, its root, its reduction and its bytes, as far as all members must give the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature(u64);

impl Signature {
    pub const BITS: u32 = 56;
    /// That of a message that is no collective's.
    pub const NONE: Self = Self(0);

    #[inline]
    pub const fn of(call: Call) -> Self {
        Self((call as u64 + 1) << CALL)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn with_bytes(self, bytes: Option<usize>) -> Self {
        let code = |bytes| if bytes < HUGE - 1 { bytes + 1 } else { HUGE | (bytes % HUGE) };
        Self(self.0 | bytes.map_or(0, |bytes| code(bytes as u64)))
    }

    #[inline]
    pub fn with_root(self, root: usize) -> Self {
        Self(self.0 | ((root as u64 + 1) % (1 << (OP - ROOT))) << ROOT)
    }

    #[inline]
    pub fn with_op(self, op: &Reduction) -> Self {
        let code = match op {
            Reduction::Predefined(kernel) => kernel.op().map_or(0, |op| op as u64 + 1),
            Reduction::User(_) => USER_OP,
        };
        Self(self.0 | code << OP)
    }

    fn field(self, start: u32, end: u32) -> Option<u64> {
        ((self.0 % (1 << end)) >> start).checked_sub(1)
    }

    /// Whether they differ at most in their bytes.
    pub fn is_like(self, other: Self) -> bool {
        self.0 >> ROOT == other.0 >> ROOT
    }

    /// With the name that the call has in the form of this class.
    pub fn describe(self, class: Class) -> impl fmt::Display {
        let name = self.field(CALL, Self::BITS).and_then(|call| NAMES.get(call as usize));
        let name = name.copied().unwrap_or("an unknown collective");
        let name = match (class, name.strip_prefix("MPI_")) {
            (Class::Nonblocking, _) if self == Self::of(Call::Dup) => "MPI_Comm_idup".into(),
            (Class::Nonblocking, Some(rest)) => format!("MPI_I{}", rest.to_lowercase()),
            (Class::Persistent, Some(_)) => format!("{name}_init"),
            (Class::Subgroup, _) => "MPI_Comm_create_group".into(),
            _ => name.to_owned(),
        };
        let op = |code| Op::ALL.get(code as usize).map_or("a user's operation", |op| op.name());
        let bytes = |code: u64| match code + 1 {
            ..HUGE => format!("{code} bytes"),
            huge => format!("{} bytes past a multiple of 128 MiB", huge % HUGE),
        };
        let arguments = [
            self.field(0, ROOT).map(bytes),
            self.field(OP, CALL).map(|code| op(code).into()),
            self.field(ROOT, OP).map(|root| format!("root {root}")),
        ];
        match Vec::from_iter(arguments.into_iter().flatten()).join(", ") {
            arguments if arguments.is_empty() => name,
            arguments => format!("{name}({arguments})"),
        }
    }
}

/// The calls of one class whose signatures are remembered.
pub(crate) const REMEMBERED: u32 = 8;

/// The blocking and the nonblocking collectives that have lately ended on a communicator.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Each signature is below more bits of its tag.
    ended: [[AtomicU64; REMEMBERED as usize]; 2],
    /// A message of a collective may be in the unexpected queue.
    pub has_held: AtomicBool,
}

impl Ledger {
    #[inline]
    fn entry(&self, class: Class, tag: i32) -> &AtomicU64 {
        &self.ended[usize::from(class == Class::Nonblocking)][tag as usize % REMEMBERED as usize]
    }

    #[inline]
    fn lap(tag: i32) -> u64 {
        u64::from((tag as u32 / REMEMBERED) as u8)
    }

    #[inline]
    pub fn write(&self, class: Class, tag: i32, signature: Signature) {
        self.entry(class, tag).store(Self::lap(tag) << Signature::BITS | signature.0, Relaxed);
    }

    /// For one of the last [`REMEMBERED`] calls. `None` unless it has ended.
    pub fn read(&self, class: Class, tag: i32) -> Option<Signature> {
        let entry = self.entry(class, tag).load(Relaxed);
        let signature = Signature(entry % (1 << Signature::BITS));
        (entry >> Signature::BITS == Self::lap(tag) && signature != Signature::NONE)
            .then_some(signature)
    }
}

#[cfg(test)]
mod tests {
    use muster_datatype::{Basic, Datatype, Kernel};

    use super::*;

    #[test]
    fn a_signature_names_all_that_it_holds() {
        // The other two are for one-sided calls only.
        for op in Op::ALL.into_iter().filter(|op| !matches!(op, Op::Replace | Op::NoOp)) {
            let basic = if op as u8 >= Op::Minloc as u8 { Basic::DoubleInt } else { Basic::Int32 };
            let kernel = Reduction::Predefined(Kernel::new(op, Datatype::basic(basic)).unwrap());
            let call = Signature::of(Call::Reduce).with_root(131_071).with_bytes(Some(0));
            assert_eq!(
                call.with_op(&kernel).describe(Class::Nonblocking).to_string(),
                format!("MPI_Ireduce(0 bytes, {}, root 131071)", op.name())
            );
        }
        let huge = Signature::of(Call::Spoilt).with_bytes(Some((3 << 30) + 8));
        assert!(huge.bits() < 1 << Signature::BITS);
        assert!(huge.describe(Class::Collective).to_string().contains("(8 bytes past a multiple"));
    }
}
