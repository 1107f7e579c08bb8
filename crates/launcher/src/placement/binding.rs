//! `-bind-to`, `-map-by` and `--cpu-set`.
//!
//! Ranks are dealt over the objects that `-map-by` names. Within its object, each rank takes the
//! next few of those that `-bind-to` names, wrapping around when they run out.

use serde::{Deserialize, Serialize};

use super::topology::{Cpus, Object, Topology};
use crate::Error;
use crate::error::positive;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binding {
    bind: Option<Object>,
    map: Option<Object>,
    /// How many objects a rank is bound to.
    width: Option<usize>,
    /// `ppr:N`: this many ranks fill one object before the next gets any.
    ranks_per_object: Option<usize>,
    /// `-N`: a host's slots, and the most ranks that it takes.
    pub ranks_per_host: Option<usize>,
    /// Hydra's `user:` list.
    explicit: Vec<Cpus>,
    cpu_set: Option<Cpus>,
    pub hwthreads_are_cpus: bool,
    /// `-map-by node`: hosts take one rank each in turn.
    pub by_node: bool,
}

impl Binding {
    pub fn bind_to(&mut self, flag: &str, value: &str) -> Result<(), Error> {
        let lower = value.to_ascii_lowercase();
        if let Some(list) = lower.strip_prefix("user:") {
            let sets: Option<_> =
                list.split(',').map(|set| Cpus::parse(&set.replace('+', ","))).collect();
            self.explicit =
                sets.ok_or_else(|| Error::bad_value(flag, value, "CPUs, as in user:0+1,2+3"))?;
            return Ok(());
        }
        let mut parts = lower.split(':');
        self.bind = Some(object(flag, value, parts.next())?);
        parts.try_for_each(|modifier| self.modify(flag, modifier))
    }

    pub fn map_by(&mut self, flag: &str, value: &str) -> Result<(), Error> {
        let lower = value.to_ascii_lowercase();
        let mut parts = lower.split([':', ',']).peekable();
        self.by_node |= parts.peek() == Some(&"node");
        if parts.next_if_eq(&"ppr").is_some() {
            self.ranks_per_object =
                Some(positive(&format!("{flag} ppr"), parts.next().unwrap_or_default())?);
        }
        // Open MPI lets modifiers stand alone, as in `:OVERSUBSCRIBE`.
        if parts.next_if_eq(&"").is_none() {
            self.map = Some(object(flag, value, parts.next())?);
        }
        parts.try_for_each(|modifier| self.modify(flag, modifier))
    }

    fn modify(&mut self, flag: &str, modifier: &str) -> Result<(), Error> {
        match modifier {
            "oversubscribe" | "overload-allowed" | "if-supported" | "span" => {}
            "hwtcpus" => self.hwthreads_are_cpus = true,
            "corecpus" => self.hwthreads_are_cpus = false,
            _ if modifier.starts_with("pe=") => {
                self.width = Some(positive(&format!("{flag} PE"), &modifier[3..])?);
            }
            _ if modifier.starts_with(|c: char| c.is_ascii_digit()) => {
                self.width = Some(positive(flag, modifier)?);
                self.bind = self.bind.or(self.map);
            }
            _ => {
                let reason = "the modifiers are a count, PE=N, HWTCPUS, CORECPUS and OVERSUBSCRIBE";
                return Err(Error::Unsupported { flag: format!("{flag} :{modifier}"), reason });
            }
        }
        Ok(())
    }

    pub fn restrict(&mut self, flag: &str, list: &str) -> Result<(), Error> {
        let cpus =
            Cpus::parse(list).ok_or_else(|| Error::bad_value(flag, list, "CPUs, as in 0-3,8"))?;
        self.cpu_set = Some(cpus);
        Ok(())
    }

    /// Whether ranks simply keep the mask that they inherit.
    pub fn is_free(&self) -> bool {
        self.unit() == Object::Node && self.explicit.is_empty() && self.cpu_set.is_none()
    }

    /// What a rank is bound to.
    fn unit(&self) -> Object {
        let cpu = if self.hwthreads_are_cpus { Object::Hwthread } else { Object::Core };
        self.bind.or(self.width.map(|_| cpu)).or(self.map).unwrap_or(Object::Node)
    }

    /// Narrows `topology` to `--cpu-set`. No flag reaches outside the inherited mask.
    pub fn narrow(&self, mut topology: Topology) -> Result<Topology, Error> {
        let check = |flag, cpus: &Cpus, allowed: &Cpus| {
            let expected = format!("CPUs among {allowed}, which this job may use");
            let inside = cpus.0.is_subset(&allowed.0);
            if inside { Ok(()) } else { Err(Error::bad_value(flag, &cpus.to_string(), &expected)) }
        };
        if let Some(cpus) = &self.cpu_set {
            check("--cpu-set", cpus, &topology.allowed)?;
            topology.allowed = cpus.clone();
        }
        self.explicit.iter().try_for_each(|cpus| check("-bind-to", cpus, &topology.allowed))?;
        Ok(topology)
    }

    /// A host's capacity, unless it [counts objects](Self::counts_objects).
    pub fn fixed_capacity(&self) -> Option<usize> {
        self.ranks_per_object.into_iter().chain(self.ranks_per_host).min()
    }

    /// Whether a host's capacity depends on its topology.
    pub fn counts_objects(&self) -> bool {
        self.ranks_per_object.is_some() && self.map.is_some_and(|object| object != Object::Node)
    }

    /// The ranks that `ppr:N:object` and `-N` make room for.
    pub fn capacity(&self, topology: &Topology) -> Option<usize> {
        let objects = topology.groups(self.map.unwrap_or(Object::Node)).len();
        let room = self.ranks_per_object.map(|each| each.saturating_mul(objects));
        room.into_iter().chain(self.ranks_per_host).min()
    }

    /// The CPUs of each rank.
    pub fn assign(&self, topology: &Topology, ranks: usize) -> Vec<Cpus> {
        if !self.explicit.is_empty() {
            return self.explicit.iter().cycle().take(ranks).cloned().collect();
        }
        let (unit, width) = (self.unit(), self.width.unwrap_or(1));
        let map = match self.map {
            // A rank that takes several of the objects it is mapped by needs their neighbours.
            Some(map) if width == 1 || map != unit => map,
            _ => Object::Node,
        };
        let units = topology.groups(unit);
        let units_in =
            |domain: &Cpus| units.iter().filter(|unit| !unit.0.is_disjoint(&domain.0)).collect();
        let domains: Vec<Vec<&Cpus>> = topology.groups(map).iter().map(units_in).collect();
        let run = self.ranks_per_object.unwrap_or(1);
        let mut taken = vec![0; domains.len()];
        let place = |rank: usize| {
            let domain = rank / run % domains.len();
            let (units, next) = (&domains[domain], &mut taken[domain]);
            let mine = units.iter().cycle().skip(*next).take(width.min(units.len()));
            *next = (*next + width) % units.len();
            Cpus(mine.flat_map(|unit| &unit.0).copied().collect())
        };
        (0..ranks).map(place).collect()
    }
}

fn object(flag: &str, value: &str, name: Option<&str>) -> Result<Object, Error> {
    name.and_then(Object::from_name).ok_or_else(|| Error::bad_value(flag, value, Object::NAMES))
}
