//! How two parties prove to each other that they know the job's secret. No I/O.
//!
//! The caller sends a hello, the answerer a challenge, and the caller a proof. Each message has
//! [`MESSAGE_LEN`] bytes and ends in an HMAC-SHA-256 of its step, both parties and the nonces so
//! far. The step stops reflection, and the other side's nonce stops replay. Only the hello can be
//! replayed, which earns a challenge and nothing more.

use std::{fmt, io};

use hmac::{Hmac, Mac};
use sha2::Sha256;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// It must rise when anything that crosses a network changes: the handshake, a card, a frame, the
/// engine's headers, its choice of algorithms or the launcher's messages.
pub const WIRE_VERSION: u32 = 6;

const MAGIC: [u8; 8] = *b"\x89Muster\n";

/// How every message starts, in all versions: the magic, and the version in little-endian order.
/// An answerer that meets [`AuthError::Version`] sends it, so that the caller can name both too.
pub const PREAMBLE: [u8; 12] = {
    let ([a, b, c, d, e, f, g, h], [i, j, k, l]) = (MAGIC, WIRE_VERSION.to_le_bytes());
    [a, b, c, d, e, f, g, h, i, j, k, l]
};

pub const MESSAGE_LEN: usize = size_of::<Fields>();

pub type Secret = [u8; 32];
pub type Message = [u8; MESSAGE_LEN];
type Nonce = [u8; 32];

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    Rank(u32),
    /// A part of the launcher, which numbers them itself.
    Launcher(u32),
    /// A process as other worlds know it, by a number whose top bit is set.
    Foreign(u64),
}

impl Party {
    fn encode(self) -> U64 {
        match self {
            Self::Rank(rank) => U64::new(rank.into()),
            Self::Launcher(number) => U64::new(1 << 32 | u64::from(number)),
            Self::Foreign(number) => U64::new(number),
        }
    }

