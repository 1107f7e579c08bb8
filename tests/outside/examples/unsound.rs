//! Ways to reach memory that an operation is using. The compiler must refuse each marked line with
//! that error, and nothing else.

use std::mem::forget;
use std::rc::Rc;
use std::sync::Arc;

use muster_mpi::{Comm, File, Op, Result, Window, scope};

fn read_an_owned_buffer(comm: &Comm, room: Vec<u8>) -> Result<u8> {
    forget(comm.irecv(room, 0, 0)?);
    Ok(room[0]) //~ E0382
}

fn give_a_reference(comm: &Comm, room: &mut [u8]) {
    forget(comm.irecv(room, 0, 0)); //~ E0277
}

fn receive_into_what_others_read(comm: &Comm, room: Arc<[u8]>) {
    forget(comm.irecv(room, 0, 0)); //~ E0277
}

fn receive_into_what_is_lent_for_reading(file: &File, room: &[u8]) -> Result {
    scope(|scope| Ok(forget(file.iread(0, scope.lend(room))))) //~ E0277
}

fn read_what_is_lent(comm: &Comm, mut room: [u8; 4]) -> Result<u8> {
    scope(|scope| {
        forget(comm.irecv(scope.lend_mut(&mut room), 0, 0)?);
        Ok(room[0]) //~ E0503
    })
}

fn read_through_the_loan(comm: &Comm, room: &mut [u8]) -> Result<u8> {
    scope(|scope| {
        let lent = scope.lend_mut(room);
        forget(comm.iallreduce(lent, Op::SUM)?);
        Ok(lent[0]) //~ E0382
    })
}

fn write_what_is_being_sent(comm: &Comm, mut data: [u8; 4]) -> Result {
    scope(|scope| {
        forget(comm.isend(scope.lend(&data), 0, 0)?);
        data[0] = 1; //~ E0506
        Ok(())
    })
}

fn free_what_is_lent(comm: &Comm, data: Vec<u8>) -> Result {
    scope(|scope| {
        forget(comm.isend(scope.lend(&data), 0, 0)?); //~ E0597
        drop(data); //~ E0505
        Ok(())
    })
}

fn lend_what_a_panic_would_free_first(comm: &Comm) -> Result {
    scope(|scope| {
        let mut room = [0_u8; 4];
        forget(comm.irecv(scope.lend_mut(&mut room), 0, 0)?); //~ E0597
        panic!()
    })
}

fn keep_a_request_past_its_scope(comm: &Comm, room: &mut [u8]) -> Result {
    let mut kept = None;
    scope(|scope| {
        kept = Some(comm.irecv(scope.lend_mut(room), 0, 0)?); //~ E0521
        Ok(())
    })
}

fn let_a_reduction_outlive_what_it_borrows(comm: &Comm, modulus: u8) -> Result {
    let op = Op::commutative(|a: u8, b| (a + b) % modulus); //~ E0373
    comm.iallreduce(vec![1], op).map(forget)
}

fn reduce_with_what_one_thread_must_keep(count: Rc<u8>) -> Op<'static, u8> {
    Op::commutative(move |a, _| a + *count) //~ E0277
}

fn receive_a_pointer(comm: &Comm) {
    forget(comm.recv_one::<&'static u8>(0, 0)); //~ E0277
}

fn make_a_window_with_no_promise(comm: &Comm) -> Result<Window<u8>> {
    Window::allocate(comm, 1) //~ E0133
}

fn read_a_window_with_no_promise(window: &Window<u8>) -> u8 {
    window.local()[0] //~ E0133
}

fn read_a_freed_window(window: Window<u8>) -> Result<u8> {
    let items = unsafe { window.local() };
    window.free()?; //~ E0505
    Ok(items[0])
}

fn main() {}
