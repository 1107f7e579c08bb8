//! Which host each rank runs on.

use muster_transport::shm::MAX_RANKS as MAX_HOST_RANKS;

use super::{Entry, HostTable};
use crate::Error;

pub const MAX_RANKS: usize = 1 << 17;

/// How ranks are dealt to hosts.
#[derive(Default)]
pub struct Mapping<'a> {
    /// Replaces each host's slots.
    pub slots_per_host: Option<usize>,
    /// For each host, both its slots and the most ranks that it takes.
    pub capacities: Option<&'a [usize]>,
    /// One rank to each host in turn, and not slot after slot.
    pub by_node: bool,
}

impl Mapping<'_> {
    /// Hosts with their slots, in the order in which they fill.
    pub fn runs(&self, hosts: &HostTable) -> Vec<(usize, usize)> {
        match (self.capacities, self.slots_per_host) {
            (Some(capacities), _) => capacities.iter().copied().enumerate().collect(),
            (None, Some(slots)) => (0..hosts.all.len()).map(|host| (host, slots)).collect(),
            (None, None) => hosts.runs.clone(),
        }
    }

    pub fn slots(&self, hosts: &HostTable) -> usize {
        self.runs(hosts).iter().map(|(_, slots)| *slots).fold(0, usize::saturating_add)
    }

    /// The world ranks of each host, up to the last that has any. When all slots are taken, the
    /// hosts that have room fill again.
    pub fn deal(&self, hosts: &HostTable, ranks: usize) -> Result<Vec<Vec<u32>>, Error> {
        let mut room = self.room(hosts, ranks)?;
        let (mut runs, mut layout) = (self.runs(hosts), vec![Vec::new(); hosts.all.len()]);
        if self.by_node {
            let mut slots = vec![0usize; hosts.all.len()];
            runs.iter().for_each(|&(host, more)| slots[host] = slots[host].saturating_add(more));
            runs = slots.into_iter().enumerate().collect();
        }
        let (mut next, mut free) = (0, Vec::new());
        while next < ranks {
            if free.is_empty() {
                runs.retain(|&(host, _)| room[host] > 0);
                free = runs.clone();
            }
            free.retain_mut(|(host, slots)| {
                let turn = if self.by_node { 1 } else { *slots };
                let count = turn.min(room[*host]).min(ranks - next);
                layout[*host].extend(next as u32..(next + count) as u32);
                (next, room[*host], *slots) = (next + count, room[*host] - count, *slots - count);
                *slots > 0 && room[*host] > 0
            });
        }
        layout.truncate(layout.iter().rposition(|ranks| !ranks.is_empty()).map_or(0, |at| at + 1));
        Ok(layout)
    }

    /// One slot for each rank, in order.
    pub fn slot_of_each(&self, hosts: &[Entry], ranks: usize) -> Result<Vec<Entry>, Error> {
        let table = HostTable::new(hosts);
        let layout = self.deal(&table, ranks)?;
        let mut hosts = vec![0; ranks];
        for (host, ranks) in layout.iter().enumerate() {
            ranks.iter().for_each(|&rank| hosts[rank as usize] = host);
        }
        Ok(hosts.into_iter().map(|host| table.all[host].entry(1)).collect())
    }

    /// The most ranks that each host takes. It is an error if they cannot hold the job.
    fn room(&self, hosts: &HostTable, ranks: usize) -> Result<Vec<usize>, Error> {
        let mut room = vec![usize::MAX; hosts.all.len()];
        let refuse =
            |source, most| Error::TooManyRanks { ranks, limit: format!("{source} at most {most}") };
        let all_hosts = if hosts.all.len() == 1 { "one host takes" } else { "these hosts take" };
        let limits: [(&dyn Fn(usize) -> Option<usize>, _); 3] = [
            (&|_| Some(MAX_HOST_RANKS), all_hosts),
            (&|host| hosts.all[host].max_slots, "max_slots allows"),
            (&|host| Some(self.capacities?[host]), "-N or -map-by ppr allows"),
        ];
        for (limit, source) in limits {
            for (host, room) in room.iter_mut().enumerate() {
                *room = limit(host).unwrap_or(usize::MAX).min(*room);
            }
            match room.iter().sum() {
                most if most < ranks => return Err(refuse(source, most)),
                _ => {}
            }
        }
        if ranks > MAX_RANKS { Err(refuse("a job has", MAX_RANKS)) } else { Ok(room) }
    }
}
