//! Error handlers, codes and classes.

use super::prelude::*;
use crate::code;
use crate::object::errhandler::{ERRHANDLERS, Function, Handler, Subject};
use crate::object::{comm, file, session, window};

fn create<F: Copy>(
    function: Arg<Option<F>>,
    kind: fn(Option<F>) -> Function,
    errhandler: Out<MPI_Errhandler>,
) -> Result {
    ensure!(function.get().is_some(), MPI_ERR_ARG, "{} is a null pointer", function.name());
    errhandler.put(ERRHANDLERS.insert(kind(function.get()))?)
}

fn call(name: &str, handler: Handler, subject: Subject, code: c_int) -> Result {
    handler.invoke(
        subject,
        code,
        &format!("{name}: {}", String::from_utf8_lossy(&code::text(code))),
    );
    Ok(())
}

pub fn comm_create_errhandler(
    function: Arg<MPI_Comm_errhandler_function>,
    errhandler: Out<MPI_Errhandler>,
) -> Result {
    create(function, Function::Comm, errhandler)
}

pub fn comm_set_errhandler(comm: CommArg, errhandler: Arg<MPI_Errhandler>) -> Result {
    let subject = Subject::Comm(comm.get());
    comm::set_handler(&*comm::local(comm)?, Handler::get_for(subject, errhandler)?);
    Ok(())
}

pub fn comm_get_errhandler(comm: CommArg, errhandler: Out<MPI_Errhandler>) -> Result {
    errhandler.put(comm::extras(&*comm::local(comm)?).handler().hand_out())
}

pub fn comm_call_errhandler(comm: CommArg, errorcode: Arg<c_int>) -> Result {
    let handler = comm::extras(&*comm::local(comm)?).handler();
    call("MPI_Comm_call_errhandler", handler, Subject::Comm(comm.get()), errorcode.get())
}

pub fn file_create_errhandler(
    function: Arg<MPI_File_errhandler_function>,
    errhandler: Out<MPI_Errhandler>,
) -> Result {
    create(function, Function::File, errhandler)
}

pub fn file_set_errhandler(file: Arg<MPI_File>, errhandler: Arg<MPI_Errhandler>) -> Result {
    let new = Handler::get_for(Subject::File(file.get()), errhandler)?;
    file::with_handler(file, |handler| *handler = new)
}

pub fn file_get_errhandler(file: Arg<MPI_File>, errhandler: Out<MPI_Errhandler>) -> Result {
    errhandler.put(file::with_handler(file, |handler| handler.hand_out())?)
}

pub fn file_call_errhandler(fh: Arg<MPI_File>, errorcode: Arg<c_int>) -> Result {
    let handler = file::with_handler(fh, |handler| handler.clone())?;
    call("MPI_File_call_errhandler", handler, Subject::File(fh.get()), errorcode.get())
}

pub fn win_create_errhandler(
    function: Arg<MPI_Win_errhandler_function>,
    errhandler: Out<MPI_Errhandler>,
) -> Result {
    create(function, Function::Win, errhandler)
}

pub fn win_set_errhandler(win: Arg<MPI_Win>, errhandler: Arg<MPI_Errhandler>) -> Result {
    let window = window::get(win)?;
    let handler = Handler::get_for(Subject::Win(win.get()), errhandler)?;
    window.comm().set_fatal(handler.is_fatal());
    *window::extras(&window).handler.lock() = handler;
    Ok(())
}

pub fn win_get_errhandler(win: Arg<MPI_Win>, errhandler: Out<MPI_Errhandler>) -> Result {
    errhandler.put(window::extras(&*window::get(win)?).handler.lock().hand_out())
}

pub fn win_call_errhandler(win: Arg<MPI_Win>, errorcode: Arg<c_int>) -> Result {
    let handler = window::extras(&*window::get(win)?).handler.lock().clone();
    call("MPI_Win_call_errhandler", handler, Subject::Win(win.get()), errorcode.get())
}

pub fn session_create_errhandler(
    function: Arg<MPI_Session_errhandler_function>,
    errhandler: Out<MPI_Errhandler>,
) -> Result {
    create(function, Function::Session, errhandler)
}

pub fn session_set_errhandler(
    session: Arg<MPI_Session>,
    errhandler: Arg<MPI_Errhandler>,
) -> Result {
    let (object, subject) = (session::get(session)?, Subject::Session(session.get()));
    *object.handler.lock() = Handler::get_for(subject, errhandler)?;
    Ok(())
}

pub fn session_get_errhandler(
    session: Arg<MPI_Session>,
    errhandler: Out<MPI_Errhandler>,
) -> Result {
    errhandler.put(session::get(session)?.handler.lock().hand_out())
}

pub fn session_call_errhandler(session: Arg<MPI_Session>, errorcode: Arg<c_int>) -> Result {
    let handler = session::get(session)?.handler.lock().clone();
    call("MPI_Session_call_errhandler", handler, Subject::Session(session.get()), errorcode.get())
}

pub fn errhandler_free(errhandler: Out<MPI_Errhandler>) -> Result {
    Handler::get(errhandler.get())?;
    ERRHANDLERS.release(errhandler.get().get());
    errhandler.put(MPI_ERRHANDLER_NULL)
}

pub fn error_class(errorcode: Arg<c_int>, errorclass: Out<c_int>) -> Result {
    errorclass.put(code::class(errorcode.get()))
}

pub fn error_string(
    errorcode: Arg<c_int>,
    string: Arg<*mut c_char>,
    resultlen: Out<c_int>,
) -> Result {
    resultlen.put(string.write_text(&code::text(errorcode.get()), MPI_MAX_ERROR_STRING)?)
}

pub fn add_error_class(errorclass: Out<c_int>) -> Result {
    errorclass.put(code::add(None)?)
}

pub fn add_error_code(errorclass: Arg<c_int>, errorcode: Out<c_int>) -> Result {
    errorcode.put(code::add(Some(errorclass.get()))?)
}

pub fn add_error_string(errorcode: Arg<c_int>, string: Text) -> Result {
    let (text, limit) = (string.bytes()?, MPI_MAX_ERROR_STRING as usize);
    ensure!(text.len() <= limit, MPI_ERR_ARG, "string is longer than {limit} characters");
    code::set_text(errorcode.get(), Some(text))
}

pub fn remove_error_string(errorcode: Arg<c_int>) -> Result {
    code::set_text(errorcode.get(), None)
}

pub fn remove_error_code(errorcode: Arg<c_int>) -> Result {
    code::remove(errorcode.get(), false)
}

pub fn remove_error_class(errorclass: Arg<c_int>) -> Result {
    code::remove(errorclass.get(), true)
}
