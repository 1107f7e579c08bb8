//! Opening, closing and deleting files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_engine::coll::Collective;
use muster_engine::{Comm, Engine, Role};

use crate::arrangement::Arrangement;
use crate::disk::{Disk, failure};
use crate::error::require;
use crate::shared::SharedPointer;
use crate::verdict::{agree, first_bytes};
use crate::{Class, Error, File, FileSystem, Hints, Kind, OpenFlags, Result, layout};

/// An access mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amode {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub append: bool,
    pub sequential: bool,
}

impl Amode {
    fn check(self) -> Result {
        let Self { read, write, create, exclusive, sequential, .. } = self;
        require!(
            write || !create && !exclusive,
            Amode,
            "a file that is only read cannot be created"
        );
        require!(
            !(sequential && read && write),
            Amode,
            "a sequential file is either read or written"
        );
        Ok(())
    }

    fn bits(self) -> u64 {
        let Self { read, write, create, exclusive, delete_on_close, append, sequential } = self;
        let all = [read, write, create, exclusive, delete_on_close, append, sequential];
        all.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag))
    }
}

/// The arguments of `MPI_File_open`.
#[derive(Clone, Debug)]
pub struct Opening {
    /// It may begin with the kind of its file system, as in `lustre:/scratch/data`.
    pub name: PathBuf,
    pub amode: Amode,
    pub hints: Hints,
}

/// The path is absolute, so that it outlasts a change of directory.
fn resolve(name: &Path) -> Result<(PathBuf, Option<Kind>)> {
    let prefixes = [("ufs:", Kind::Plain), ("nfs:", Kind::Nfs), ("lustre:", Kind::Lustre)];
    let strip = |(prefix, kind): (&str, Kind)| {
        let (head, rest) = name.as_os_str().as_bytes().split_at_checked(prefix.len())?;
        let rest = Path::new(std::ffi::OsStr::from_bytes(rest));
        head.eq_ignore_ascii_case(prefix.as_bytes()).then_some((rest, Some(kind)))
    };
    let (path, kind) = prefixes.into_iter().find_map(strip).unwrap_or((name, None));
    let bad = |cause| Error::refused(Class::BadFile, format!("{name:?} is no file name: {cause}"));
    Ok((std::path::absolute(path).map_err(bad)?, kind))
}

/// `MPI_File_delete`. `rank` is only for the error.
pub fn delete(system: &dyn FileSystem, name: &Path, rank: usize) -> Result {
    let (path, _) = resolve(name)?;
    system.delete(&path).map_err(|cause| failure(rank, cause, "deleting", &path))
}

impl File {
    /// Collective over the intracommunicator `parent`, also for a rank whose arguments are wrong.
    pub async fn open(
        engine: &Arc<Engine>,
        system: Arc<dyn FileSystem>,
        parent: &Comm,
        opening: Result<Opening>,
    ) -> Result<Arc<Self>> {
        let comm = engine.dup(parent).await?;
        engine.make_fragile(&comm);
        comm.set_role(Role::File);
        opening.iter().for_each(|it| comm.set_name(it.name.as_os_str().as_encoded_bytes()));
        // The duplication may have failed on some ranks, and an agreement would wait for those.
        let opened = match engine.run_collective(parent, &Collective::Barrier).await {
            Ok(()) => Self::open_on(engine, system, &comm, opening).await,
            Err(error) => {
                engine.revoke(&comm);
                Err(error.into())
            }
        };
        opened.inspect_err(|_| engine.free(comm))
    }

    async fn open_on(
        engine: &Arc<Engine>,
        system: Arc<dyn FileSystem>,
        comm: &Arc<Comm>,
        opening: Result<Opening>,
    ) -> Result<Arc<Self>> {
        let amodes =
            engine.gather_words(comm, &[opening.as_ref().map_or(0, |it| it.amode.bits())]).await;
        let checked = opening.and_then(|opening| {
            opening.amode.check()?;
            let is_same = amodes?.iter().all(|&bits| bits == opening.amode.bits());
            require!(is_same, NotSame, "amode is not the same on all ranks");
            Ok((resolve(&opening.name)?, opening))
        });
        let ((path, kind), Opening { name, amode, hints }) = agree(engine, comm, checked).await?;

        // Only rank 0 creates it, so that an exclusive creation succeeds.
        let (rank, kind) = (comm.rank(), kind.unwrap_or_else(|| system.kind(&path)));
        let open = |is_first: bool| {
            let flags = OpenFlags {
                read: amode.read,
                write: amode.write,
                create: is_first && amode.create,
                exclusive: is_first && amode.create && amode.exclusive,
                permissions: hints.permissions().unwrap_or(0o666),
                stripes: hints.stripes().filter(|_| kind == Kind::Lustre),
            };
            system.open(&path, flags).map_err(|cause| failure(rank, cause, "opening", &path))
        };
        let first = agree(engine, comm, (rank == 0).then(|| open(true)).transpose()).await?;
        let disk = first.map_or_else(|| open(false), Ok);
        let disk = agree(engine, comm, disk).await?;
        let disk = Arc::new(Disk::new(disk, path, kind, rank, amode.read));

        let made = async {
            let attribute =
                (rank == 0 && kind == Kind::Lustre).then(|| disk.storage.lustre_layout());
            let attribute =
                first_bytes(engine, comm, &attribute.flatten().unwrap_or_default()).await?;
            let mut arrangement = Arrangement::new(layout::parse(&attribute));
            arrangement.revise(engine, comm, &*system, kind, &hints).await?;
            let start = if amode.append { disk.size()? } else { 0 };
            Ok((arrangement, start, SharedPointer::start(engine, comm, start)?))
        };
        let made = made.await;
        let shared = made.as_ref().ok().map(|(.., shared)| Arc::clone(shared));
        let (arrangement, start, shared) = agree(engine, comm, made)
            .await
            .inspect_err(|_| shared.iter().for_each(|it| it.stop()))?;
        Ok(Arc::new(Self::new(engine, comm, system, disk, name, amode, arrangement, start, shared)))
    }

    /// Collective. Whatever it returns, the file is closed once it has been dropped.
    pub async fn close(&self) -> Result {
        let (engine, comm) = (&*self.engine, &*self.comm);
        let _turn = self.turns.take(engine).await?;
        let lasts = !self.amode.delete_on_close;
        let synced = agree(engine, comm, if lasts { self.disk.sync() } else { Ok(()) }).await;
        self.shared.stop();
        let mut deleted = Ok(());
        if !lasts {
            // The first survivor, so that the death of rank 0 leaves no file behind.
            let (dead, me) = (engine.failed(comm), comm.rank());
            if (0..me).all(|rank| dead.contains(comm.group().process(rank))) {
                deleted = self
                    .system
                    .delete(&self.disk.path)
                    .map_err(|it| self.disk.failure(it, "deleting"));
            }
            deleted = agree(engine, comm, deleted).await;
        }
        engine.free(Arc::clone(&self.comm));
        synced.and(deleted)
    }
}
