//! An open file, and the calls that change how it is seen.

use std::path::PathBuf;
use std::sync::Arc;

use muster_engine::{Comm, Engine, Group};
use parking_lot::Mutex;

use crate::arrangement::Arrangement;
use crate::disk::Disk;
use crate::domains::in_use;
use crate::error::require;
use crate::hints::Switch;
use crate::shared::SharedPointer;
use crate::turn::Turns;
use crate::verdict::{agree, agree_with_remark};
use crate::{Amode, FileSystem, Hints, Result, Stage, Storage, View};

pub(crate) struct State {
    pub view: View,
    /// The individual file pointer, in etypes.
    pub position: u64,
    pub atomic: bool,
    pub arrangement: Arc<Arrangement>,
}

/// Where a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Set,
    Current,
    End,
}

/// Each collective call takes its arguments as a `Result`. A rank whose own are wrong still takes
/// part, so that the others get its error and are not left waiting.
pub struct File {
    pub(crate) engine: Arc<Engine>,
    /// A [fragile](Engine::make_fragile) duplicate that nothing else uses.
    pub(crate) comm: Arc<Comm>,
    pub(crate) system: Arc<dyn FileSystem>,
    pub(crate) disk: Arc<Disk>,
    name: PathBuf,
    pub(crate) amode: Amode,
    pub(crate) state: Mutex<State>,
    pub(crate) shared: Arc<SharedPointer>,
    pub(crate) turns: Turns,
    pub(crate) stages: Arc<Mutex<[Stage; 2]>>,
}

impl File {
    #[expect(clippy::too_many_arguments, reason = "they are its fields")]
    pub(crate) fn new(
        engine: &Arc<Engine>,
        comm: &Arc<Comm>,
        system: Arc<dyn FileSystem>,
        disk: Arc<Disk>,
        name: PathBuf,
        amode: Amode,
        arrangement: Arrangement,
        position: u64,
        shared: Arc<SharedPointer>,
    ) -> Self {
        let state = State {
            view: View::default(),
            position,
            atomic: false,
            arrangement: arrangement.into(),
        };
        let (engine, comm, state) = (Arc::clone(engine), Arc::clone(comm), state.into());
        Self {
            engine,
            comm,
            system,
            disk,
            name,
            amode,
            state,
            shared,
            turns: Turns::default(),
            stages: Arc::default(),
        }
    }

    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// As the program gave it.
    pub fn name(&self) -> String {
        self.comm.venue().name
    }

    pub fn view(&self) -> View {
        self.state.lock().view.clone()
    }

    pub fn size(&self) -> Result<u64> {
        self.disk.size()
    }

    pub fn is_atomic(&self) -> bool {
        self.state.lock().atomic
    }

