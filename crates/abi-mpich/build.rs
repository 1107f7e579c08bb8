//! Makes `capi` into `libmpi.so.12`.

fn main() -> std::io::Result<()> {
    muster_spec::build_script(muster_spec::Abi::Mpich)
}
