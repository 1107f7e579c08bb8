//! Virtual topologies: which ranks are whose neighbours. Ranks are never reordered.

use std::sync::Arc;

use super::Neighbors;
use crate::{Comm, Engine, Result};

#[derive(Debug)]
pub enum Topology {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(Distributed),
}

impl Topology {
    pub fn neighbors(&self, rank: usize) -> Arc<Neighbors> {
        let (sources, destinations) = match self {
            Self::Cartesian(grid) => {
                let both = |axis| [-1, 1].map(|steps| grid.shifted(rank, axis, steps));
                let all = Vec::from_iter((0..grid.0.len()).flat_map(both));
                (all.clone(), all)
            }
            Self::Graph(graph) => {
                let all = Vec::from_iter(graph.neighbors(rank).iter().copied().map(Some));
                (all.clone(), all)
            }
            Self::Distributed(graph) => {
                let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
                (ranks(&graph.sources), ranks(&graph.destinations))
            }
        };
        Arc::new(Neighbors { sources, destinations, opposed: matches!(self, Self::Cartesian(_)) })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    /// Not zero.
    pub size: usize,
    pub periodic: bool,
}

impl Dimension {
    /// The coordinate within the grid, if there is one.
    pub fn wrap(self, coordinate: i64) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.size as i64);
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }
}

/// A grid whose ranks run fastest along the last dimension.
#[derive(Debug)]
pub struct Cartesian(pub Vec<Dimension>);

impl Cartesian {
    /// The number of ranks, or `usize::MAX` if that overflows.
    pub fn size(&self) -> usize {
        self.0.iter().fold(1, |size, dimension| size.saturating_mul(dimension.size))
    }

    pub fn coordinates(&self, mut rank: usize) -> Vec<usize> {
        let mut coordinates = vec![0; self.0.len()];
        for (coordinate, dimension) in coordinates.iter_mut().zip(&self.0).rev() {
            (*coordinate, rank) = (rank % dimension.size, rank / dimension.size);
        }
        coordinates
    }

    pub fn rank(&self, coordinates: &[usize]) -> usize {
        self.0.iter().zip(coordinates).fold(0, |rank, (dimension, at)| rank * dimension.size + at)
    }

    /// The rank that is `steps` further along `axis`, unless that is beyond the edge.
    pub fn shifted(&self, rank: usize, axis: usize, steps: i64) -> Option<usize> {
        let mut coordinates = self.coordinates(rank);
        coordinates[axis] = self.0[axis].wrap(coordinates[axis] as i64 + steps)?;
        Some(self.rank(&coordinates))
    }

    /// The grid through `rank` that has the dimensions that `remain`, and its ranks in this one.
    pub fn sub(&self, rank: usize, remain: &[bool]) -> (Self, Vec<usize>) {
        let axes = Vec::from_iter((0..self.0.len()).filter(|&axis| remain[axis]));
        let sub = Self(axes.iter().map(|&axis| self.0[axis]).collect());
        let mut coordinates = self.coordinates(rank);
        let members = (0..sub.size()).map(|member| {
            axes.iter().zip(sub.coordinates(member)).for_each(|(&axis, at)| coordinates[axis] = at);
            self.rank(&coordinates)
        });
        let members = members.collect();
        (sub, members)
    }
}

/// A graph that every rank knows all of.
#[derive(Debug)]
pub struct Graph {
    /// Where each node's edges end. It never falls.
    pub index: Vec<usize>,
    pub edges: Vec<usize>,
}

impl Graph {
    pub fn neighbors(&self, rank: usize) -> &[usize] {
        &self.edges[rank.checked_sub(1).map_or(0, |before| self.index[before])..self.index[rank]]
    }
}

/// The far end of an edge.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub rank: usize,
    pub weight: u32,
}

/// One rank's part of a graph.
#[derive(Debug)]
pub struct Distributed {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
    pub weighted: bool,
}

impl Engine {
    /// Tells both ends of each of the `edges`, which are given with their sources. Both list repeated
    /// edges in the same order. It counts as two blocking collectives.
    pub async fn distribute_graph(
        &self,
        comm: &Comm,
        edges: &[(usize, Edge)],
        weighted: bool,
    ) -> Result<Distributed> {
        const INCOMING: u64 = 1 << 63;
        let word = |rank: usize, weight: u32| (rank as u64) << 32 | u64::from(weight);
        let mut outgoing = vec![Vec::new(); comm.size()];
        for &(source, Edge { rank, weight }) in edges {
            outgoing[source].push(word(rank, weight));
            outgoing[rank].push(word(source, weight) | INCOMING);
        }
        let words = self.deliver_words(comm, &outgoing).await?;
        let edge =
            |word: &u64| Edge { rank: ((word & !INCOMING) >> 32) as usize, weight: *word as u32 };
        let [sources, destinations] = [INCOMING, 0]
            .map(|kind| words.iter().filter(|&word| word & INCOMING == kind).map(edge).collect());
        Ok(Distributed { sources, destinations, weighted })
    }
}
