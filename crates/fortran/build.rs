//! Makes this package into `libmpifort.so.12`.

fn main() -> std::io::Result<()> {
    muster_spec::fortran_build_script()
}
