//! Opening files, and all that is done to them but reading and writing.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use muster_io::{Amode, File, Opening, Posix, View, Whence};

use super::prelude::*;
use crate::callback::{Conversion, DatarepFunctions, Opaque};
use crate::object::datarep::{self, Datarep};
use crate::object::file::{self, FILES, Seen};
use crate::object::info::{self, Info};
use crate::object::recipe::Ingredient;
use crate::object::{comm, datatype, group};

pub(super) type FileArg = Arg<MPI_File>;
pub(super) type Offset = Arg<MPI_Offset>;

fn block_on<R>(call: impl Future<Output = muster_io::Result<R>>) -> Result<R> {
    Ok(engine().block_on(call)?)
}

/// The arguments of a collective call, for all its ranks to hear of if they are wrong.
fn checked<R>(check: impl FnOnce() -> Result<R>) -> muster_io::Result<R> {
    Ok(check()?)
}

fn path(filename: Text) -> Result<PathBuf> {
    Ok(OsString::from_vec(filename.bytes()?).into())
}

fn decode_amode(amode: c_int) -> Result<Amode> {
    let mut rest = amode;
    let mut take = |bit: c_int| {
        rest &= !bit;
        amode & bit != 0
    };
    let (read, write) = match [MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR].map(&mut take) {
        [true, false, false] => (true, false),
        [false, true, false] => (false, true),
        [false, false, true] => (true, true),
        _ => {
            return Err(error!(
                MPI_ERR_AMODE,
                "amode needs one of MPI_MODE_RDONLY, WRONLY and RDWR"
            ));
        }
    };
    let [create, exclusive, delete_on_close, append, sequential, _] = [
        MPI_MODE_CREATE,
        MPI_MODE_EXCL,
        MPI_MODE_DELETE_ON_CLOSE,
        MPI_MODE_APPEND,
        MPI_MODE_SEQUENTIAL,
        MPI_MODE_UNIQUE_OPEN,
    ]
    .map(take);
    ensure!(rest == 0, MPI_ERR_AMODE, "amode has the bits {rest:#x}, which are no modes of a file");
    Ok(Amode { read, write, create, exclusive, delete_on_close, append, sequential })
}

pub fn file_open(
    comm: CommArg,
    filename: Text,
    amode: Arg<c_int>,
    info: Arg<MPI_Info>,
    fh: Out<MPI_File>,
) -> Result {
    fh.set(MPI_FILE_NULL);
    let comm = comm::intra(comm)?;
    let opening = checked(|| {
        Ok(Opening {
            name: path(filename)?,
            amode: decode_amode(amode.get())?,
            hints: file::hints(info)?,
        })
    });
    fh.put(file::adopt(
        block_on(File::open(engine(), Arc::new(Posix), &comm, opening))?,
        amode.get(),
        comm::session(&comm).cloned(),
    )?)
}

pub fn file_close(fh: Out<MPI_File>) -> Result {
    let object = file::get(fh.get())?;
    let closed = object.await_orphans().and(block_on(object.file.close()));
    if let Some((id, _)) = object.split.lock().take() {
        engine().release(id)?;
    }
    FILES.release(fh.get().get());
    fh.set(MPI_FILE_NULL);
    closed.map_err(|error| error.on_file(&object))
}

pub fn file_delete(filename: Text, info: Arg<MPI_Info>) -> Result {
    file::hints(info)?;
    Ok(muster_io::delete(&Posix, &path(filename)?, engine().world().rank())?)
}

pub(super) fn offset(offset: Offset) -> Result<u64> {
    offset.natural(MPI_ERR_ARG).map(|offset| offset as u64)
}

pub fn file_set_size(fh: FileArg, size: Offset) -> Result {
    block_on(file::get(fh)?.file.set_size(checked(|| offset(size))))
}

pub fn file_preallocate(fh: FileArg, size: Offset) -> Result {
    block_on(file::get(fh)?.file.preallocate(checked(|| offset(size))))
}

pub fn file_get_size(fh: FileArg, size: Out<MPI_Offset>) -> Result {
    size.put(file::get(fh)?.file.size()? as MPI_Offset)
}

pub fn file_sync(fh: FileArg) -> Result {
    let object = file::get(fh)?;
    object.await_orphans().and(block_on(object.file.sync()))
}

pub fn file_get_group(fh: FileArg, group: Out<MPI_Group>) -> Result {
    let object = file::get(fh)?;
    group.put(group::adopt(object.file.group().clone(), object.session.clone())?)
}

pub fn file_get_amode(fh: FileArg, amode: Out<c_int>) -> Result {
    amode.put(file::get(fh)?.amode)
}

pub fn file_set_atomicity(fh: FileArg, flag: Arg<c_int>) -> Result {
    block_on(file::get(fh)?.file.set_atomicity(flag.get() != 0))
}

pub fn file_get_atomicity(fh: FileArg, flag: Out<c_int>) -> Result {
    flag.put(file::get(fh)?.file.is_atomic().into())
}

pub fn file_set_info(fh: FileArg, info: Arg<MPI_Info>) -> Result {
    block_on(file::get(fh)?.file.set_info(checked(|| file::hints(info))))
}

