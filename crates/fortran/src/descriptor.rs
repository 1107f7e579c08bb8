//! Array descriptors as gfortran 8 and later pass them for `dimension(..)`, and copies of the
//! sections that they describe.

use crate::argument::Ref;

#[repr(C)]
struct Header {
    base: Ref,
    offset: isize,
    element_bytes: usize,
    version: i32,
    rank: i8,
    type_code: i8,
    attribute: i16,
    /// The bytes that a stride of 1 steps over.
    span: isize,
}

/// One follows the header for each dimension.
#[repr(C)]
struct Bounds {
    stride: isize,
    lower: isize,
    upper: isize,
}

#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    header: &'a Header,
    bounds: &'a [Bounds],
}

#[derive(Clone, Copy)]
pub struct Dimension {
    pub extent: usize,
    /// In bytes.
    pub stride: isize,
}

impl Descriptor<'_> {
    #[inline]
    pub unsafe fn new(argument: Ref) -> Self {
        let header = argument.cast::<Header>();
        // SAFETY: the call's promise.
        unsafe {
            let bounds = std::slice::from_raw_parts(header.add(1).cast(), (*header).rank as usize);
            Self { header: &*header, bounds }
        }
    }

    #[inline]
    pub fn base(self) -> Ref {
        self.header.base
    }

    pub fn element_bytes(self) -> usize {
        self.header.element_bytes
    }

    /// The fastest first. The last of an assumed-size array has no upper bound, and counts as empty.
    #[inline]
    pub fn dimensions(self) -> impl Iterator<Item = Dimension> {
        // Some releases leave the span of a whole array at 0.
        let unit =
            if self.header.span == 0 { self.element_bytes() as isize } else { self.header.span };
        self.bounds.iter().map(move |it| Dimension {
            extent: (it.upper - it.lower + 1).max(0) as usize,
            stride: it.stride * unit,
        })
    }

    #[inline]
    pub fn is_contiguous(self) -> bool {
        let (mut bytes, mut has_gaps) = (self.element_bytes(), false);
        for Dimension { extent, stride } in self.dimensions() {
            has_gaps |= extent > 1 && stride != bytes as isize;
            bytes *= extent;
        }
        !has_gaps || bytes == 0
    }
}

/// A section's elements in a row, for the library to use in its place.
pub struct Packed {
    base: Ref,
    element_bytes: usize,
    dimensions: Vec<Dimension>,
    /// Aligned for any type, and written by the library behind our back.
    copy: *mut [u128],
    /// What was read. Only the elements that differ from it go back, since the program may use
    /// those that an operation leaves out. `None` if the library only reads.
    original: Option<Vec<u8>>,
}

// SAFETY: the program keeps the section for the operation, whichever thread completes it.
unsafe impl Send for Packed {}

impl Packed {
    /// # Safety
    /// The section lives as long as this is read or written back.
    pub unsafe fn new(section: Descriptor, is_written: bool) -> Self {
        let dimensions = Vec::from_iter(section.dimensions());
        let bytes = dimensions.iter().fold(section.element_bytes(), |bytes, it| bytes * it.extent);
        let copy = Box::into_raw(vec![0; bytes.div_ceil(size_of::<u128>())].into_boxed_slice());
        let original = is_written.then(|| vec![0; bytes]);
        let mut packed = Self {
            base: section.base(),
            element_bytes: section.element_bytes(),
            dimensions,
            copy,
            original,
        };
        packed.read();
        packed
    }

    pub fn address(&self) -> Ref {
        self.copy.cast()
    }

    /// Calls `visit` with each element in the section, that in the copy, and the latter's offset.
    fn each(&self, mut visit: impl FnMut(*mut u8, *mut u8, usize)) {
        fn walk(dimensions: &[Dimension], element: *mut u8, visit: &mut impl FnMut(*mut u8)) {
            let Some((slowest, rest)) = dimensions.split_last() else { return visit(element) };
            for place in 0..slowest.extent as isize {
                walk(rest, element.wrapping_offset(place * slowest.stride), visit);
            }
        }
        let mut offset = 0;
        walk(&self.dimensions, self.base.cast(), &mut |element| {
            visit(element, self.copy.cast::<u8>().wrapping_add(offset), offset);
            offset += self.element_bytes;
        });
    }

    /// Only while no operation uses the copy.
    pub fn read(&mut self) {
        // SAFETY: both are elements, as promised to `new`.
        self.each(|element, copy, _| unsafe {
            copy.copy_from_nonoverlapping(element, self.element_bytes)
        });
        if let Some(original) = &mut self.original {
            // SAFETY: the copy is at least as long.
            unsafe {
                original.as_mut_ptr().copy_from_nonoverlapping(self.copy.cast(), original.len())
            };
        }
    }

    /// Only while no operation uses the copy.
    pub fn write_back(&self) {
        let (Some(original), bytes) = (&self.original, self.element_bytes) else { return };
        // SAFETY: as in `read`.
        self.each(|element, copy, offset| unsafe {
            if std::slice::from_raw_parts(copy, bytes) != &original[offset..][..bytes] {
                element.copy_from_nonoverlapping(copy, bytes);
            }
        });
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        // SAFETY: `new` made it from a box.
        drop(unsafe { Box::from_raw(self.copy) });
    }
}
