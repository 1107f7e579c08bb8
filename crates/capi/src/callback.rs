//! Calls into the program. No lock is held meanwhile, since a callback may call MPI.
//!
//! Each function pointer came as an argument of the standard's type, and is given what the
//! standard says: that is the reason for every `unsafe` block here.

use std::ffi::{c_int, c_void};

use muster_datatype::displaced;
use muster_engine::Buffer;
use muster_io::Direction;

use crate::abi::*;
use crate::code;
use crate::error::{Result, ensure, error};

/// A pointer that the library keeps for the program and never follows.
#[derive(Clone, Copy)]
pub struct Opaque(pub *mut c_void);

// SAFETY: it is only a number here.
unsafe impl Send for Opaque {}
// SAFETY: as above.
unsafe impl Sync for Opaque {}

/// A callback's error code goes back to the program as it is.
fn returned(what: &str, code: c_int) -> Result {
    match code {
        MPI_SUCCESS => Ok(()),
        _ => {
            Err(error!(code::class(code), "the {what} returned the error code {code}")
                .with_code(code))
        }
    }
}

/// Returns the code as the handler has left it.
pub fn errhandler<H>(
    function: Option<unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...)>,
    mut handle: H,
    mut code: c_int,
) -> c_int {
    if let Some(function) = function {
        // SAFETY: see the module.
        unsafe { function(&raw mut handle, &raw mut code) }
    }
    code
}

/// The callbacks of an attribute key. Those of all kinds of object have the same form.
pub struct KeyFunctions {
    pub copy: MPI_Copy_function,
    pub delete: MPI_Delete_function,
    pub state: Opaque,
}

impl KeyFunctions {
    /// The value for a duplicate of `owner`, if it gets one.
    pub fn copy(&self, owner: Handle, key: c_int, value: Opaque) -> Result<Option<Opaque>> {
        let Some(function) = self.copy else { return Ok(None) };
        // There it is a number, and no function.
        #[cfg(abi = "standard")]
        if function as usize == MPI_DUP_FN {
            return Ok(Some(value));
        }
        let (mut copy, mut flag) = (std::ptr::null_mut(), 0);
        // SAFETY: see the module.
        let code =
            unsafe { function(owner, key, self.state.0, value.0, &raw mut copy, &raw mut flag) };
        returned("attribute's copy function", code).map(|()| (flag != 0).then_some(Opaque(copy)))
    }

    pub fn delete(&self, owner: Handle, key: c_int, value: Opaque) -> Result {
        let Some(function) = self.delete else { return Ok(()) };
        // SAFETY: see the module.
        returned("attribute's delete function", unsafe {
            function(owner, key, value.0, self.state.0)
        })
    }
}

/// The callbacks of a generalized request.
pub struct RequestFunctions {
    pub query: MPI_Grequest_query_function,
    pub free: MPI_Grequest_free_function,
    pub cancel: MPI_Grequest_cancel_function,
    pub state: Opaque,
}

impl RequestFunctions {
    pub fn query(&self, status: &mut MPI_Status) -> Result {
        // SAFETY: see the module.
        returned(
            "query_fn",
            self.query.map_or(MPI_SUCCESS, |query| unsafe { query(self.state.0, status) }),
        )
    }

    pub fn free(&self) -> Result {
        // SAFETY: see the module.
        returned("free_fn", self.free.map_or(MPI_SUCCESS, |free| unsafe { free(self.state.0) }))
    }

    pub fn cancel(&self, complete: bool) -> Result {
        // SAFETY: see the module.
        let code = self.cancel.map(|cancel| unsafe { cancel(self.state.0, complete.into()) });
        returned("cancel_fn", code.unwrap_or(MPI_SUCCESS))
    }
}

/// The function of a user-defined reduction.
#[derive(Clone, Copy)]
pub enum OpFunction {
    Int(MPI_User_function),
    Count(MPI_User_function_c),
}

