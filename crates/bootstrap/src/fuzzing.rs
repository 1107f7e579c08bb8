//! Entry points for fuzz targets. None may panic, whatever the bytes.

use crate::foreign::pmi::codec::{Pieces, Version};

/// The bytes as all that a PMI-1 server sends, and as all that a PMI-2 server does.
pub fn pmi(bytes: &[u8]) {
    for version in [Version::One, Version::Two] {
        let (mut rest, mut pieces) = (bytes, Pieces::default());
        while let Ok(Some((message, taken))) = version.decode(rest) {
            rest = &rest[taken..];
            let _ = (message.refusal(), message.parse::<usize>("size"));
            let Some(value) = message.field("value") else { continue };
            if let Ok(Some(whole)) = pieces.add(value) {
                let mut again = Pieces::default();
                let split = Pieces::split(&whole, 3 + taken % 64);
                assert_eq!(split.iter().find_map(|piece| again.add(piece).unwrap()), Some(whole));
            }
            if let Ok(Some((echo, _))) =
                version.decode(version.encode("put", &[("value", value)]).as_bytes())
            {
                assert_eq!(echo.field("value"), Some(value));
            }
        }
    }
}
