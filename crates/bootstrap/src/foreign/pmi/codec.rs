//! The messages of PMI-1 and PMI-2, with no I/O.
//!
//! PMI-1 sends a line of `key=value` words. PMI-2 sends six characters that give a length, and then
//! `key=value;` pairs in which `;;` stands for a semicolon.

use std::str::{self, FromStr};

/// The longest message that is taken. Servers' values end at 1,024 bytes.
pub const MAX_MESSAGE: usize = 4096;
/// The longest value that [`Pieces`] puts together.
pub const MAX_VALUE: usize = 4096;
const LENGTH_WIDTH: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a message of more than {MAX_MESSAGE} bytes")]
    TooLong,
    #[error("{0:?}, which is not PMI")]
    Garbage(String),
    #[error("`{command}` without a valid `{key}`")]
    Field { command: String, key: &'static str },
    #[error("a value that Muster did not store")]
    Value,
}

fn garbage(bytes: &[u8]) -> DecodeError {
    DecodeError::Garbage(String::from_utf8_lossy(&bytes[..bytes.len().min(60)]).into_owned())
}

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    pub command: String,
    fields: Vec<(String, String)>,
}

impl Message {
    pub fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn parse<T: FromStr>(&self, key: &'static str) -> Result<T, DecodeError> {
        let value = self.field(key).and_then(|value| value.parse().ok());
        value.ok_or_else(|| DecodeError::Field { command: self.command.clone(), key })
    }

    /// The server's reason, if it says that the request failed.
    pub fn refusal(&self) -> Option<&str> {
        let code = self.field("rc").filter(|code| *code != "0")?;
        Some(self.field("msg").or(self.field("errmsg")).unwrap_or(code))
    }
}

impl Version {
    /// In PMI-1 no value may hold a space or a newline.
    pub fn encode(self, command: &str, fields: &[(&str, &str)]) -> String {
        let pairs = [("cmd", command)].into_iter().chain(fields.iter().copied());
        match self {
            Self::One => Vec::from_iter(pairs.map(|(k, v)| format!("{k}={v}"))).join(" ") + "\n",
            Self::Two => {
                let pairs = pairs.map(|(k, v)| format!("{k}={};", v.replace(';', ";;")));
                let body = String::from_iter(pairs);
                format!("{:<LENGTH_WIDTH$}{body}", body.len())
            }
        }
    }

    /// The first message and the bytes that it takes, or `None` until more have come.
    pub fn decode(self, bytes: &[u8]) -> Result<Option<(Message, usize)>, DecodeError> {
        let Some((body, taken)) = self.frame(bytes)? else { return Ok(None) };
        let mut fields = (str::from_utf8(body).ok())
            .and_then(|text| if self == Self::One { Some(words(text)) } else { pairs(text) })
            .filter(|fields| fields.first().is_some_and(|(key, _)| key == "cmd"))
            .ok_or_else(|| garbage(body))?;
        Ok(Some((Message { command: fields.remove(0).1, fields }, taken)))
    }

    fn frame(self, bytes: &[u8]) -> Result<Option<(&[u8], usize)>, DecodeError> {
        if self == Self::One {
            return match bytes.iter().take(MAX_MESSAGE + 1).position(|&byte| byte == b'\n') {
                Some(end) => Ok(Some((&bytes[..end], end + 1))),
                None if bytes.len() > MAX_MESSAGE => Err(DecodeError::TooLong),
                None => Ok(None),
            };
        }
        let Some((length, rest)) = bytes.split_at_checked(LENGTH_WIDTH) else { return Ok(None) };
        match str::from_utf8(length).ok().and_then(|length| length.trim().parse().ok()) {
            Some(length @ ..=MAX_MESSAGE) => {
                Ok(rest.get(..length).map(|body| (body, LENGTH_WIDTH + length)))
            }
            Some(_) => Err(DecodeError::TooLong),
            None => Err(garbage(bytes)),
        }
    }
}

