//! Reading and writing files. The standard's functions are every mix of a direction, a position, a
//! coordination and a way to wait.

use std::sync::Arc;

use muster_engine::{RequestId, Status};
use muster_io::Direction::{Read, Write};
use muster_io::{Access, Direction, Position};

use super::file::{FileArg, Offset, offset};
use super::prelude::*;
use crate::memory::{Base, buffer};
use crate::object::datarep::Converted;
use crate::object::file::{self, Operation};
use crate::object::request;
use crate::object::status::StatusOut;

#[derive(Clone, Copy)]
enum Place {
    At(Offset),
    Individual,
    Shared,
}

#[derive(Clone, Copy, PartialEq)]
enum Coordination {
    Alone,
    All,
}

use Coordination::{All, Alone};
use Place::{At, Individual, Shared};

type Kind = (Direction, Place, Coordination);
type Data = (Base, Count, TypeArg);

/// A call whose file is sound. If its other arguments are not, a collective one still takes part.
struct Call {
    operation: Arc<Operation>,
    access: muster_io::Result<Access>,
    coordination: Coordination,
    ordered: bool,
}

impl Call {
    fn new(
        (direction, place, coordination): Kind,
        fh: FileArg,
        (buf, count, datatype): Data,
        precondition: impl FnOnce(&file::Object) -> Result,
    ) -> Result<Self> {
        let (file, mut converted) = (file::get(fh)?, None);
        let accept = || -> Result<Access> {
            precondition(&file)?;
            let position = match place {
                At(etypes) => Position::At(offset(etypes)?),
                Individual => Position::Individual,
                Shared => Position::Shared,
            };
            let (data, seen) = (buffer(buf, count, datatype)?, Arc::clone(&file.view.lock()));
            converted = Converted::new(&seen.datarep, direction, &data, datatype)?;
            let data = converted.as_ref().map_or(data, |converted| converted.bytes.clone());
            Ok(file.file.accept(direction, position, data)?)
        };
        let access = accept().map_err(Into::into);
        let operation =
            Operation { file, direction, converted: converted.into(), moved: None.into() };
        Ok(Self {
            operation: operation.into(),
            access,
            coordination,
            ordered: matches!(place, Shared),
        })
    }

    async fn run(self, blocks: bool) {
        let Self { operation, access, coordination, ordered } = self;
        let file = &operation.file.file;
        let moved = match coordination {
            All => file.collective(access, ordered, blocks).await,
            Alone => async { file.independent(access?, blocks).await }.await,
        };
        *operation.moved.lock() = Some(moved);
    }

    /// Wrong arguments are reported at once.
    fn start(self) -> Result<(RequestId, Arc<Operation>)> {
        let (operation, refusal) =
            (Arc::clone(&self.operation), self.access.as_ref().err().cloned());
        let id = engine().spawn(engine().own(), async move {
            self.run(false).await;
            Ok(Status::EMPTY)
        })?;
        let Some(refusal) = refusal else { return Ok((id, operation)) };
        engine().release(id)?;
        Err(refusal.into())
    }
}

fn blocking(kind: Kind, fh: FileArg, data: Data, status: StatusArg) -> Result {
    let call = Call::new(kind, fh, data, |_| StatusOut::new(status).map(drop))?;
    let operation = Arc::clone(&call.operation);
    engine().block_on(call.run(true));
    operation.report(StatusOut::new(status)?)
}

fn nonblocking(kind: Kind, fh: FileArg, data: Data, request: Out<MPI_Request>) -> Result {
    request.set(MPI_REQUEST_NULL);
    let (id, operation) = Call::new(kind, fh, data, |_| Ok(()))?.start()?;
    request.put(request::on_file(id, operation)?)
}

fn begin(kind: Kind, fh: FileArg, data: Data) -> Result {
    let is_free = |file: &file::Object| {
        ensure!(file.split.lock().is_none(), MPI_ERR_IO, "another split collective has not ended");
        Ok(())
    };
    let (id, operation) = Call::new(kind, fh, data, is_free)?.start()?;
    *file::get(fh)?.split.lock() = Some((id, operation));
    Ok(())
}

fn end(direction: Direction, fh: FileArg, status: StatusArg) -> Result {
    let (file, status) = (file::get(fh)?, StatusOut::new(status)?);
    let begun = file.split.lock().take_if(|(_, operation)| operation.direction == direction);
    let (id, operation) =
        begun.ok_or_else(|| error!(MPI_ERR_IO, "no such split collective has begun"))?;
    engine().wait(id)?;
    operation.report(status)
}

/// Each line gives a coordination and a place, then for each direction the functions that block,
/// that give a request, and that begin and end.
macro_rules! functions {
    ($($coordination:ident $place:ident $(($offset:ident))?: $reads:tt $writes:tt;)+) => {$(
        functions!(Read Output, $coordination $place ($($offset)?) $reads);
        functions!(Write Input, $coordination $place ($($offset)?) $writes);
    )+};
    ($direction:ident $buffer:ident, $coordination:ident $place:ident $offset:tt
        [$blocking:ident $(, $nonblocking:ident)? $(; $begin:ident $end:ident)?]) => {
        functions!(@ $blocking blocking (status: StatusArg) $direction $buffer $coordination $place $offset);
        $(functions!(@ $nonblocking nonblocking (request: Out<MPI_Request>)
            $direction $buffer $coordination $place $offset);)?
        $(
            functions!(@ $begin begin () $direction $buffer $coordination $place $offset);
            pub fn $end(fh: FileArg, _buf: $buffer, status: StatusArg) -> Result {
                end($direction, fh, status)
            }
        )?
    };
    (@ $name:ident $form:ident ($($last:ident: $type:ty)?)
        $direction:ident $buffer:ident $coordination:ident $place:ident ($($offset:ident)?)) => {
        pub fn $name(
            fh: FileArg, $($offset: Offset,)? buf: $buffer, count: Count, datatype: TypeArg, $($last: $type)?
        ) -> Result {
            let kind = ($direction, $place$(($offset))?, $coordination);
            $form(kind, fh, (buf.into(), count, datatype), $($last)?)
        }
    };
}

functions! {
    Alone At(etypes): [file_read_at, file_iread_at] [file_write_at, file_iwrite_at];
    Alone Individual: [file_read, file_iread] [file_write, file_iwrite];
    Alone Shared: [file_read_shared, file_iread_shared] [file_write_shared, file_iwrite_shared];
    All At(etypes):
        [file_read_at_all, file_iread_at_all; file_read_at_all_begin file_read_at_all_end]
        [file_write_at_all, file_iwrite_at_all; file_write_at_all_begin file_write_at_all_end];
    All Individual:
        [file_read_all, file_iread_all; file_read_all_begin file_read_all_end]
        [file_write_all, file_iwrite_all; file_write_all_begin file_write_all_end];
    All Shared:
        [file_read_ordered; file_read_ordered_begin file_read_ordered_end]
        [file_write_ordered; file_write_ordered_begin file_write_ordered_end];
}
