//! MPICH's extensions for GPUs, which programs bind though they do not use them.

use super::prelude::*;

/// Buffers are host memory only.
pub fn x_gpu_query_support(gpu_type: Arg<c_int>, is_supported: Out<c_int>) -> Result {
    let (kinds, kind) =
        ([MPIX_GPU_SUPPORT_CUDA, MPIX_GPU_SUPPORT_ZE, MPIX_GPU_SUPPORT_HIP], gpu_type.get());
    ensure!(kinds.contains(&kind), MPI_ERR_ARG, "gpu_type is {kind}, which is no kind of GPU");
    is_supported.put(x_query_cuda_support())
}

pub fn x_query_cuda_support() -> c_int {
    false.into()
}

pub use {x_query_cuda_support as x_query_hip_support, x_query_cuda_support as x_query_ze_support};

fn no_stream() -> Result {
    Err(error!(MPI_ERR_UNSUPPORTED_OPERATION, "it needs a GPU stream, and Muster has none"))
}

pub fn x_isend_enqueue<B>(
    _buf: B,
    _count: Count,
    _datatype: TypeArg,
    _peer: Arg<c_int>,
    _tag: Arg<c_int>,
    _comm: CommArg,
    _request: Out<MPI_Request>,
) -> Result {
    no_stream()
}

pub use x_isend_enqueue as x_irecv_enqueue;

pub fn x_waitall_enqueue(
    _count: Arg<c_int>,
    _requests: Arg<*mut MPI_Request>,
    _statuses: StatusArg,
) -> Result {
    no_stream()
}
