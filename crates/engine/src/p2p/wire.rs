//! The frames that engines exchange.
//!
//! A small message is `Eager`, followed by `More` until all has come. Any other is announced, and
//! once it matches, its receiver accounts for every byte with `Taken`, `Ask` or `Offer`.

use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes, try_transmute};

use crate::coll::Signature;

/// Kinds of traffic on one communicator, which never match each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, TryFromBytes)]
#[repr(u8)]
pub(crate) enum Class {
    #[default]
    User,
    /// The tag counts the communicator's blocking collectives.
    Collective,
    /// The tag counts its nonblocking ones. The standard orders the two kinds together, but MPICH
    /// does not, and programs have come to rely on that.
    Nonblocking,
    /// The tag counts its persistent collectives, which may start in any order.
    Persistent,
    /// `MPI_Comm_create_group`, with the user's tag mixed with the group.
    Subgroup,
    /// The leaders in `MPI_Intercomm_create`, with the user's tag.
    Leaders,
    /// Pairs a partitioned send with its receive, by the user's tag.
    Pairing,
    /// One partition, with a tag that its sender chose.
    Partition,
    /// What a window's members signal to each other. Any death fails it.
    Signal,
}

impl Class {
    /// In the order of their numbers.
    pub const ALL: [Self; 9] = [
        Self::User,
        Self::Collective,
        Self::Nonblocking,
        Self::Persistent,
        Self::Subgroup,
        Self::Leaders,
        Self::Pairing,
        Self::Partition,
        Self::Signal,
    ];

    /// Whether it may depend on any member, and not only on the peer.
    pub fn is_collective(self) -> bool {
        !matches!(self, Self::User | Self::Leaders | Self::Pairing | Self::Partition)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub(super) enum Kind {
    /// An envelope and the first of `number` bytes.
    Eager,
    /// More bytes of the last `Eager`, or the first of an `Announce` that came just before.
    More,
    /// Bytes at the offset `context` for the receive `number`.
    Data,
    /// An envelope for `len` bytes that `send` holds, at `address` if they have no gaps. `number`
    /// is the sender's [`Presence`], and unless it is absent `offset` is a sample of the bytes.
    Announce,
    /// The receiver has fetched, or does not want, `len` bytes of `send`.
    Taken,
    /// The receiver wants `len` bytes of `send` at `offset`. They may be written to `address`.
    /// `number` is 1 if it wants all, and keeps those that have followed the announcement.
    Ask,
    /// The sender has written `len` bytes for `receive`.
    Placed,
    /// The sender wants its announcement of `send` back. `number` is 1 if the send has failed, so
    /// that even a matched probe must give the message up.
    Recall,
    /// It had not matched, and is gone.
    Recalled,
    /// The receiver no longer holds `len` bytes' worth of eager messages.
    Credit,
    /// The next part of a notice of `number` bytes, for `fault`.
    Notice,
    /// The receiver has lent room for the first `len` bytes of `send`, at `address` under the key
    /// `context`.
    Offer,
}

/// How much a sender can do for a message that it has announced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, TryFromBytes)]
#[repr(u32)]
pub(crate) enum Presence {
    /// It may have left MPI.
    #[default]
    Absent,
    /// It stays until the message has gone, but has others to copy too.
    Busy,
    /// It waits for this message alone.
    Idle,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub context: u64,
    pub tag: i32,
    /// The sender's rank in its group, or else the bits of a collective's [`Signature`].
    pub origin: u64,
    pub number: u32,
    pub kind: Kind,
    pub class: Class,
}

impl Header {
    /// A header with no envelope.
    #[inline]
    pub fn bare(kind: Kind) -> Self {
        Self { context: 0, tag: 0, origin: 0, number: 0, kind, class: Class::User }
    }

    /// For the bytes from `offset` on: of the receive that asked, or else of an eager message.
    #[inline]
    pub fn of_part(receive: Option<u32>, offset: usize) -> Self {
        match receive {
            Some(number) => Self { context: offset as u64, number, ..Self::bare(Kind::Data) },
            None => Self::bare(Kind::More),
        }
    }

    /// A notice keeps two words of its own in place of an envelope.
    #[inline]
    pub fn of_notice([context, route]: [u64; 2], len: usize) -> Self {
        let (tag, origin) = (route as i32, route >> 32);
        Self { context, tag, origin, number: len as u32, ..Self::bare(Kind::Notice) }
    }

    #[inline]
    pub fn notice_head(self) -> [u64; 2] {
        let [context, route, _] = self.encode();
        [context, route]
    }

    /// Whole words are put together in registers: a wide load of narrow stores would stall.
    #[inline]
    pub fn encode(self) -> muster_transport::Header {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let sort = self.kind as u32 | (self.class as u32) << 4 | ((self.origin >> 32) as u32) << 8;
        [self.context, pair(self.tag as u32, self.origin as u32), pair(self.number, sort)]
    }

    #[inline]
    pub fn decode([context, route, sort]: muster_transport::Header) -> Self {
        let (Ok(kind), Ok(class)) =
            (try_transmute!((sort >> 32) as u8 % 16), try_transmute!((sort >> 32) as u8 / 16))
        else {
            panic!("a peer sent a frame of an unknown kind");
        };
        Self {
            context,
            tag: route as i32,
            origin: route >> 32 | sort >> 40 << 32,
            number: sort as u32,
            kind,
            class,
        }
    }
}

/// What a frame is for, as an observer of a transport may want to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It begins a message of a collective, or of any other class than the user's.
    Collective,
    Revocation,
    /// Any other notice: of an agreement, of the release of its records, or of parting.
    Agreement,
    Other,
}

impl Purpose {
    pub fn of(header: muster_transport::Header) -> Self {
        let header = Header::decode(header);
        match header.kind {
            Kind::Notice if crate::fault::is_revocation(header.notice_head()) => Self::Revocation,
            Kind::Notice => Self::Agreement,
            Kind::Eager | Kind::Announce if header.class != Class::User => Self::Collective,
            _ => Self::Other,
        }
    }

    /// The length of the whole notice that a frame is part of.
    pub fn notice_bytes(header: muster_transport::Header) -> usize {
        Header::decode(header).number as usize
    }
}

/// The payload of every frame that carries no user data. [`Kind`] says which fields count.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Transfer {
    pub send: u32,
    pub receive: u32,
    pub offset: u64,
    pub len: u64,
    /// Zero for none.
    pub address: u64,
}

impl Transfer {
    pub fn range(&self) -> std::ops::Range<usize> {
        self.offset as usize..(self.offset + self.len) as usize
    }
}

const _: () = assert!(Signature::BITS <= 32 + 24 && (Kind::Offer as u8) < 16);
const _: () = assert!(size_of::<Transfer>() <= muster_transport::MIN_FRAGMENT);
