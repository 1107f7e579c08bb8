//! The program's buffers: where a pointer, a count and a datatype become something safe to use.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ffi::c_void;

use muster_datatype::{Basic, Cursor, Datatype, displaced};
use muster_engine::Buffer;
use parking_lot::Mutex;

use crate::abi::*;
use crate::arg::{Arg, Name};
use crate::error::{Result, ensure, error};
use crate::object::datatype;

/// Linux never maps the first page, so data there comes of a null pointer.
const FIRST_PAGE: isize = 4096;

/// A buffer argument, of either direction.
#[derive(Clone, Copy)]
pub struct Base {
    address: *mut u8,
    name: Name,
}

impl From<Arg<*const c_void>> for Base {
    #[inline(always)]
    fn from(arg: Arg<*const c_void>) -> Self {
        Self { address: arg.get().cast_mut().cast(), name: arg.name() }
    }
}

impl From<Arg<*mut c_void>> for Base {
    #[inline(always)]
    fn from(arg: Arg<*mut c_void>) -> Self {
        arg.cast_const().into()
    }
}

impl Base {
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.address.addr() == MPI_IN_PLACE
    }

    /// The bytes of a modest number of items of a named type at an ordinary address, which need no
    /// other check. The compiler then knows the buffer's datatype.
    #[inline(always)]
    pub fn plain_bytes(self, count: i64, datatype: MPI_Datatype) -> Option<Buffer> {
        let len = u32::try_from(count).ok()? as usize * datatype::dense_size(datatype)?;
        let is_ordinary = self.address.addr() as isize >= FIRST_PAGE;
        // SAFETY: the program lends the buffer as the standard demands, and the size is small.
        is_ordinary.then(|| unsafe {
            Buffer::new(self.address, len, Datatype::basic(Basic::Byte).clone())
        })
    }

    /// `count` items that begin `offset` bytes from here, as the call's other arguments say.
    #[inline(always)]
    pub fn items(self, offset: isize, count: usize, datatype: &Datatype) -> Result<Buffer> {
        let (name, base) = (self.name, displaced(self.address, offset));
        let size = count.checked_mul(datatype.size()).filter(|&size| size <= isize::MAX as usize);
        ensure!(size.is_some(), MPI_ERR_COUNT, "{count} items of {name} exceed the address space");
        if size != Some(0) && (self.address.is_null() || self.is_in_place()) {
            ensure!(!self.is_in_place(), MPI_ERR_BUFFER, "{name} cannot be MPI_IN_PLACE here");
            let first = displaced(base, datatype.true_lb()).addr() as isize;
            ensure!(first >= FIRST_PAGE, MPI_ERR_BUFFER, "{name} is a null pointer");
        }
        // SAFETY: the program lends the buffer as the standard demands, and the size was checked.
        Ok(unsafe { Buffer::new(base, count, datatype.clone()) })
    }
}

/// The buffer that three arguments describe. An empty one needs no datatype, as in MPICH.
#[inline(always)]
pub fn buffer(
    base: impl Into<Base>,
    count: Arg<i64>,
    datatype: Arg<MPI_Datatype>,
) -> Result<Buffer> {
    if datatype.get() == MPI_DATATYPE_NULL && count.get() == 0 {
        return Ok(Buffer::empty());
    }
    base.into().items(0, count.natural(MPI_ERR_COUNT)?, &*datatype::committed(datatype)?)
}

/// How packed data is written.
#[derive(Clone, Copy)]
pub enum Format {
    Native,
    External32,
}

impl Format {
    pub fn item_size(self, datatype: &Datatype) -> usize {
        match self {
            Self::Native => datatype.size(),
            Self::External32 => datatype.external32_size(),
        }
    }

    fn check(self, data: &Buffer, packed: &Buffer) -> (*mut u8, usize, usize) {
        let len = packed.size();
        assert!(packed.count() == len && len == data.count() * self.item_size(data.datatype()));
        (data.base(), data.count(), len)
    }

    /// Fills the bytes `packed` from `data`.
    pub fn pack(self, data: &Buffer, packed: &Buffer) {
        let (base, count, len) = self.check(data, packed);
        // SAFETY: both buffers were vouched for, and have the same amount of data.
        unsafe {
            match self {
                Self::Native => Cursor::new(data.datatype(), count).pack(base, packed.base(), len),
                Self::External32 => data.datatype().pack_external32(base, count, packed.base()),
            }
        }
    }

    pub fn unpack(self, data: &Buffer, packed: &Buffer) {
        let (base, count, len) = self.check(data, packed);
        // SAFETY: as in `pack`.
        unsafe {
            match self {
                Self::Native => {
                    Cursor::new(data.datatype(), count).unpack(base, packed.base(), len)
                }
                Self::External32 => data.datatype().unpack_external32(base, count, packed.base()),
            }
        }
    }
}

/// What `MPI_Alloc_mem` has handed out, by address.
static ALLOCATIONS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

pub fn allocate(size: usize, alignment: usize) -> Result<*mut c_void> {
    let refused = || error!(MPI_ERR_NO_MEM, "cannot allocate {size} bytes aligned to {alignment}");
    let layout = Layout::from_size_align(size.max(1), alignment).map_err(|_| refused())?;
    // SAFETY: the size is not zero.
    let memory =
        std::ptr::NonNull::new(unsafe { std::alloc::alloc(layout) }).ok_or_else(refused)?;
    ALLOCATIONS.lock().insert(memory.addr().get(), layout);
    Ok(memory.as_ptr().cast())
}

pub fn free(base: Base) -> Result {
    let Base { address, name } = base;
    match ALLOCATIONS.lock().remove(&address.addr()) {
        // SAFETY: `allocate` made it with this layout, and it is no longer listed.
        Some(layout) => unsafe { std::alloc::dealloc(address, layout) },
        None => ensure!(address.is_null(), MPI_ERR_BASE, "{name} did not come from MPI_Alloc_mem"),
    }
    Ok(())
}
