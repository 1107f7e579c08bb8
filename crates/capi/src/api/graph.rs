//! Graph and distributed graph topologies.

use muster_engine::Comm;
use muster_engine::coll::topology::{Distributed, Edge, Graph, Topology};

use super::prelude::*;
use super::topology::{Ints, IntsOut, create_on_first, fill, give, map_to_first, with_topology};
use crate::check;
use crate::object::{comm, info};

fn graph(nnodes: Arg<c_int>, indx: Ints, edges: Ints, comm: &Comm) -> Result<Graph> {
    let (nodes, size) = (nnodes.natural(MPI_ERR_ARG)?, comm.size());
    ensure!(nodes <= size, MPI_ERR_ARG, "nnodes is {nodes}, but there are {size} ranks");
    let index = indx.array(nodes)?.iter().map(|end| end.natural(MPI_ERR_ARG));
    let index: Vec<_> = index.collect::<Result<_>>()?;
    ensure!(index.is_sorted(), MPI_ERR_ARG, "indx falls, but must hold running sums of degrees");
    let node = |edge: Arg<c_int>| {
        let (name, node) = (edge.name(), edge.get());
        ensure!(
            (node as usize) < nodes,
            MPI_ERR_TOPOLOGY,
            "{name} is {node}, but there are {nodes} nodes"
        );
        Ok(node as usize)
    };
    let edges = edges.array(index.last().copied().unwrap_or(0))?.iter().map(node);
    Ok(Graph { edges: edges.collect::<Result<_>>()?, index })
}

fn with_graph<R>(comm: CommArg, act: impl FnOnce(&Graph) -> Result<R>) -> Result<R> {
    with_topology(comm, "graph", |topology, _| match topology {
        Topology::Graph(graph) => Some(act(graph)),
        _ => None,
    })
}

pub fn graph_create(
    comm_old: CommArg,
    nnodes: Arg<c_int>,
    indx: Ints,
    edges: Ints,
    _reorder: Arg<c_int>,
    comm_graph: Out<MPI_Comm>,
) -> Result {
    comm_graph.set(MPI_COMM_NULL);
    let parent = comm::intra(comm_old)?;
    let graph = graph(nnodes, indx, edges, &parent)?;
    create_on_first(graph.index.len(), &parent, Topology::Graph(graph), comm_graph)
}

pub fn graph_map(
    comm: CommArg,
    nnodes: Arg<c_int>,
    indx: Ints,
    edges: Ints,
    newrank: Out<c_int>,
) -> Result {
    let comm = comm::intra(comm)?;
    map_to_first(graph(nnodes, indx, edges, &comm)?.index.len(), &comm, newrank)
}

pub fn graphdims_get(comm: CommArg, nnodes: Out<c_int>, nedges: Out<c_int>) -> Result {
    with_graph(comm, |graph| {
        nnodes.set(graph.index.len() as c_int);
        nedges.put(graph.edges.len() as c_int)
    })
}

pub fn graph_get(
    comm: CommArg,
    maxindex: Arg<c_int>,
    maxedges: Arg<c_int>,
    indx: IntsOut,
    edges: IntsOut,
) -> Result {
    with_graph(comm, |graph| {
        fill(maxindex, indx, graph.index.iter().copied())?;
        fill(maxedges, edges, graph.edges.iter().copied())
    })
}

fn with_neighbors(comm: CommArg, rank: Arg<c_int>, act: impl FnOnce(&[usize]) -> Result) -> Result {
    with_graph(comm, |graph| {
        act(graph.neighbors(check::rank(rank, comm::local(comm)?.group(), MPI_ERR_RANK)?))
    })
}

pub fn graph_neighbors_count(comm: CommArg, rank: Arg<c_int>, nneighbors: Out<c_int>) -> Result {
    with_neighbors(comm, rank, |all| nneighbors.put(all.len() as c_int))
}

pub fn graph_neighbors(
    comm: CommArg,
    rank: Arg<c_int>,
    maxneighbors: Arg<c_int>,
    neighbors: IntsOut,
) -> Result {
    with_neighbors(comm, rank, |all| fill(maxneighbors, neighbors, all.iter().copied()))
}

fn is_weighted(weights: Ints) -> bool {
    weights.get().addr() != MPI_UNWEIGHTED.address()
}

fn check_not_empty(weights: Ints, count: usize) -> Result {
    let (name, is_empty) = (weights.name(), weights.get().addr() == MPI_WEIGHTS_EMPTY.address());
    ensure!(count == 0 || !is_empty, MPI_ERR_ARG, "{name} is MPI_WEIGHTS_EMPTY, for {count} edges");
    Ok(())
}

