//! What a command did, and checks that show all of it when they fail.

use std::fmt;
use std::process::ExitStatus;

const SHOWN_BYTES: usize = 8000;

#[must_use]
pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(&self) -> &Self {
        self.exited_with(0)
    }

    #[track_caller]
    pub fn exited_with(&self, code: i32) -> &Self {
        assert!(self.status.code() == Some(code), "expected exit status {code}\n{self}");
        self
    }

    /// Standard output is these lines, in any order.
    #[track_caller]
    pub fn printed(&self, lines: impl IntoIterator<Item: AsRef<str>>) -> &Self {
        let mut expected: Vec<_> = lines.into_iter().map(|line| line.as_ref().to_owned()).collect();
        let mut found: Vec<_> = self.stdout.lines().collect();
        expected.sort();
        found.sort();
        let shown = format!("{expected:?}");
        assert!(found == expected, "expected the lines {}\n{self}", tail(&shown));
        self
    }

    /// Standard error is empty.
    #[track_caller]
    pub fn silently(&self) -> &Self {
        assert!(self.stderr.is_empty(), "expected nothing on standard error\n{self}");
        self
    }

    /// Standard error is one line, which holds each of `parts`.
    #[track_caller]
    pub fn said(&self, parts: &[&str]) -> &Self {
        assert!(self.stderr.lines().count() == 1, "expected one line on standard error\n{self}");
        self.mentioned(parts)
    }

    /// Standard error holds each of `parts`.
    #[track_caller]
    pub fn mentioned(&self, parts: &[&str]) -> &Self {
        for part in parts {
            assert!(self.stderr.contains(part), "expected {part:?} on standard error\n{self}");
        }
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (stdout, stderr) = (tail(&self.stdout), tail(&self.stderr));
        write!(f, "{}\n{}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.command, self.status)
    }
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..]
}
