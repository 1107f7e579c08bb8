//! Buffers of `mpi_f08` that are not contiguous. The library gets a datatype that describes the
//! section, or else a copy.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::OnceLock;

use crate::abi::*;
use crate::argument::{Ref, read};
use crate::descriptor::{Descriptor, Dimension, Packed};
use crate::{c, pending};

/// What to do with a section that no datatype describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Fallback {
    CopyIn,
    CopyInOut,
    /// No request's end would tell when the copy is done with.
    Refuse,
}

pub enum Hearer {
    Comm(MPI_Comm),
    Win(MPI_Win),
    File(MPI_Fint),
}

struct Refusal {
    class: c_int,
    message: &'static CStr,
    code: OnceLock<c_int>,
}

static HAS_GAPS: Refusal = Refusal {
    class: MPI_ERR_BUFFER,
    message: c"this call cannot use an array section that is not contiguous, or not with this datatype (MPI_ERR_BUFFER)",
    code: OnceLock::new(),
};

static TOO_SHORT: Refusal = Refusal {
    class: MPI_ERR_COUNT,
    message: c"the count is more than the array section holds (MPI_ERR_COUNT)",
    code: OnceLock::new(),
};

impl Refusal {
    #[cold]
    fn raise(&self, hearer: Hearer) -> c_int {
        // SAFETY: the library checks handles, and the pointers are to a local and a C string.
        unsafe {
            let code = *self.code.get_or_init(|| {
                let mut code = self.class;
                c::PMPI_Add_error_code(self.class, &raw mut code);
                c::PMPI_Add_error_string(code, self.message.as_ptr());
                code
            });
            match hearer {
                Hearer::Comm(comm) => c::PMPI_Comm_call_errhandler(comm, code),
                Hearer::Win(win) => c::PMPI_Win_call_errhandler(win, code),
                Hearer::File(file) => c::PMPI_File_call_errhandler(c::PMPI_File_f2c(file), code),
            };
            code
        }
    }
}

/// What stands in for the sections of one call.
#[derive(Default)]
pub struct Sections {
    copies: Vec<Packed>,
    datatypes: Vec<Derived>,
    refusal: Option<&'static Refusal>,
}

impl Sections {
    /// The address of the elements in a row.
    #[inline]
    pub fn gather(&mut self, section: Descriptor, fallback: Fallback) -> Ref {
        if section.is_contiguous() { section.base() } else { self.fall_back(section, fallback) }
    }

    #[cold]
    fn fall_back(&mut self, section: Descriptor, fallback: Fallback) -> Ref {
        if fallback == Fallback::Refuse {
            self.refusal = Some(&HAS_GAPS);
            return section.base();
        }
        // SAFETY: a program keeps a buffer until its operation is complete.
        let copy = unsafe { Packed::new(section, fallback == Fallback::CopyInOut) };
        self.copies.push_mut(copy).address()
    }

    /// As [`Self::gather`], but it would rather change the count and the datatype than copy.
    #[inline]
    pub fn describe<N: Copy + Into<i64> + From<i8>>(
        &mut self,
        section: Descriptor,
        count: &mut N,
        datatype: &mut MPI_Datatype,
        fallback: Fallback,
    ) -> Ref {
        let items = (*count).into();
        // The call itself refuses these.
        if section.is_contiguous() || items <= 0 || *datatype == MPI_DATATYPE_NULL {
            return section.base();
        }
        let Some((extent, data)) = bounds(*datatype) else { return section.base() };
        let bytes = section.element_bytes() as isize;
        if extent <= 0 || data.start < 0 || data.end > extent || bytes % extent != 0 {
            let last = i128::from(items - 1) * extent as i128;
            if data.start as i128 + last.min(0) < 0
                || data.end as i128 + last.max(0) > section.bytes() as i128
            {
                self.refusal = Some(&TOO_SHORT);
            }
            return self.fall_back(section, fallback);
        }
        let within = Dimension { extent: (bytes / extent) as usize, stride: extent };
        let dimensions = Vec::from_iter([within].into_iter().chain(section.dimensions()));
        match Derived::over(&dimensions, items as usize, *datatype) {
            Some(derived) => (*count, *datatype) = (1.into(), self.datatypes.push_mut(derived).0),
            None => self.refusal = Some(&TOO_SHORT),
        }
        section.base()
    }