impl OpFunction {
    pub fn apply(self, left: &Buffer, right: &Buffer, datatype: MPI_Datatype) {
        let most = if matches!(self, Self::Int(_)) { c_int::MAX as usize } else { usize::MAX };
        for first in (0..right.count()).step_by(most) {
            let offset = right.datatype().extent() * first as isize;
            let [left_base, right_base] =
                [left, right].map(|of| displaced(of.base(), offset).cast());
            let (count, mut datatype) = (most.min(right.count() - first), datatype);
            // SAFETY: see the module.
            unsafe {
                match self {
                    Self::Int(Some(function)) => {
                        function(left_base, right_base, &mut (count as c_int), &mut datatype)
                    }
                    Self::Count(Some(function)) => {
                        function(left_base, right_base, &mut (count as i64), &mut datatype)
                    }
                    Self::Int(None) | Self::Count(None) => unreachable!("refused by MPI_Op_create"),
                }
            }
        }
    }
}

type ConversionOf<N> = unsafe extern "C-unwind" fn(
    *mut c_void,
    MPI_Datatype,
    N,
    *mut c_void,
    MPI_Offset,
    *mut c_void,
) -> c_int;

/// A data representation's function for one direction.
#[derive(Clone, Copy)]
pub enum Conversion {
    Int(ConversionOf<c_int>),
    Count(ConversionOf<MPI_Count>),
}

impl From<ConversionOf<c_int>> for Conversion {
    fn from(function: ConversionOf<c_int>) -> Self {
        Self::Int(function)
    }
}

impl From<ConversionOf<MPI_Count>> for Conversion {
    fn from(function: ConversionOf<MPI_Count>) -> Self {
        Self::Count(function)
    }
}

/// The callbacks of a data representation.
pub struct DatarepFunctions {
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    pub extent: MPI_Datarep_extent_function,
    pub state: Opaque,
}

impl DatarepFunctions {
    /// The bytes of a predefined type in the file.
    pub fn extent(&self, datatype: MPI_Datatype) -> Result<i64> {
        let mut extent = 0;
        // SAFETY: see the module.
        let code =
            self.extent.map(|function| unsafe { function(datatype, &mut extent, self.state.0) });
        let code = code.expect("refused by MPI_Register_datarep");
        ensure!(
            code == MPI_SUCCESS && extent > 0,
            MPI_ERR_CONVERSION,
            "the dtype_file_extent_fn gave the code {code} and the extent {extent}"
        );
        Ok(extent as i64)
    }

    fn conversion(&self, direction: Direction) -> Option<Conversion> {
        if direction == Direction::Read { self.read } else { self.write }
    }

    /// False for `MPI_CONVERSION_FN_NULL`.
    pub fn converts(&self, direction: Direction) -> bool {
        self.conversion(direction).is_some()
    }

    /// Converts the first `elements` of `data`, which in the file are `bytes`.
    pub fn convert(
        &self,
        direction: Direction,
        data: &Buffer,
        datatype: MPI_Datatype,
        elements: usize,
        bytes: &Buffer,
    ) -> Result {
        let (data, bytes, state) = (data.base().cast(), bytes.base().cast(), self.state.0);
        let code = match (self.conversion(direction), c_int::try_from(elements)) {
            // SAFETY: see the module.
            (Some(Conversion::Int(function)), Ok(count)) => unsafe {
                function(data, datatype, count, bytes, 0, state)
            },
            // SAFETY: see the module.
            (Some(Conversion::Count(function)), _) => unsafe {
                function(data, datatype, elements as i64, bytes, 0, state)
            },
            _ => {
                return Err(error!(
                    MPI_ERR_CONVERSION,
                    "{elements} elements at once need MPI_Register_datarep_c"
                ));
            }
        };
        ensure!(
            code == MPI_SUCCESS,
            MPI_ERR_CONVERSION,
            "the conversion function returned the error code {code}"
        );
        Ok(())
    }
}
