//! Making windows. Each is made at all members or at none, unless one dies.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::epoch::{Access, AtomicState, Epoch};
use super::mapping::{Extent, Mapping, host_memory};
use super::place::Exposed;
use super::sharing::Letterbox;
use super::{Error, Part, Result, Window, server};
use crate::{Comm, Engine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// What a window may use besides messages.
#[derive(Clone, Copy, Debug)]
pub struct Means {
    /// An allocated window on one host may be mapped by all members.
    pub mapping: bool,
    /// The kernel may copy into another member. After a death that one may have freed the memory.
    pub cross_memory_attach: bool,
}

/// One member's arguments to an allocation.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub size: usize,
    pub disp_unit: usize,
    /// A power of two.
    pub alignment: usize,
    /// All members must be able to load from all parts.
    pub is_shared: bool,
    /// Each part must begin where the one before it ends.
    pub is_contiguous: bool,
}

/// Parts that need not adjoin share no cache line.
const APART: usize = 128;

/// A window's memory, and each part's base, size and displacement unit.
type Memory = (Mapping, Vec<[usize; 3]>);

struct Builder<'a> {
    engine: &'a Arc<Engine>,
    comm: Arc<Comm>,
}

impl Window {
    /// # Safety
    /// The memory stays readable and writable until the window is freed.
    pub unsafe fn create(
        engine: &Arc<Engine>,
        comm: &Comm,
        (base, size, disp_unit): (*mut u8, usize, usize),
        means: Means,
    ) -> Result<Self> {
        let part = |_| [base.expose_provenance(), size, disp_unit];
        Builder::build(engine, comm, Flavor::Create, means, |it| it.apart(0, 1, part))
    }

    pub fn create_dynamic(engine: &Arc<Engine>, comm: &Comm) -> Result<Self> {
        // Only the target knows what it has attached.
        let means = Means { mapping: false, cross_memory_attach: false };
        Builder::build(engine, comm, Flavor::Dynamic, means, |it| it.apart(0, 1, |_| [0, 0, 1]))
    }

    pub fn allocate(
        engine: &Arc<Engine>,
        comm: &Comm,
        own: Allocation,
        means: Means,
    ) -> Result<Self> {
        let flavor = if own.is_shared { Flavor::Shared } else { Flavor::Allocate };
        Builder::build(engine, comm, flavor, means, |builder| {
            if comm.size() > 1 {
                match builder.together(own, means.mapping || own.is_shared) {
                    Err(Error::NotShared(_)) if !own.is_shared => {}
                    result => return result,
                }
            }
            builder.apart(own.size, own.alignment, |base| [base, own.size, own.disp_unit])
        })
    }
}

impl<'a> Builder<'a> {
    fn build(
        engine: &'a Arc<Engine>,
        parent: &Comm,
        flavor: Flavor,
        means: Means,
        arrange: impl FnOnce(&Self) -> Result<Memory>,
    ) -> Result<Window> {
        let builder = Self { engine, comm: engine.block_on(engine.dup(parent))? };
        builder.comm.set_role(crate::Role::Window);
        let made = arrange(&builder).and_then(|(mapping, parts)| {
            let is_mapped = mapping.controls().len() == parts.len();
            let attached = (flavor == Flavor::Dynamic).then(Default::default);
            let exposed = Arc::new(Exposed { mapping, attached });
            let server = (!is_mapped).then(|| server::start(engine, &builder.comm, &exposed));
            Ok((exposed, parts, server.transpose()?))
        });
        let comm = builder.comm;
        let (exposed, parts, server) = match made {
            Ok(made) => made,
            Err(error) => {
                // Members that have got their window must not wait for this one.
                if matches!(error, Error::Engine(_)) {
                    engine.revoke(&comm);
                }
                engine.free(comm);
                return Err(error);
            }
        };
        let part = |[base, size, disp_unit]: [usize; 3]| Part {
            base,
            size,
            disp_unit,
            access: AtomicState::new(Access::None),
        };
        let is_one_job = comm.group().processes().all(|it| engine.world().group().contains(it));
        let window = Window {
            engine: Arc::clone(engine),
            may_attach: means.cross_memory_attach && is_one_job,
            parts: parts.into_iter().map(part).collect(),
            origin: Default::default(),
            epoch: AtomicState::new(Epoch::None),
            locks: 0.into(),
            active: Default::default(),
            fetching: Default::default(),
            polls: 0.into(),
            comm,
            flavor,
            exposed,
            server,
        };
        engine.with(|state| state.comms[window.comm.slot].locks = Some(window.lock_list()));
        Ok(window)
    }

