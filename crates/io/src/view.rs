//! Where in the file a rank's bytes lie.

use std::ops::Range;

use muster_datatype::{Basic, Cursor, Datatype};

use crate::Result;
use crate::error::require;

/// A displacement, then a filetype again and again. Its data is a stream of bytes.
#[derive(Clone, Debug)]
pub struct View {
    displacement: u64,
    etype_size: u64,
    filetype: Datatype,
    /// The runs in one filetype, if each lies after the one before it.
    ascending_runs: Option<usize>,
    /// Neither type overlaps itself or goes back.
    pub(crate) is_writable: bool,
}

impl Default for View {
    fn default() -> Self {
        let byte = Datatype::basic(Basic::Byte);
        Self::new(0, byte, byte).expect("bytes are a valid view")
    }
}

impl View {
    /// The types are as the file's data representation has them.
    pub fn new(displacement: u64, etype: &Datatype, filetype: &Datatype) -> Result<Self> {
        let (unit, size, first) =
            (etype.size(), filetype.size(), filetype.true_lb().min(etype.true_lb()));
        require!(unit > 0, Type, "etype holds no data");
        require!(
            size.is_multiple_of(unit),
            Type,
            "filetype holds {size} bytes, which are no whole number of etypes of {unit}"
        );
        require!(
            size == 0 || first >= 0,
            Io,
            "a view cannot have the negative displacement {first}"
        );
        require!(size == 0 || filetype.extent() >= 0, Io, "filetype has a negative extent");
        let (filetype, ascending_runs) = (filetype.clone(), filetype.ascending_runs());
        let is_writable = ascending_runs.and(etype.ascending_runs()).is_some();
        Ok(Self { displacement, etype_size: unit as u64, filetype, ascending_runs, is_writable })
    }

    pub fn displacement(&self) -> u64 {
        self.displacement
    }

    /// How many etypes `bytes` are.
    pub(crate) fn etypes(&self, bytes: usize) -> Result<u64> {
        let (bytes, unit) = (bytes as u64, self.etype_size);
        require!(
            bytes.is_multiple_of(unit),
            Type,
            "the buffer holds {bytes} bytes, which are no whole number of etypes of {unit}"
        );
        Ok(bytes / unit)
    }

    /// `len` bytes from the etype `offset` on, or none if the filetype is empty.
    pub(crate) fn stretch(&self, offset: u64, len: usize) -> Result<Stretch> {
        let (filetype, size) = (&self.filetype, self.filetype.size());
        let mut stretch = Stretch { view: self.clone(), skip: 0, len: 0, ascends: true };
        if size == 0 || len == 0 {
            return Ok(stretch);
        }
        let skip = usize::try_from(u128::from(offset) * u128::from(self.etype_size)).ok();
        let tiles = skip.and_then(|skip| Some(skip.checked_add(len)?.div_ceil(size)));
        let end = tiles.and_then(|tiles| {
            filetype.span(tiles)?.end.checked_add_unsigned(self.displacement as usize)
        });
        require!(
            end.is_some(),
            Arg,
            "{len} bytes at the offset {offset} lie past the end of any file"
        );
        (stretch.skip, stretch.len) = (skip.unwrap_or(0), len);
        let in_one_tile = stretch.skip % size + len <= size;
        stretch.ascends = self.ascending_runs.is_some()
            && (in_one_tile || filetype.extent() >= filetype.true_extent());
        Ok(stretch)
    }

    /// `MPI_File_get_byte_offset`.
    pub fn byte_offset(&self, offset: u64) -> Result<u64> {
        let stretch = self.stretch(offset, 1)?;
        Ok(if stretch.len == 0 { self.displacement } else { stretch.offset(0) })
    }

    /// The first etype that starts at or past the end of a file of `size` bytes.
    pub(crate) fn end(&self, size: u64) -> u64 {
        let is_inside = |offset| self.byte_offset(offset).is_ok_and(|at| at < size);
        if self.filetype.size() == 0 { 0 } else { partition_point(i64::MAX as u64, is_inside) }
    }
}

/// The first number below `end` for which `holds` is false, as it is for all after it.
fn partition_point(end: u64, mut holds: impl FnMut(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, end);
    while low < high {
        let middle = low + (high - low) / 2;
        (low, high) = if holds(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

/// The part of a view's stream that one call moves. Its positions count from its own start, as
/// those in the program's data do.
#[derive(Clone, Debug)]
pub(crate) struct Stretch {
    view: View,
    skip: usize,
    pub len: usize,
    /// Each byte lies after the one before it. The standard lets a view that is only read overlap.
    pub ascends: bool,
}

impl Stretch {
    fn cursor(&self, position: usize) -> Cursor {
        let mut cursor = Cursor::new(&self.view.filetype, usize::MAX);
        cursor.seek(self.skip + position);
        cursor
    }

    /// Where in the file the byte at `position` lies.
    pub fn offset(&self, position: usize) -> u64 {
        let (offset, _) = self.cursor(position).next_run(1).expect("the position is inside");
        self.view.displacement + offset as u64
    }

    /// Calls `each(offset, len)` for the runs of `range`, in order.
    pub fn runs(&self, range: Range<usize>, mut each: impl FnMut(u64, usize)) {
        let start = self.view.displacement;
        self.cursor(range.start).runs(range.len(), |offset, len| each(start + offset as u64, len));
    }

    /// A part of the file that holds all of it.
    pub fn extent(&self) -> Range<u64> {
        if self.len == 0 {
            return 0..0;
        } else if self.ascends {
            return self.offset(0)..self.offset(self.len - 1) + 1;
        }
        let View { displacement, filetype, .. } = &self.view;
        let tiles = filetype.span((self.skip + self.len).div_ceil(filetype.size()));
        *displacement..displacement + tiles.expect("it was checked").end as u64
    }

    /// About how long its runs are.
    pub fn typical_run(&self) -> usize {
        match self.view.ascending_runs {
            _ if self.view.filetype.contiguous(usize::MAX).is_some() => self.len,
            runs => self.len.min(self.view.filetype.size() / runs.unwrap_or(1).max(1)),
        }
    }

    /// How many of its bytes lie before `offset`, if it ascends.
    pub fn position(&self, offset: u64) -> usize {
        let (mut cursor, start) = (self.cursor(0), self.view.displacement);
        partition_point(self.len as u64, |position| {
            cursor.seek(self.skip + position as usize);
            cursor.next_run(1).is_some_and(|(at, _)| start + (at as u64) < offset)
        }) as usize
    }

    /// Where its first byte from `offset` on lies, if it ascends.
    pub fn next_offset(&self, offset: u64) -> Option<u64> {
        Some(self.position(offset)).filter(|&at| at < self.len).map(|at| self.offset(at))
    }
}
