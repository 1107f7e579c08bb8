//! Reading and writing.

use std::sync::{Arc, OnceLock};

use muster_engine::Status;
use muster_io::Direction::{self, Read, Write};

use super::File;
use crate::data::width;
use crate::loan::{Loan, blocking, describe};
use crate::process::{enter, without_unwinding};
use crate::request::{Access, Ticket};
use crate::tracking::Call;
use crate::{Buffer, BufferMut, Plain, Request, Result};

/// Where a read or a write begins. An offset converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// So many items into this rank's view.
    At(u64),
    /// At this rank's own pointer, which moves on.
    Individual,
    /// At the pointer that all ranks share, which moves on. In a collective call they take their
    /// places in rank order.
    Shared,
}

impl From<u64> for Position {
    fn from(offset: u64) -> Self {
        Self::At(offset)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Coordination {
    Alone,
    All,
}

use Coordination::{All, Alone};

/// Gives the bytes that have moved. The individual pointer moves at the first poll.
async fn transfer(
    file: &muster_io::File,
    (direction, coordination, at): (Direction, Coordination, Position),
    data: muster_engine::Buffer,
    blocks: bool,
) -> Result<usize> {
    let position = match at {
        Position::At(offset) => muster_io::Position::At(offset),
        Position::Individual => muster_io::Position::Individual,
        Position::Shared => muster_io::Position::Shared,
    };
    let access = file.accept(direction, position, data);
    Ok(match coordination {
        All => file.collective(access, at == Position::Shared, blocks).await?,
        Alone => file.independent(access?, blocks).await?,
    })
}

/// # Reading and writing
///
/// The calls that end in `all` are collective, which lets small pieces travel together. A read
/// gives the number of items that it has filled, which is short only at the end of the file.
impl File {
    /// Reads alone.
    #[track_caller]
    pub fn read<T: Plain>(&self, at: impl Into<Position>, room: &mut [T]) -> Result<usize> {
        let _visit = self.visit(Call::File_read);
        self.run::<T>((Read, Alone, at.into()), |loan| loan.output(room))
    }

    /// Reads together.
    #[track_caller]
    pub fn read_all<T: Plain>(&self, at: impl Into<Position>, room: &mut [T]) -> Result<usize> {
        let _visit = self.visit(Call::File_read_all);
        self.run::<T>((Read, All, at.into()), |loan| loan.output(room))
    }

    /// Writes alone.
    #[track_caller]
    pub fn write<T: Plain>(&self, at: impl Into<Position>, data: &[T]) -> Result {
        let _visit = self.visit(Call::File_write);
        check_written(self.run::<T>((Write, Alone, at.into()), |loan| loan.input(data))?, data)
    }

    /// Writes together.
    #[track_caller]
    pub fn write_all<T: Plain>(&self, at: impl Into<Position>, data: &[T]) -> Result {
        let _visit = self.visit(Call::File_write_all);
        check_written(self.run::<T>((Write, All, at.into()), |loan| loan.input(data))?, data)
    }

    /// [`Self::read`] that does not block.
    #[track_caller]
    pub fn iread<B: BufferMut>(
        &self,
        at: impl Into<Position>,
        room: B,
    ) -> Result<Request<Access<B>>> {
        let _visit = self.visit(Call::File_iread);
        self.start((Read, Alone, at.into()), room)
    }

    /// [`Self::read_all`] that does not block.
    #[track_caller]
    pub fn iread_all<B: BufferMut>(
        &self,
        at: impl Into<Position>,
        room: B,
    ) -> Result<Request<Access<B>>> {
        let _visit = self.visit(Call::File_iread_all);
        self.start((Read, All, at.into()), room)
    }

    /// [`Self::write`] that does not block.
    #[track_caller]
    pub fn iwrite<B: Buffer>(
        &self,
        at: impl Into<Position>,
        data: B,
    ) -> Result<Request<Access<B>>> {
        let _visit = self.visit(Call::File_iwrite);
        self.start((Write, Alone, at.into()), data)
    }

    /// [`Self::write_all`] that does not block.
    #[track_caller]
    pub fn iwrite_all<B: Buffer>(
        &self,
        at: impl Into<Position>,
        data: B,
    ) -> Result<Request<Access<B>>> {
        let _visit = self.visit(Call::File_iwrite_all);
        self.start((Write, All, at.into()), data)
    }

    /// For a read, `lend` gives an output.
    fn run<'call, T>(
        &'call self,
        call: (Direction, Coordination, Position),
        lend: impl FnOnce(Loan<'call>) -> muster_engine::Buffer + 'call,
    ) -> Result<usize> {
        // SAFETY: the transfer has ended with its future, and only a read writes the buffer.
        let bytes = unsafe {
            blocking(move |engine, loan| {
                engine.block_on(transfer(&self.raw, call, lend(loan), true))
            })
        }?;
        Ok(bytes / width::<T>())
    }

    /// For a read, `B` is a [`BufferMut`].
    fn start<B: Buffer>(
        &self,
        call: (Direction, Coordination, Position),
        mut data: B,
    ) -> Result<Request<Access<B>>> {
        let (engine, file, failure) = (enter()?, Arc::clone(&self.raw), Arc::new(OnceLock::new()));
        // SAFETY: the request keeps the buffer, and only a read writes it.
        let (buffer, slot) = (unsafe { describe(data.items(), None) }, Arc::clone(&failure));
        let running = self.accesses.begin(engine);
        let task = async move {
            let _running = running;
            let moved = transfer(&file, call, buffer, false).await;
            let bytes = moved.map_err(|error| slot.set(error)).unwrap_or(0);
            Ok(Status { bytes, ..Status::EMPTY })
        };
        let id = without_unwinding(|| engine.spawn(engine.own(), task))?;
        Ok(Request::new(Access(data), Ticket { id, failure: Some(failure) }))
    }
}

/// An empty view takes nothing, which must not pass for success.
fn check_written<T>(count: usize, data: &[T]) -> Result {
    let given = data.len();
    crate::error::ensure!(count == given, Argument, "the view has no room for {given} items");
    Ok(())
}