    fn gather<const N: usize>(&self, words: [u64; N]) -> Result<Vec<[u64; N]>> {
        let all = self.engine.block_on(self.engine.gather_words(&self.comm, &words))?;
        Ok(all.as_chunks().0.to_vec())
    }

    /// Each member has `size` bytes of its own, and `part` describes its part by their address.
    fn apart(
        &self,
        size: usize,
        alignment: usize,
        part: impl FnOnce(usize) -> [usize; 3],
    ) -> Result<Memory> {
        let alignment = alignment.max(rustix::param::page_size());
        let mapping = Mapping::new(Extent { controls: 1, data: size, alignment }, None);
        let (host, taken) = (self.engine.host_in(&self.comm).into(), size as u64);
        let [base, size, unit] =
            part(mapping.as_ref().map_or(0, Mapping::data)).map(|it| it as u64);
        let all =
            self.gather([base, size, unit, mapping.is_err().into(), host, taken, host_memory()])?;
        // Parts that each fit may not fit their host together.
        let mut sums = FxHashMap::<u64, u128>::default();
        for (rank, &[_, size, _, failed, host, taken, most]) in all.iter().enumerate() {
            let sum = sums.entry(host).or_default();
            *sum += u128::from(taken);
            if failed != 0 || *sum > most.into() {
                return Err(Error::NoMemory { rank, size: size.into() });
            }
        }
        let parts = all.iter().map(|&[base, size, unit, ..]| [base, size, unit].map(|it| it as _));
        Ok((mapping.expect("no member has failed"), parts.collect()))
    }

    /// All members map one file.
    fn together(&self, own: Allocation, is_willing: bool) -> Result<Memory> {
        let letterbox = is_willing.then(Letterbox::open).and_then(io::Result::ok);
        let [name, password] = letterbox.as_ref().map_or([0; 2], |it| it.address);
        let step = if own.is_contiguous { 1 } else { own.alignment.max(APART) };
        let [size, unit, alignment, step] =
            [own.size, own.disp_unit, own.alignment, step].map(|it| it as u64);
        let all = self.gather([
            size,
            unit,
            alignment,
            step,
            self.engine.host_in(&self.comm).into(),
            name,
            password,
        ])?;
        let [_, _, _, _, first_host, ..] = all[0];
        for (rank, &[.., host, name, _]) in all.iter().enumerate() {
            let lack =
                if host != first_host { "is on another host than rank 0" } else { "has no socket" };
            if host != first_host || name == 0 {
                return Err(Error::NotShared(format!("rank {rank} {lack}")));
            }
        }
        let (mut end, mut most, mut offsets) = (0_u128, rustix::param::page_size(), Vec::new());
        for &[size, _, alignment, step, ..] in &all {
            offsets.push(end.next_multiple_of(step.into()));
            (end, most) =
                (offsets[offsets.len() - 1] + u128::from(size), most.max(alignment as usize));
        }
        let extent = Extent {
            controls: all.len(),
            data: end.try_into().unwrap_or(usize::MAX),
            alignment: most,
        };
        let address_of = |rank: usize| [all[rank][5], all[rank][6]];
        let letterbox = letterbox.expect("every member has one");
        let file =
            letterbox.share((self.engine, &self.comm), address_of, || extent.create_file())?;
        let mapping = file.and_then(|file| Mapping::new(extent, Some(file.as_fd())));
        let mapping = self.agree(mapping, end)?;
        let part = |(&[size, unit, _, step, ..], offset): (&[u64; 7], u128)| {
            // An empty part has a place only among parts that adjoin.
            let base = if size > 0 || step == 1 { mapping.data() + offset as usize } else { 0 };
            [base, size as usize, unit as usize]
        };
        let parts = all.iter().zip(offsets).map(part).collect();
        Ok((mapping, parts))
    }

    /// The lowest rank that has failed decides the error of all.
    fn agree(&self, mapping: io::Result<Mapping>, size: u128) -> Result<Mapping> {
        use io::ErrorKind::{OutOfMemory, StorageFull};
        let is_memory =
            mapping.as_ref().is_err_and(|it| matches!(it.kind(), OutOfMemory | StorageFull));
        let all = self.gather([mapping.is_err().into(), is_memory.into()])?;
        match (all.iter().position(|&[failed, _]| failed != 0), mapping) {
            (None, mapping) => Ok(mapping.expect("no member has failed")),
            (Some(rank), _) if all[rank][1] != 0 => Err(Error::NoMemory { rank, size }),
            (Some(rank), Err(cause)) if rank == self.comm.rank() => {
                Err(Error::NotShared(cause.to_string()))
            }
            (Some(rank), _) => {
                Err(Error::NotShared(format!("rank {rank} cannot map it or pass it on")))
            }
        }
    }
}
