//! Collectives on a few numbers of the library's own, as for making communicators.

use muster_datatype::{Kernel, Op};
use zerocopy::IntoBytes;

use super::{Call, Exchange, Reduction, Signature, allgather, alltoall, bcast, inter, reduce};
use crate::{Blocks, Buffer, Comm, Engine, Result};

const WORDS: Signature = Signature::of(Call::Words);

/// Each counts as a blocking collective on an intracommunicator.
impl Engine {
    /// The words of every rank, in rank order.
    pub async fn gather_words(&self, comm: &Comm, words: &[u64]) -> Result<Vec<u64>> {
        Exchange::next(self, comm, WORDS).gather_words(words).await
    }

    /// The words that `root` gives. The others give as many.
    pub async fn share_words(&self, comm: &Comm, root: usize, words: &[u64]) -> Result<Vec<u64>> {
        Exchange::next(self, comm, WORDS).share_words(root, words, words.len()).await
    }

    /// The `len` bytes that `root` gives.
    pub async fn share_bytes(
        &self,
        comm: &Comm,
        root: usize,
        bytes: &[u8],
        len: usize,
    ) -> Result<Vec<u8>> {
        let mut words = vec![0u64; len.div_ceil(8)];
        if root == comm.rank() {
            words.as_mut_bytes()[..len].copy_from_slice(bytes);
        }
        Ok(self.share_words(comm, root, &words).await?.as_bytes()[..len].to_vec())
    }

    /// Gives each rank its list of `outgoing`, and returns all that came, in rank order. It counts
    /// as two collectives.
    pub async fn deliver_words(&self, comm: &Comm, outgoing: &[Vec<u64>]) -> Result<Vec<u64>> {
        let counts = Vec::from_iter(outgoing.iter().map(|words| words.len() as u64));
        let mut x = Exchange::next(self, comm, WORDS);
        let (send, recv) = (x.scratch.words(&counts)?, x.scratch.words(&counts)?);
        let each = |all: &Buffer| Blocks::Equal { all: all.clone(), each: 1 };
        let result = alltoall::alltoall(&mut x, Some(&each(&send)), &each(&recv)).await;
        let expected = x.read_words(result, &recv).await?;
        drop(x);

        let x = &mut Exchange::next(self, comm, WORDS);
        let send = x.scratch.words(&outgoing.concat())?;
        let recv = x.scratch.words(&vec![0; expected.iter().sum::<u64>() as usize])?;
        let cut = |all, counts: Vec<u64>| {
            reduce::cut(all, &Vec::from_iter(counts.into_iter().map(|count| count as usize)))
        };
        let result = alltoall::alltoall(x, Some(&cut(&send, counts)), &cut(&recv, expected)).await;
        x.read_words(result, &recv).await
    }
}

impl Exchange<'_> {
    /// The words in `buffer`, if the collective that filled it has succeeded.
    async fn read_words(&mut self, result: Result<()>, buffer: &Buffer) -> Result<Vec<u64>> {
        self.finish(result).await?;
        let mut words = vec![0; buffer.count()];
        buffer.read(words.as_mut_bytes());
        Ok(words)
    }

    /// The smallest of the group's words.
    pub async fn smallest_word(&mut self, word: u64) -> Result<u64> {
        let buffer = self.scratch.words(&[word])?;
        let min = Kernel::new(Op::Min, buffer.datatype()).expect("integers have a minimum");
        let result = reduce::allreduce(self, &buffer, &buffer, &Reduction::Predefined(min)).await;
        Ok(self.read_words(result, &buffer).await?[0])
    }

    /// The words of every rank of the group, in rank order.
    pub async fn gather_words(&mut self, words: &[u64]) -> Result<Vec<u64>> {
        let all = self.scratch.words(&words.repeat(self.size))?;
        let blocks = Blocks::Equal { all: all.clone(), each: words.len() };
        let result = allgather::allgather(self, None, &blocks).await;
        self.read_words(result, &all).await
    }

    /// The `len` words that `root` gives.
    pub async fn share_words(
        &mut self,
        root: usize,
        words: &[u64],
        len: usize,
    ) -> Result<Vec<u64>> {
        let buffer =
            self.scratch.words(&if self.rank == root { words.to_vec() } else { vec![0; len] })?;
        let result = bcast::bcast(self, &buffer, root).await;
        self.read_words(result, &buffer).await
    }

    /// The `len` words that the remote group's leader gives.
    pub async fn swap_words(&mut self, words: &[u64], len: usize) -> Result<Vec<u64>> {
        let (ours, theirs) = (self.scratch.words(words)?, self.scratch.words(&vec![0; len])?);
        let result = inter::swap_and_share(self, &ours, &theirs).await;
        self.read_words(result, &theirs).await
    }
}
