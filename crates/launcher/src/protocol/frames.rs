//! Messages on a byte stream: a length of four bytes, then the message in postcard's format.

use std::io::{self, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Twice the directory of the largest job with the longest cards.
const MAX_FRAME: usize = 256 << 20;
const PREFIX: usize = size_of::<u32>();
const CHUNK: usize = 64 << 10;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame =
        postcard::to_extend(message, vec![0; PREFIX]).expect("memory takes any message");
    let length = (frame.len() - PREFIX) as u32;
    frame[..PREFIX].copy_from_slice(&length.to_le_bytes());
    frame
}

fn length(prefix: [u8; PREFIX]) -> io::Result<usize> {
    match u32::from_le_bytes(prefix) as usize {
        length @ ..=MAX_FRAME => Ok(length),
        length => Err(invalid(format!("a frame of {length} bytes is too long"))),
    }
}

fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|_| invalid("a frame makes no sense".into()))
}

fn invalid(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Reads one frame from a stream that blocks, and not a byte more.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let (mut prefix, mut body) = ([0; PREFIX], Vec::new());
    stream.read_exact(&mut prefix)?;
    let length = length(prefix)?;
    if stream.take(length as u64).read_to_end(&mut body)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    decode(&body)
}

/// Frames from a stream that does not block. Memory follows what has come, not what is announced.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    start: usize,
}

impl Inbox {
    /// Reads what is there, up to a limit. The stream's end is an error, once all else is read.
    pub fn fill(&mut self, stream: impl Read) -> io::Result<()> {
        self.bytes.drain(..std::mem::take(&mut self.start));
        let before = self.bytes.len();
        match stream.take(CHUNK as u64).read_to_end(&mut self.bytes) {
            _ if self.bytes.len() > before => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
            Ok(_) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "its connection closed")),
        }
    }

    fn body(&self) -> io::Result<Option<&[u8]>> {
        let Some((prefix, rest)) = self.bytes[self.start..].split_first_chunk() else {
            return Ok(None);
        };
        Ok(rest.get(..length(*prefix)?))
    }

    /// The first message, if all of it has come.
    pub fn peek<'a, T: Deserialize<'a>>(&'a self) -> io::Result<Option<T>> {
        self.body()?.map(decode).transpose()
    }

    pub fn advance(&mut self) {
        self.start += self.body().ok().flatten().map_or(0, |body| PREFIX + body.len());
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let message = self.peek()?;
        self.advance();
        Ok(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let bytes = [encode(&"one"), encode(&""), encode(&"three")].concat();
        for cut in 1..bytes.len() {
            let (mut inbox, mut found) = (Inbox::default(), Vec::<String>::new());
            for part in [&bytes[..cut], &bytes[cut..]] {
                inbox.fill(part).unwrap();
                found.extend(std::iter::from_fn(|| inbox.take().unwrap()));
            }
            assert_eq!(found, ["one", "", "three"]);
            assert!(inbox.fill(io::empty()).is_err());
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_by_its_prefix() {
        let prefix = (MAX_FRAME as u32 + 1).to_le_bytes();
        let mut inbox = Inbox::default();
        inbox.fill(&prefix[..]).unwrap();
        for error in [inbox.take::<u8>().unwrap_err(), read::<u8>(&mut &prefix[..]).unwrap_err()] {
            assert!(error.to_string().contains("too long"), "{error}");
        }
    }
}