pub fn file_get_info(fh: FileArg, info_used: Out<MPI_Info>) -> Result {
    let mut used = Info::default();
    let hints = file::get(fh)?.file.hints().0.into_iter();
    let fitting = hints.filter(|(_, value)| value.len() <= MPI_MAX_INFO_VAL as usize);
    fitting.for_each(|(key, value)| used.set(key, value));
    info_used.put(info::adopt_used(used)?)
}

pub fn file_set_view(
    fh: FileArg,
    disp: Offset,
    etype: TypeArg,
    filetype: TypeArg,
    datarep: Text,
    info: Arg<MPI_Info>,
) -> Result {
    let (object, mut seen) = (file::get(fh)?, None);
    let is_sequential = object.amode & MPI_MODE_SEQUENTIAL != 0;
    let current = is_sequential.then(|| block_on(object.file.current_displacement()));
    let arguments = checked(|| {
        ensure!(
            is_sequential == (disp.get() == MPI_DISPLACEMENT_CURRENT),
            MPI_ERR_ARG,
            "disp must be MPI_DISPLACEMENT_CURRENT exactly if the file has MPI_MODE_SEQUENTIAL"
        );
        let (displacement, datarep_name) =
            (current.unwrap_or_else(|| offset(disp))?, datarep.bytes()?);
        let datarep = Datarep::named(&datarep_name)?;
        let in_file = |handle| datatype::committed(handle).and_then(|_| datarep.in_file(handle));
        let (unit, tile) = (in_file(etype)?, in_file(filetype)?);
        let view = View::new(displacement, &unit, &tile)?;
        let goes_back = unit.goes_back() || tile.goes_back();
        ensure!(!goes_back, MPI_ERR_IO, "the displacements of a view must not decrease");
        let (etype, filetype) = (Ingredient::of(etype)?, Ingredient::of(filetype)?);
        seen = Some(Seen { etype, filetype, datarep_name, datarep });
        Ok((view, file::hints(info)?))
    });
    block_on(object.file.set_view(arguments))?;
    *object.view.lock() = seen.expect("the arguments were sound").into();
    Ok(())
}

pub fn file_get_view(
    fh: FileArg,
    disp: Out<MPI_Offset>,
    etype: Out<MPI_Datatype>,
    filetype: Out<MPI_Datatype>,
    datarep: Arg<*mut c_char>,
) -> Result {
    let object = file::get(fh)?;
    let seen = Arc::clone(&object.view.lock());
    datarep.write_text(&seen.datarep_name, MPI_MAX_DATAREP_STRING)?;
    disp.set(object.file.view().displacement() as MPI_Offset);
    etype.set(seen.etype.hand_out()?);
    filetype.put(seen.filetype.hand_out()?)
}

pub fn file_get_type_extent(fh: FileArg, datatype: TypeArg, extent: Out<impl Int>) -> Result {
    let seen = Arc::clone(&file::get(fh)?.view.lock());
    extent.put_checked(seen.datarep.in_file(datatype)?.extent() as i64)
}

pub fn file_get_byte_offset(fh: FileArg, etypes: Offset, disp: Out<MPI_Offset>) -> Result {
    disp.put(file::get(fh)?.file.view().byte_offset(offset(etypes)?)? as MPI_Offset)
}

fn decode_whence(whence: Arg<c_int>) -> Result<Whence> {
    match whence.get() {
        MPI_SEEK_SET => Ok(Whence::Set),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        other => Err(error!(MPI_ERR_ARG, "whence is {other}, not MPI_SEEK_SET, CUR or END")),
    }
}

pub fn file_seek(fh: FileArg, offset: Offset, whence: Arg<c_int>) -> Result {
    Ok(file::get(fh)?.file.seek(offset.get(), decode_whence(whence)?)?)
}

pub fn file_seek_shared(fh: FileArg, offset: Offset, whence: Arg<c_int>) -> Result {
    block_on(
        file::get(fh)?.file.seek_shared(checked(|| Ok((offset.get(), decode_whence(whence)?)))),
    )
}

pub fn file_get_position(fh: FileArg, offset: Out<MPI_Offset>) -> Result {
    offset.put(file::get(fh)?.file.position()? as MPI_Offset)
}

pub fn file_get_position_shared(fh: FileArg, offset: Out<MPI_Offset>) -> Result {
    offset.put(block_on(file::get(fh)?.file.shared_position())? as MPI_Offset)
}

pub fn register_datarep<F: Copy + Into<Conversion>>(
    datarep: Text,
    read: Arg<Option<F>>,
    write: Arg<Option<F>>,
    extent: Arg<MPI_Datarep_extent_function>,
    extra_state: Output,
) -> Result {
    let (name, most) = (datarep.bytes()?, MPI_MAX_DATAREP_STRING as usize - 1);
    ensure!(
        (1..=most).contains(&name.len()),
        MPI_ERR_ARG,
        "datarep must have 1 to {most} characters"
    );
    ensure!(extent.get().is_some(), MPI_ERR_ARG, "{} is a null pointer", extent.name());
    let [read, write] = [read, write].map(|function| function.get().map(Into::into));
    let state = Opaque(extra_state.get());
    datarep::register(name, DatarepFunctions { read, write, extent: extent.get(), state })
}

pub use register_datarep as register_datarep_c;