    #[inline]
    pub fn check(&self, hearer: impl FnOnce() -> Hearer) -> Result<(), c_int> {
        self.refusal.map_or(Ok(()), |refusal| Err(refusal.raise(hearer())))
    }

    /// `request` is null for a blocking call.
    #[inline]
    pub unsafe fn finish(self, code: c_int, request: Ref) {
        if request.is_null() {
            self.copies.iter().for_each(Packed::write_back);
        } else if code == MPI_SUCCESS && !self.copies.is_empty() {
            // SAFETY: the call's promise.
            pending::keep(unsafe { read(request) }, self.copies);
        }
    }
}

/// The extent of a datatype, and where the data of one item lies.
fn bounds(datatype: MPI_Datatype) -> Option<(isize, Range<isize>)> {
    let [mut lower, mut extent, mut true_lower, mut true_extent] = [0; 4];
    // SAFETY: the library checks the handle, and the pointers are to locals.
    let is_known = unsafe {
        c::PMPI_Type_get_extent(datatype, &raw mut lower, &raw mut extent) == MPI_SUCCESS
            && c::PMPI_Type_get_true_extent(datatype, &raw mut true_lower, &raw mut true_extent)
                == MPI_SUCCESS
    };
    is_known.then_some((extent, true_lower..true_lower + true_extent))
}

/// A datatype of ours. An operation that uses it may outlive the handle.
struct Derived(MPI_Datatype);

impl Derived {
    fn row(Dimension { extent, stride }: Dimension, item: MPI_Datatype) -> Self {
        let mut row = MPI_DATATYPE_NULL;
        // SAFETY: the library checks the handle, and the pointer is to a local.
        unsafe {
            c::PMPI_Type_create_hvector_c(extent as i64, 1, stride as i64, item, &raw mut row)
        };
        Self(row)
    }

    /// The first `count` items of an array: whole planes, then whole rows, and so on.
    fn over(dimensions: &[Dimension], mut count: usize, item: MPI_Datatype) -> Option<Self> {
        let mut size = dimensions.iter().map(|it| it.extent).product::<usize>();
        if count > size {
            return None;
        }
        let mut wholes = Vec::<Self>::new();
        for &dimension in &dimensions[..dimensions.len() - 1] {
            wholes.push(Self::row(dimension, wholes.last().map_or(item, |it| it.0)));
        }
        let (mut parts, mut offsets, mut offset) = (Vec::new(), Vec::new(), 0);
        for &Dimension { extent, stride } in dimensions.iter().rev() {
            size /= extent;
            let whole = wholes.pop();
            let some = Dimension { extent: count / size, stride };
            if some.extent > 0 {
                parts.push(Self::row(some, whole.as_ref().map_or(item, |it| it.0)));
                offsets.push(offset);
            }
            offset += some.extent as isize * stride;
            count %= size;
        }
        let (handles, lengths) =
            (Vec::from_iter(parts.iter().map(|it| it.0)), vec![1; parts.len()]);
        let mut all = MPI_DATATYPE_NULL;
        // SAFETY: the arrays have that length.
        unsafe {
            c::PMPI_Type_create_struct(
                parts.len() as c_int,
                lengths.as_ptr(),
                offsets.as_ptr(),
                handles.as_ptr(),
                &raw mut all,
            );
            c::PMPI_Type_commit(&raw mut all);
        }
        Some(Self(all))
    }
}

impl Drop for Derived {
    fn drop(&mut self) {
        // SAFETY: the pointer is to our own handle.
        unsafe { c::PMPI_Type_free(&raw mut self.0) };
    }
}
