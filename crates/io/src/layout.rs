//! Lustre's layouts, as `lustre_user.h` lays them out.

use crate::Stripes;

const PLAIN: u32 = 0x0BD1_0BD0;
/// Plain, with a pool; and that with a list of targets.
const OTHER_PLAIN: [u32; 2] = [0x0BD3_0BD0, 0x0BD5_0BD0];
const COMPOSITE: u32 = 0x0BD6_0BD0;
const RAID0: u32 = 1;
/// The size of `lov_user_md_v1` and of `lov_comp_md_v1`, and that of `lov_comp_md_entry_v1`.
const HEAD: usize = 32;
const ENTRY: usize = 48;
/// Counts from here on are orders such as "all targets", in a part that has no objects yet.
const NOT_A_COUNT: u16 = 0xffe0;

/// A part of a file with one kind of stripes. It starts where the one before it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Component {
    pub end: u64,
    pub stripes: Stripes,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn plain(bytes: &[u8]) -> Option<Stripes> {
    let magic = u32::from_le_bytes(field(bytes, 0)?);
    let size = u32::from_le_bytes(field(bytes, 24)?).into();
    let count = Some(u16::from_le_bytes(field(bytes, 28)?)).filter(|&count| count < NOT_A_COUNT);
    let stripes = Stripes { size, count: count.unwrap_or(0).into() };
    (magic == PLAIN || OTHER_PLAIN.contains(&magic)).then_some(stripes)
}

/// The components in the attribute `lustre.lov`, or `None` if it is of a kind unknown.
pub(crate) fn parse(bytes: &[u8]) -> Option<Vec<Component>> {
    if u32::from_le_bytes(field(bytes, 0)?) != COMPOSITE {
        return Some(vec![Component { end: u64::MAX, stripes: plain(bytes)? }]);
    }
    let mut components: Vec<Component> = Vec::new();
    for entry in (0..u16::from_le_bytes(field(bytes, 14)?)).map(|n| HEAD + ENTRY * usize::from(n)) {
        let [start, end] = [8, 16].map(|at| field(bytes, entry + at).map(u64::from_le_bytes));
        let blob = u32::from_le_bytes(field(bytes, entry + 24)?) as usize;
        // Further mirrors cover the same bytes again.
        if start? == components.last().map_or(0, |last| last.end) && end > start {
            components.push(Component { end: end?, stripes: plain(bytes.get(blob..)?)? });
        }
    }
    components.last_mut()?.end = u64::MAX;
    Some(components)
}

/// The argument of `LL_IOC_LOV_SETSTRIPE`, which lets Lustre choose the first target.
pub(crate) fn request(stripes: Stripes) -> [u8; HEAD] {
    let mut bytes = [0; HEAD];
    bytes[0..4].copy_from_slice(&PLAIN.to_ne_bytes());
    bytes[4..8].copy_from_slice(&RAID0.to_ne_bytes());
    bytes[24..28].copy_from_slice(&u32::try_from(stripes.size).unwrap_or(0).to_ne_bytes());
    bytes[28..30].copy_from_slice(&u16::try_from(stripes.count).unwrap_or(u16::MAX).to_ne_bytes());
    bytes[30..32].copy_from_slice(&u16::MAX.to_ne_bytes());
    bytes
}

#[cfg(test)]
#[path = "layout_tests.rs"]
mod tests;
