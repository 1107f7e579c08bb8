//! Makes `capi` into `libmpi_abi.so.1`.

fn main() -> std::io::Result<()> {
    muster_spec::build_script(muster_spec::Abi::Standard)
}
