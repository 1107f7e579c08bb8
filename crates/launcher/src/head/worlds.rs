//! What the head gathers about one `MPI_COMM_WORLD`.

pub struct World {
    /// By world rank.
    pub left: Vec<bool>,
    /// By host, until the directory has gone out.
    cards: Vec<Option<Vec<Vec<u8>>>>,
    hosts_missing: usize,
    /// Departures that the hosts have not been told yet.
    pub news: Vec<u32>,
}

impl World {
    pub fn new(ranks: usize, hosts: usize) -> Self {
        let (left, cards) = (vec![false; ranks], vec![None; hosts]);
        Self { left, cards, hosts_missing: hosts, news: Vec::new() }
    }

    pub fn depart(&mut self, rank: u32) {
        if !std::mem::replace(&mut self.left[rank as usize], true) {
            self.news.push(rank);
        }
    }

    /// Returns the directory's rows if these were the last cards. A lost host gives none.
    pub fn add_cards(
        &mut self,
        host: usize,
        cards: Vec<Vec<u8>>,
        places: &[(usize, u32)],
    ) -> Option<Vec<(u32, Vec<u8>)>> {
        *self.cards.get_mut(host).filter(|given| given.is_none())? = Some(cards);
        self.hosts_missing -= 1;
        if self.hosts_missing > 0 {
            return None;
        }
        let mut all = Vec::from_iter(std::mem::take(&mut self.cards).into_iter().flatten());
        let row = |&(host, local): &(usize, u32)| {
            (host as u32, all[host].get_mut(local as usize).map(std::mem::take).unwrap_or_default())
        };
        Some(places.iter().map(row).collect())
    }
}
