//! Reads what the dynamic loader wrote under `LD_DEBUG=files`: one file for each process.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Those that may be loaded from beside the library.
const BINDINGS: [&str; 2] = [muster_spec::FORTRAN_SONAME, muster_spec::CXX_SONAME];

/// Fails unless the records in `directory` whose names begin with `stem` show that `library` was
/// initialised, and no other MPI library.
pub fn prove(directory: &Path, stem: &str, library: &Path) -> Result<()> {
    let library = library.canonicalize()?;
    let mut loaded = false;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_name().to_string_lossy().starts_with(stem) {
            continue;
        }
        for path in mpi_libraries(&String::from_utf8_lossy(&fs::read(entry.path())?)) {
            let real = path.canonicalize().with_context(|| path.display().to_string())?;
            let is_binding = BINDINGS.iter().any(|name| real == library.with_file_name(name));
            ensure!(real == library || is_binding, "it loaded {}", path.display());
            loaded |= real == library;
        }
    }
    ensure!(loaded, "the loader has no record of {}", library.display());
    Ok(())
}

fn mpi_libraries(record: &str) -> impl Iterator<Item = &Path> {
    let paths = record.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1));
    paths.map(Path::new).filter(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libmpi"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on rank 1, given records as pairs of a file's name and a library's.
    fn verdict(records: &[(&str, &str)]) -> Result<(), String> {
        let temporary = tempfile::tempdir().unwrap();
        let directory = temporary.path();
        for library in ["libmpi.so.12", "libmpi.so.40", "libc.so.6"] {
            fs::write(directory.join(library), "").unwrap();
        }
        let ours = directory.join("libmpi.so.12");
        std::os::unix::fs::symlink(&ours, directory.join("libmpich.so.12")).unwrap();
        for (name, library) in records {
            let line = format!("  77:\tcalling init: {}\n", directory.join(library).display());
            fs::write(directory.join(name), line).unwrap();
        }
        prove(directory, "loader.1.", &ours).map_err(|error| error.to_string())
    }

    #[test]
    fn our_library_counts_under_any_of_its_names() {
        for name in ["libmpi.so.12", "libmpich.so.12"] {
            assert_eq!(verdict(&[("loader.1.77", name), ("loader.1.78", "libc.so.6")]), Ok(()));
        }
    }

    #[test]
    fn a_rank_needs_a_record_of_its_own() {
        let records = [("loader.1.77", "libc.so.6"), ("loader.10.78", "libmpi.so.12")];
        assert!(verdict(&records).unwrap_err().contains("no record"));
    }

    #[test]
    fn another_mpi_beside_ours_fails() {
        let records = [("loader.1.77", "libmpi.so.12"), ("loader.1.78", "libmpi.so.40")];
        assert!(verdict(&records).unwrap_err().ends_with("libmpi.so.40"));
    }
}
