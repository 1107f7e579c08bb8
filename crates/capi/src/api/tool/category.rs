//! Categories: one for the settings and one for the counters.

use muster_bootstrap::settings::DECLARATIONS;

use super::performance::VARIABLES;
use super::*;

struct Category {
    name: &'static str,
    help: &'static str,
    /// Each holds all variables of a kind, or none.
    cvars: usize,
    pvars: usize,
}

const CATEGORIES: [Category; 2] = [
    Category {
        name: "settings",
        help: "The MUSTER_ settings.",
        cvars: DECLARATIONS.len(),
        pvars: 0,
    },
    Category {
        name: "counters",
        help: "What this process holds and has done.",
        cvars: 0,
        pvars: VARIABLES.len(),
    },
];

pub fn t_category_changed(update_number: Out<c_int>) -> Result {
    check_initialized()?;
    update_number.put(0)
}

pub fn t_category_get_num(num_cat: Out<c_int>) -> Result {
    count(&CATEGORIES, num_cat)
}

pub fn t_category_get_index(name: Text, index: Out<c_int>) -> Result {
    find(CATEGORIES.iter().map(|it| Some(it.name)), name, index)
}

pub fn t_category_get_info(
    index: Arg<c_int>,
    name: TextOut,
    name_len: Optional,
    desc: TextOut,
    desc_len: Optional,
    num_cvars: Optional,
    num_pvars: Optional,
    num_categories: Optional,
) -> Result {
    let category = at(&CATEGORIES, index)?;
    offer(num_cvars, category.cvars as c_int);
    offer(num_pvars, category.pvars as c_int);
    offer(num_categories, 0);
    offer_text(category.name, name, name_len).and(offer_text(category.help, desc, desc_len))
}

pub fn t_category_get_num_events(index: Arg<c_int>, num_events: Out<c_int>) -> Result {
    at(&CATEGORIES, index)?;
    num_events.put(0)
}

macro_rules! members {
    ($($name:ident: $count:expr;)+) => {$(
        pub fn $name(index: Arg<c_int>, len: Arg<c_int>, indices: Arg<*mut c_int>) -> Result {
            let count: fn(&Category) -> usize = $count;
            let count = count(at(&CATEGORIES, index)?).min(len.natural(MPI_T_ERR_INVALID)?);
            let indices = indices.array(count)?;
            (0..count).try_for_each(|index| indices.at(index).put(index as c_int))
        }
    )+};
}

members! {
    t_category_get_cvars: |it| it.cvars;
    t_category_get_pvars: |it| it.pvars;
    t_category_get_events: |_| 0;
    t_category_get_categories: |_| 0;
}