fn far_ends(count: usize, ranks: Ints, weights: Ints, comm: &Comm) -> Result<Vec<Edge>> {
    check_not_empty(weights, count)?;
    let weights = is_weighted(weights).then(|| weights.array(count)).transpose()?;
    let edge = |(index, rank)| {
        let weight = weights.map_or(Ok(1), |weights| weights.get(index).natural(MPI_ERR_ARG))?;
        Ok(Edge { rank: check::rank(rank, comm.group(), MPI_ERR_RANK)?, weight: weight as u32 })
    };
    ranks.array(count)?.iter().enumerate().map(edge).collect()
}

pub fn dist_graph_create_adjacent(
    comm_old: CommArg,
    indegree: Arg<c_int>,
    sources: Ints,
    sourceweights: Ints,
    outdegree: Arg<c_int>,
    destinations: Ints,
    destweights: Ints,
    hints: Arg<MPI_Info>,
    _reorder: Arg<c_int>,
    comm_dist_graph: Out<MPI_Comm>,
) -> Result {
    comm_dist_graph.set(MPI_COMM_NULL);
    let parent = comm::intra(comm_old)?;
    info::hints(hints)?;
    let sources = far_ends(indegree.natural(MPI_ERR_ARG)?, sources, sourceweights, &parent)?;
    let destinations =
        far_ends(outdegree.natural(MPI_ERR_ARG)?, destinations, destweights, &parent)?;
    let weighted = is_weighted(sourceweights) || is_weighted(destweights);
    let graph = Distributed { sources, destinations, weighted };
    give(&parent, parent.group(), Topology::Distributed(graph), comm_dist_graph)
}

pub fn dist_graph_create(
    comm_old: CommArg,
    n: Arg<c_int>,
    sources: Ints,
    degrees: Ints,
    destinations: Ints,
    weights: Ints,
    hints: Arg<MPI_Info>,
    _reorder: Arg<c_int>,
    comm_dist_graph: Out<MPI_Comm>,
) -> Result {
    comm_dist_graph.set(MPI_COMM_NULL);
    let (parent, n) = (comm::intra(comm_old)?, n.natural(MPI_ERR_ARG)?);
    info::hints(hints)?;
    let node = |(source, degree): (Arg<c_int>, Arg<c_int>)| {
        Ok((check::rank(source, parent.group(), MPI_ERR_RANK)?, degree.natural(MPI_ERR_ARG)?))
    };
    let nodes = sources.array(n)?.iter().zip(degrees.array(n)?.iter()).map(node);
    let nodes: Vec<_> = nodes.collect::<Result<_>>()?;
    let ends = far_ends(nodes.iter().map(|node| node.1).sum(), destinations, weights, &parent)?;
    let starts = nodes.into_iter().flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let edges = Vec::from_iter(starts.zip(ends));
    let graph =
        engine().block_on(engine().distribute_graph(&parent, &edges, is_weighted(weights)))?;
    give(&parent, parent.group(), Topology::Distributed(graph), comm_dist_graph)
}

fn with_distributed(comm: CommArg, act: impl FnOnce(&Distributed) -> Result) -> Result {
    with_topology(comm, "distributed graph", |topology, _| match topology {
        Topology::Distributed(graph) => Some(act(graph)),
        _ => None,
    })
}

pub fn dist_graph_neighbors_count(
    comm: CommArg,
    indegree: Out<c_int>,
    outdegree: Out<c_int>,
    weighted: Out<c_int>,
) -> Result {
    with_distributed(comm, |graph| {
        indegree.set(graph.sources.len() as c_int);
        outdegree.set(graph.destinations.len() as c_int);
        weighted.put(graph.weighted.into())
    })
}

pub fn dist_graph_neighbors(
    comm: CommArg,
    maxindegree: Arg<c_int>,
    sources: IntsOut,
    sourceweights: IntsOut,
    maxoutdegree: Arg<c_int>,
    destinations: IntsOut,
    destweights: IntsOut,
) -> Result {
    with_distributed(comm, |graph| {
        let report = |edges: &[Edge], room: Arg<c_int>, ranks, weights: IntsOut| {
            fill(room, ranks, edges.iter().map(|edge| edge.rank))?;
            if !graph.weighted || !is_weighted(weights.cast_const()) {
                return Ok(());
            }
            check_not_empty(weights.cast_const(), edges.len().min(room.get() as usize))?;
            fill(room, weights, edges.iter().map(|edge| edge.weight as usize))
        };
        report(&graph.sources, maxindegree, sources, sourceweights)?;
        report(&graph.destinations, maxoutdegree, destinations, destweights)
    })
}