/// A word with no `=` is the rest of a server's remark, and is left out.
fn words(line: &str) -> Vec<(String, String)> {
    let pairs = line.split_ascii_whitespace().filter_map(|word| word.split_once('='));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn pairs(mut text: &str) -> Option<Vec<(String, String)>> {
    let mut fields = Vec::new();
    while !text.is_empty() {
        let (key, mut value);
        ((key, text), value) = (text.split_once('=')?, String::new());
        loop {
            let (part, rest) = text.split_once(';')?;
            value.push_str(part);
            text = rest;
            let Some(rest) = rest.strip_prefix(';') else { break };
            value.push(';');
            text = rest;
        }
        fields.push((key.to_owned(), value));
    }
    Some(fields)
}

/// Any bytes as values that a server can store: `m` if more follow or else `e`, then hexadecimal.
#[derive(Default)]
pub struct Pieces(Vec<u8>);

impl Pieces {
    /// No piece is longer than `limit`, which is at least 3.
    pub fn split(value: &[u8], limit: usize) -> Vec<String> {
        let mut chunks = value.chunks((limit - 1) / 2);
        let last = format!("e{}", hex::encode(chunks.next_back().unwrap_or_default()));
        chunks.map(|chunk| format!("m{}", hex::encode(chunk))).chain([last]).collect()
    }

    /// The whole value, once this was its last piece.
    pub fn add(&mut self, piece: &str) -> Result<Option<Vec<u8>>, DecodeError> {
        let (mark, digits) = piece.split_at_checked(1).ok_or(DecodeError::Value)?;
        self.0.extend(hex::decode(digits).map_err(|_| DecodeError::Value)?);
        match mark {
            _ if self.0.len() > MAX_VALUE => Err(DecodeError::Value),
            "e" => Ok(Some(std::mem::take(&mut self.0))),
            "m" if !digits.is_empty() => Ok(None),
            _ => Err(DecodeError::Value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Version::{One, Two};
    use super::*;

    #[test]
    fn a_message_is_decoded_only_once_it_is_whole() {
        for (version, text) in [
            (One, "cmd=get_result rc=0  msg=all well value=a;=b\n"),
            (Two, "32    cmd=get_result;rc=0;value=a;;=b;"),
            (Two, "    32cmd=get_result;rc=0;value=a;;=b;"),
        ] {
            for end in 0..text.len() {
                assert_eq!(version.decode(&text.as_bytes()[..end]), Ok(None));
            }
            let (message, taken) = version.decode(text.repeat(2).as_bytes()).unwrap().unwrap();
            assert_eq!((message.command.as_str(), taken), ("get_result", text.len()));
            assert_eq!((message.field("value"), message.refusal()), (Some("a;=b"), None));
        }
        assert_eq!(Two.encode("put", &[("k", ";")]), "13    cmd=put;k=;;;");
        assert_eq!(One.encode("put", &[("k", "v")]), "cmd=put k=v\n");
    }

    #[test]
    fn garbage_and_overlong_messages_are_refused() {
        assert_eq!(One.decode(&[b'x'; MAX_MESSAGE + 1]), Err(DecodeError::TooLong));
        assert_eq!(Two.decode(b"999999"), Err(DecodeError::TooLong));
        let texts = [&b"\n"[..], b"rc=0\n", b"cmd=\xff\n", b"-1    ", b"5     cmd=a", b"0     "];
        for (version, text) in [One, One, One, Two, Two, Two].into_iter().zip(texts) {
            assert!(matches!(version.decode(text), Err(DecodeError::Garbage(_))), "{text:?}");
        }
    }

    #[test]
    fn values_of_any_length_keep_to_the_limit_and_come_back() {
        for (length, limit) in (0..40).flat_map(|length| [3, 4, 17].map(|limit| (length, limit))) {
            let (value, mut whole) = (Vec::from_iter(0..length), Pieces::default());
            let pieces = Pieces::split(&value, limit);
            assert!(pieces.iter().all(|piece| piece.len() <= limit));
            assert_eq!(pieces.iter().find_map(|piece| whole.add(piece).unwrap()), Some(value));
        }
        for piece in ["", "m", "e0", "x00", "é", &format!("m{}", "00".repeat(MAX_VALUE + 1))] {
            assert_eq!(Pieces::default().add(piece), Err(DecodeError::Value));
        }
    }
}