    fn decode(word: U64) -> Self {
        match word.get() {
            word if word >> 63 == 1 => Self::Foreign(word),
            word if word >> 32 == 0 => Self::Rank(word as _),
            word => Self::Launcher(word as _),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(f, "rank {rank}"),
            Self::Launcher(number) => write!(f, "launcher process {number}"),
            Self::Foreign(_) => f.write_str("a process of another job"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    #[error("it does not speak Muster's protocol")]
    Stranger,
    #[error("it speaks Muster's wire version {0}, and this process version {WIRE_VERSION}")]
    Version(u32),
    #[error("it is not the expected member of this job")]
    Unproven,
    #[error("it has not been introduced to this process")]
    Unknown,
}

/// What to do after [`Handshake::receive`].
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Read on.
    More,
    /// Send this, and read on.
    Reply(Message),
    /// The peer is proven. A caller has one last message to send.
    Done { peer: Party, reply: Option<Message> },
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Fields {
    preamble: [u8; 12],
    step: U32,
    caller: U64,
    answerer: U64,
    nonce: Nonce,
    code: [u8; 32],
}

const HELLO: u32 = 0;
const CHALLENGE: u32 = 1;
const PROOF: u32 = 2;
const SESSION: u32 = 3;
const ENDED: u32 = 4;

/// One side of one handshake. After an error or [`Step::Done`] it accepts nothing more.
#[derive(Clone)]
pub struct Handshake {
    secret: Secret,
    /// The caller, then the answerer.
    parties: [Party; 2],
    nonces: [Nonce; 2],
    expected: u32,
    input: Message,
    filled: usize,
}

impl Handshake {
    /// The side that connects, and the message that it sends first.
    pub fn call(secret: &Secret, me: Party, peer: Party) -> io::Result<(Self, Message)> {
        let this = Self::new(secret, [me, peer], [super::random()?, [0; 32]], CHALLENGE);
        let hello = this.message(HELLO);
        Ok((this, hello))
    }

    /// The side that accepts. It learns from the hello who calls.
    pub fn answer(secret: &Secret, me: Party) -> io::Result<Self> {
        Ok(Self::new(secret, [me, me], [[0; 32], super::random()?], HELLO))
    }

    fn new(secret: &Secret, parties: [Party; 2], nonces: [Nonce; 2], expected: u32) -> Self {
        Self { secret: *secret, parties, nonces, expected, input: [0; MESSAGE_LEN], filled: 0 }
    }

    /// The most bytes that [`Self::receive`] takes now. Later ones are not the handshake's.
    pub fn wanted(&self) -> usize {
        MESSAGE_LEN - self.filled
    }

    /// Who the caller says it is, while its proof is awaited.
    pub fn claimant(&self) -> Option<Party> {
        (self.expected == PROOF).then_some(self.parties[0])
    }

    /// A number that only the two parties of a finished handshake can compute.
    pub fn session(&self) -> u64 {
        let code = self.code(SESSION).finalize().into_bytes();
        U64::read_from_prefix(&code).expect("a code has 32 bytes").0.get()
    }

    /// Takes the next bytes from the peer, at most [`Self::wanted`].
    pub fn receive(&mut self, bytes: &[u8]) -> Result<Step, AuthError> {
        let secret = self.secret;
        self.receive_from_any(bytes, |_| Some(secret))
    }

    /// As [`Self::receive`], for an answerer that shares a different secret with each caller.
    pub fn receive_from_any(
        &mut self,
        bytes: &[u8],
        secret_with: impl FnOnce(Party) -> Option<Secret>,
    ) -> Result<Step, AuthError> {
        self.advance(bytes, secret_with).inspect_err(|_| self.expected = ENDED)
    }

    fn advance(
        &mut self,
        bytes: &[u8],
        secret_with: impl FnOnce(Party) -> Option<Secret>,
    ) -> Result<Step, AuthError> {
        if bytes.len() > self.wanted() || self.expected == ENDED {
            return Err(AuthError::Stranger);
        }
        self.input[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
        check_preamble(&self.input[..self.filled])?;
        if self.wanted() > 0 {
            return Ok(Step::More);
        }
        self.filled = 0;
        let (step, fields): (u32, Fields) = (self.expected, zerocopy::transmute!(self.input));
        match step {
            HELLO if fields.answerer != self.parties[1].encode() => {
                return Err(AuthError::Unproven);
            }
            HELLO => {
                (self.parties[0], self.nonces[0]) = (Party::decode(fields.caller), fields.nonce);
                self.secret = secret_with(self.parties[0]).ok_or(AuthError::Unknown)?;
            }
            CHALLENGE => self.nonces[1] = fields.nonce,
            _ => {}
        }
        let open = MESSAGE_LEN - fields.code.len();
        if self.input[..open] != self.message(step)[..open]
            || self.code(step).verify_slice(&fields.code).is_err()
        {
            return Err(AuthError::Unproven);
        }
        self.expected = if step == HELLO { PROOF } else { ENDED };
        Ok(match step {
            HELLO => Step::Reply(self.message(CHALLENGE)),
            CHALLENGE => Step::Done { peer: self.parties[1], reply: Some(self.message(PROOF)) },
            _ => Step::Done { peer: self.parties[0], reply: None },
        })
    }

    fn code(&self, step: u32) -> Hmac<Sha256> {
        let nonces = &self.nonces[..if step == HELLO { 1 } else { 2 }];
        Hmac::new_from_slice(&self.secret)
            .expect("HMAC takes any key")
            .chain_update(PREAMBLE)
            .chain_update(step.to_le_bytes())
            .chain_update(self.parties.map(Party::encode).as_bytes())
            .chain_update(nonces.as_flattened())
    }

    fn message(&self, step: u32) -> Message {
        let [caller, answerer] = self.parties.map(Party::encode);
        let nonce = self.nonces[usize::from(step == CHALLENGE)];
        let code = self.code(step).finalize().into_bytes().into();
        let step = step.into();
        zerocopy::transmute!(Fields { preamble: PREAMBLE, step, caller, answerer, nonce, code })
    }
}

/// Judges as much of a [`PREAMBLE`] as `bytes` holds.
pub fn check_preamble(bytes: &[u8]) -> Result<(), AuthError> {
    let (magic, rest) = bytes.split_at(bytes.len().min(MAGIC.len()));
    match rest.first_chunk().map(|version| u32::from_le_bytes(*version)) {
        _ if !MAGIC.starts_with(magic) => Err(AuthError::Stranger),
        None | Some(WIRE_VERSION) => Ok(()),
        Some(other) => Err(AuthError::Version(other)),
    }
}
