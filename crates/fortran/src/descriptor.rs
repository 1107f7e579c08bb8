//! The array descriptors that gfortran passes for `dimension(..)`, and copies of the sections that
//! they describe.

use crate::argument::Ref;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Layout {
    /// gfortran's own, from version 8 on. A dimension is a stride and two bounds.
    Native,
    /// `CFI_cdesc_t`, for `bind(C)`. A dimension is a lower bound, an extent and a stride in bytes.
    Interoperable,
}

/// The part that both layouts have. The dimensions come last in each.
#[repr(C)]
struct Element {
    bytes: usize,
    version: i32,
    rank: i8,
    type_and_attribute: [u8; 3],
}

#[repr(C)]
struct Native {
    base: Ref,
    offset: isize,
    element: Element,
    /// The bytes that a stride of 1 steps over.
    span: isize,
}

#[repr(C)]
struct Interoperable {
    base: Ref,
    element: Element,
}

#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    base: Ref,
    element: &'a Element,
    /// `None` in the interoperable layout.
    span: Option<isize>,
    dimensions: &'a [[isize; 3]],
}

#[derive(Clone, Copy)]
pub struct Dimension {
    pub extent: usize,
    /// In bytes.
    pub stride: isize,
}

impl Descriptor<'_> {
    #[inline]
    pub unsafe fn new(argument: Ref, layout: Layout) -> Self {
        let (native, other) = (argument.cast::<Native>(), argument.cast::<Interoperable>());
        // SAFETY: the call's promise.
        unsafe {
            let (base, element, span, end) = match layout {
                Layout::Native => {
                    ((*native).base, &(*native).element, Some((*native).span), native.add(1).cast())
                }
                Layout::Interoperable => {
                    ((*other).base, &(*other).element, None, other.add(1).cast())
                }
            };
            Self {
                base,
                element,
                span,
                dimensions: std::slice::from_raw_parts(end, element.rank as usize),
            }
        }
    }

    #[inline]
    pub fn base(self) -> Ref {
        self.base
    }

    #[inline]
    pub fn element_bytes(self) -> usize {
        self.element.bytes
    }

    pub fn bytes(self) -> usize {
        self.dimensions().fold(self.element_bytes(), |bytes, it| bytes * it.extent)
    }

    /// The fastest first. The last of an assumed-size array has no upper bound, and counts as empty.
    #[inline]
    pub fn dimensions(self) -> impl Iterator<Item = Dimension> {
        self.dimensions.iter().map(move |&words| {
            let (extent, stride) = match (self.span, words) {
                (None, [_, extent, stride]) => (extent, stride),
                // The span of a whole array may be left at 0.
                (Some(0), [stride, lower, upper]) => {
                    (upper - lower + 1, stride * self.element.bytes as isize)
                }
                (Some(span), [stride, lower, upper]) => (upper - lower + 1, stride * span),
            };
            Dimension { extent: extent.max(0) as usize, stride }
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
    /// What was read. Only the bytes that differ from it go back, since the program may use
    /// those that an operation leaves out. `None` if the library only reads.
    original: Option<Vec<u8>>,
}

// SAFETY: the program keeps the section for the operation, whichever thread completes it.
unsafe impl Send for Packed {}

impl Packed {
    /// # Safety
    /// The section lives as long as this is read or written back.
    pub unsafe fn new(section: Descriptor, is_written: bool) -> Self {
        let (dimensions, bytes) = (Vec::from_iter(section.dimensions()), section.bytes());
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
            for (place, &old) in original[offset..][..bytes].iter().enumerate() {
                if *copy.add(place) != old {
                    *element.add(place) = *copy.add(place);
                }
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