    /// What is in force, as `MPI_File_get_info` gives it.
    pub fn hints(&self) -> Hints {
        let State { arrangement, atomic, .. } = &*self.state.lock();
        let Arrangement { tuning, aggregators, config_list, .. } = &**arrangement;
        let stripes = arrangement.layout().last().map(|last| last.stripes).unwrap_or_default();
        // In atomic mode each rank moves its own bytes, under its own lock.
        let buffering =
            |switch: Switch| if *atomic { Switch::Disable } else { switch }.name().into();
        let mut hints = vec![
            ("filename", self.name.display().to_string()),
            ("collective_buffering", (tuning.buffers() && !atomic).to_string()),
            ("cb_buffer_size", tuning.cb_buffer_size.to_string()),
            ("cb_nodes", in_use(aggregators.len() as u64, stripes).to_string()),
            ("cb_config_list", config_list.clone()),
            ("romio_cb_read", buffering(tuning.cb_read)),
            ("romio_cb_write", buffering(tuning.cb_write)),
            ("romio_ds_read", tuning.ds_read.name().into()),
            // It would write bytes that the program has not named.
            ("romio_ds_write", Switch::Disable.name().into()),
        ];
        let striping = [("striping_unit", stripes.size), ("striping_factor", stripes.count)];
        hints.extend(
            striping.into_iter().filter(|it| it.1 > 0).map(|(key, it)| (key, it.to_string())),
        );
        Hints(hints.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// Once all ranks have come with sound arguments, and all with the same `words`.
    async fn meet<R>(
        &self,
        own: Result<R>,
        words: impl Fn(&R) -> [u64; 2],
        name: &str,
    ) -> Result<R> {
        let ours = own.as_ref().map(words).unwrap_or_default();
        let all = self.engine.gather_words(&self.comm, &ours).await;
        let checked = own.and_then(|value| {
            require!(
                all?.chunks(2).all(|it| it == ours),
                NotSame,
                "{name} is not the same on all ranks"
            );
            Ok(value)
        });
        agree(&self.engine, &self.comm, checked).await
    }

    /// Rank 0 acts, and nobody leaves before it has.
    async fn at_rank_0(&self, act: impl FnOnce() -> Result) -> Result {
        agree(&self.engine, &self.comm, if self.comm.rank() == 0 { act() } else { Ok(()) }).await
    }

    /// Closes a call that may have brought hints, and in which rank 0 may `act`.
    async fn revise(&self, hints: &Hints, any_has_hints: bool, act: impl FnOnce()) -> Result {
        let (engine, comm) = (&*self.engine, &*self.comm);
        let mut arrangement = Arc::clone(&self.state.lock().arrangement);
        let mut revised = Ok(());
        if any_has_hints {
            let changed = Arc::make_mut(&mut arrangement);
            revised = changed.revise(engine, comm, &*self.system, self.disk.kind, hints).await;
        }
        act();
        agree(engine, comm, revised).await?;
        self.state.lock().arrangement = arrangement;
        Ok(())
    }

    pub async fn set_info(&self, hints: Result<Hints>) -> Result {
        let _turn = self.turns.take(&self.engine).await?;
        let hints = agree(&self.engine, &self.comm, hints).await?;
        self.revise(&hints, true, || {}).await
    }

    pub async fn set_view(&self, arguments: Result<(View, Hints)>) -> Result {
        let _turn = self.turns.take(&self.engine).await?;
        let arguments = arguments.and_then(|(view, hints)| {
            require!(
                view.is_writable || !self.amode.write,
                Io,
                "the view of a file that is open for writing must neither overlap nor go back"
            );
            Ok((view, hints))
        });
        let has_hints = arguments.as_ref().is_ok_and(|(_, hints)| !hints.0.is_empty());
        let ((view, hints), any_has_hints) =
            agree_with_remark(&self.engine, &self.comm, arguments, has_hints).await?;
        self.revise(&hints, any_has_hints, || self.shared.set_here(0)).await?;
        let mut state = self.state.lock();
        (state.view, state.position) = (view, 0);
        Ok(())
    }

    /// `MPI_DISPLACEMENT_CURRENT`: where the shared pointer is once all ranks have come.
    pub async fn current_displacement(&self) -> Result<u64> {
        let _turn = self.turns.take(&self.engine).await?;
        let view = self.view();
        agree(&self.engine, &self.comm, Ok(())).await?;
        let position = agree(&self.engine, &self.comm, self.shared.advance(0).await).await?;
        view.byte_offset(position)
    }

    pub async fn set_atomicity(&self, atomic: bool) -> Result {
        let _turn = self.turns.take(&self.engine).await?;
        self.meet(Ok(atomic), |&atomic| [atomic.into(), 0], "flag").await?;
        self.state.lock().atomic = atomic;
        Ok(())
    }

    pub async fn sync(&self) -> Result {
        let _turn = self.turns.take(&self.engine).await?;
        agree(&self.engine, &self.comm, self.disk.sync()).await
    }

    pub(crate) fn check_writable(&self) -> Result {
        require!(self.amode.write, ReadOnly, "the file was opened with MPI_MODE_RDONLY");
        Ok(())
    }

    pub(crate) fn check_seekable(&self) -> Result {
        require!(
            !self.amode.sequential,
            UnsupportedOperation,
            "the file was opened with MPI_MODE_SEQUENTIAL"
        );
        Ok(())
    }

    async fn resize(
        &self,
        size: Result<u64>,
        resize: fn(&dyn Storage, u64) -> std::io::Result<()>,
    ) -> Result {
        let _turn = self.turns.take(&self.engine).await?;
        let size = self.check_writable().and(self.check_seekable()).and(size);
        let size = self.meet(size, |&size| [size, 0], "size").await?;
        self.at_rank_0(|| self.disk.resize(size, resize)).await
    }

    pub async fn set_size(&self, size: Result<u64>) -> Result {
        self.resize(size, |storage, size| storage.set_size(size)).await
    }

    pub async fn preallocate(&self, size: Result<u64>) -> Result {
        self.resize(size, |storage, size| if size > 0 { storage.allocate(size) } else { Ok(()) })
            .await
    }

    fn sought(&self, view: &View, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        let start = match whence {
            Whence::Set => 0,
            Whence::Current => current,
            Whence::End => view.end(self.size()?),
        };
        let target = i128::from(start) + i128::from(offset);
        require!(
            (0..=i64::MAX.into()).contains(&target),
            Arg,
            "there is no position {target} in a file"
        );
        Ok(target as u64)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result {
        self.check_seekable()?;
        let mut state = self.state.lock();
        state.position = self.sought(&state.view, state.position, offset, whence)?;
        Ok(())
    }

    pub fn position(&self) -> Result<u64> {
        self.check_seekable().map(|()| self.state.lock().position)
    }

    pub async fn seek_shared(&self, arguments: Result<(i64, Whence)>) -> Result {
        let _turn = self.turns.take(&self.engine).await?;
        let words = |&(offset, whence): &(i64, Whence)| [offset as u64, whence as u64];
        let arguments = self.check_seekable().and(arguments);
        let (offset, whence) = self.meet(arguments, words, "offset or whence").await?;
        let seek = || self.sought(&self.view(), self.shared.advance_here(0), offset, whence);
        self.at_rank_0(|| seek().map(|target| self.shared.set_here(target))).await
    }

    pub async fn shared_position(&self) -> Result<u64> {
        self.shared.advance(0).await
    }
}
