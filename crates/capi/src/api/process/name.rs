//! Published names.

use muster_bootstrap::names::{self, Published};
use parking_lot::Mutex;

use crate::api::prelude::*;
use crate::object::info;
use crate::runtime;

static PUBLISHED: Mutex<Published> = Mutex::new(Published::NONE);

pub fn publish_name(service_name: Text, hints: Arg<MPI_Info>, port_name: Text) -> Result {
    let (service, _, port) = (service_name.bytes()?, info::hints(hints)?, port_name.bytes()?);
    let (len, most) = (port.len(), MPI_MAX_PORT_NAME as usize - 1);
    ensure!(
        (1..=most).contains(&len),
        MPI_ERR_PORT,
        "port_name has {len} characters, not 1 to {most}"
    );
    let result = PUBLISHED.lock().publish(&runtime::get().membership, &service, &port);
    let service = service.escape_ascii();
    result.map_err(|cause| error!(MPI_ERR_SERVICE, "cannot publish \"{service}\": {cause}"))
}

pub fn unpublish_name(service_name: Text, hints: Arg<MPI_Info>, port_name: Text) -> Result {
    let (service, _, port) = (service_name.bytes()?, info::hints(hints)?, port_name.bytes()?);
    let result = PUBLISHED.lock().unpublish(&runtime::get().membership, &service, &port);
    let service = service.escape_ascii();
    result.map_err(|cause| error!(MPI_ERR_SERVICE, "cannot unpublish \"{service}\": {cause}"))
}

pub fn unpublish_all() {
    PUBLISHED.lock().unpublish_all(&runtime::get().membership);
}

pub fn lookup_name(
    service_name: Text,
    hints: Arg<MPI_Info>,
    port_name: Arg<*mut c_char>,
) -> Result {
    let (service, _) = (service_name.bytes()?, info::hints(hints)?);
    let found = names::lookup(&runtime::get().membership, &service);
    let service = service.escape_ascii();
    match found.map_err(|cause| error!(MPI_ERR_NAME, "cannot look up \"{service}\": {cause}"))? {
        Some(port) => port_name.write_text(&port, MPI_MAX_PORT_NAME).map(drop),
        None => {
            Err(error!(MPI_ERR_NAME, "\"{service}\" is not published in this job or on this host"))
        }
    }
}
