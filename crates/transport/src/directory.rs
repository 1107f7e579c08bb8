//! The one table a host that covers the whole job: where each rank runs, how to reach it, and who
//! has died. The host's ranks map the same memory, so none of them pays for the job's size.
//!
//! The file holds a [`Head`], an [`Entry`] and a word of the death log for each rank, and then the
//! cards. Only the log changes once it is made, and only its maker writes that.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};

use crate::Process;

/// The longest card: what a rank tells the others so that they can reach it.
pub const MAX_CARD: usize = 1024;

/// The number of ranks, and of deaths in the log.
type Head = [u32; 2];
/// A rank's host, its place among that host's ranks, and where its card starts and ends.
type Entry = [u32; 4];

const WORD: usize = size_of::<u32>();
const HEAD_WORDS: usize = size_of::<Head>() / WORD;
const ENTRY_WORDS: usize = size_of::<Entry>() / WORD;

fn words_for(ranks: usize) -> usize {
    HEAD_WORDS + (ENTRY_WORDS + 1) * ranks
}

/// Makes the file from each rank's host and card. Hosts are numbered from zero, with no gaps.
pub fn create_directory(ranks: &[(u32, impl AsRef<[u8]>)]) -> io::Result<OwnedFd> {
    let (mut words, mut cards) = (vec![ranks.len() as u32, 0], Vec::new());
    let mut residents = vec![0; ranks.len()];
    for (host, card) in ranks {
        let (card, start) = (card.as_ref(), cards.len() as u32);
        let place = residents.get_mut(*host as usize).filter(|_| card.len() <= MAX_CARD);
        let place = place.ok_or(io::ErrorKind::InvalidInput)?;
        cards.extend_from_slice(card);
        words.extend([*host, *place, start, cards.len() as u32]);
        *place += 1;
    }
    words.resize(words_for(ranks.len()), 0);
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = std::fs::File::from(rustix::fs::memfd_create("muster-directory", flags)?);
    file.write_all(&Vec::from_iter(words.into_iter().flat_map(u32::to_ne_bytes).chain(cards)))?;
    // A file that cannot shrink cannot raise SIGBUS.
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
    Ok(file.into())
}

/// A mapping of the directory.
pub struct Directory {
    base: NonNull<u8>,
    len: usize,
    ranks: usize,
}

// SAFETY: the mapping belongs to no thread. What changes in it is atomic.
unsafe impl Send for Directory {}
// SAFETY: as above.
unsafe impl Sync for Directory {}

impl Directory {
    /// Maps a file that [`create_directory`] made.
    pub fn map(file: impl AsFd) -> io::Result<Self> {
        let mut ranks = [0; WORD];
        rustix::io::pread(&file, &mut ranks, 0)?;
        let ranks = u32::from_ne_bytes(ranks) as usize;
        let len = rustix::fs::fstat(&file)?.st_size as usize;
        if len < words_for(ranks) * WORD {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the job's directory is cut"));
        }
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address that the kernel chooses, disturbs no memory.
        let base = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), len, protection, MapFlags::SHARED, file, 0)?
        };
        Ok(Self { base: NonNull::new(base.cast()).expect("mmap gave null"), len, ranks })
    }

    #[inline]
    fn words(&self) -> &[AtomicU32] {
        // SAFETY: `map` checked that the file holds this many, and a mapping is aligned.
        unsafe { std::slice::from_raw_parts(self.base.as_ptr().cast(), words_for(self.ranks)) }
    }

    #[inline]
    fn field(&self, rank: Process, field: usize) -> usize {
        assert!(rank.index() < self.ranks, "the rank is outside the job");
        self.words()[HEAD_WORDS + ENTRY_WORDS * rank.index() + field].load(Ordering::Relaxed) as _
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> usize {
        self.ranks
    }

    #[inline]
    pub fn host(&self, rank: Process) -> u32 {
        self.field(rank, 0) as u32
    }

    /// How many lower ranks share its host.
    #[inline]
    pub fn local_index(&self, rank: Process) -> usize {
        self.field(rank, 1)
    }

    /// Empty for a rank that died before it gave one.
    pub fn card(&self, rank: Process) -> &[u8] {
        let start = words_for(self.ranks) * WORD;
        // SAFETY: the rest of the mapping holds the cards, which nobody writes.
        let cards =
            unsafe { std::slice::from_raw_parts(self.base.as_ptr().add(start), self.len - start) };
        &cards[self.field(rank, 2)..self.field(rank, 3)]
    }

    fn log(&self) -> &[AtomicU32] {
        &self.words()[HEAD_WORDS + ENTRY_WORDS * self.ranks..]
    }

    /// Logs a death. One thread of one process calls this, at most once for each rank.
    pub fn declare_dead(&self, rank: Process) {
        let deaths = self.words()[1].load(Ordering::Relaxed);
        self.log()[deaths as usize].store(rank.0, Ordering::Relaxed);
        self.words()[1].store(deaths + 1, Ordering::Release);
    }

    /// The death that follows the first `seen`, if there is one yet.
    #[inline]
    pub fn death(&self, seen: usize) -> Option<Process> {
        let deaths = self.words()[1].load(Ordering::Acquire) as usize;
        (seen < deaths).then(|| Process(self.log()[seen].load(Ordering::Relaxed)))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: everything that points into the mapping borrows `self`.
        _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_mapping_sees_places_cards_and_deaths() {
        let file = create_directory(&[(0, "a"), (1, ""), (0, "ccc"), (1, "dd")]).unwrap();
        let [maker, reader] = [(); 2].map(|()| Directory::map(&file).unwrap());
        let row = |rank| (reader.host(rank), reader.local_index(rank), reader.card(rank));
        assert_eq!(
            [0, 1, 2, 3].map(Process).map(row),
            [(0, 0, &b"a"[..]), (1, 0, b""), (0, 1, b"ccc"), (1, 1, b"dd")]
        );
        [3, 1].map(Process).into_iter().for_each(|rank| maker.declare_dead(rank));
        assert_eq!([0, 1, 2].map(|n| reader.death(n)), [Some(Process(3)), Some(Process(1)), None]);
    }

    #[test]
    fn an_overlong_card_or_a_host_beyond_the_job_is_refused() {
        assert!(create_directory(&[(0, [0; MAX_CARD + 1])]).is_err());
        assert!(create_directory(&[(1, "")]).is_err());
    }
}
