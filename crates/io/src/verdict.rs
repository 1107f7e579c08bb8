//! The agreement that closes every collective call, and gives all ranks the same class of error.

use muster_engine::{Comm, Engine};

use crate::{Class, Error, Result};

/// The bit of the flag that is the caller's own. The others stand for classes.
const REMARK: u32 = 1 << 31;
const _: () = assert!(Class::ALL.len() < 31);

/// `own` if no rank has failed or died.
pub(crate) async fn agree<R>(engine: &Engine, comm: &Comm, own: Result<R>) -> Result<R> {
    Ok(agree_with_remark(engine, comm, own, false).await?.0)
}

/// As [`agree`], and also tells whether any rank has made the `remark`.
pub(crate) async fn agree_with_remark<R>(
    engine: &Engine,
    comm: &Comm,
    own: Result<R>,
    remark: bool,
) -> Result<(R, bool)> {
    let raised = own.as_ref().err().map_or(0, |error| 1 << error.class() as u32);
    let flag = engine.agree_or_stop(comm, !(raised | if remark { REMARK } else { 0 })).await?;
    match Class::ALL.get(flag.trailing_ones() as usize) {
        None => own.map(|value| (value, flag & REMARK == 0)),
        Some(&class) => {
            Err(explain(engine, comm, class, own.err().filter(|it| it.class() == class)).await)
        }
    }
}

/// The error of the first rank that has met one of this class. It adds words to what is agreed, and
/// so may fail.
async fn explain(engine: &Engine, comm: &Comm, class: Class, own: Option<Error>) -> Error {
    let text = match &own {
        Some(error @ Error::System { .. }) => error.to_string(),
        Some(error) => format!("rank {}: {error}", comm.rank()),
        None => String::new(),
    };
    let told = first_text(engine, comm, &text).await.unwrap_or_default();
    own.unwrap_or_else(|| {
        let message =
            if told.is_empty() { "the call has failed on another rank".into() } else { told };
        Error::Elsewhere { class, message }
    })
}

/// The text of the first rank that gives one.
pub(crate) async fn first_text(engine: &Engine, comm: &Comm, text: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&first_bytes(engine, comm, text.as_bytes()).await?).into_owned())
}

pub(crate) async fn first_bytes(engine: &Engine, comm: &Comm, bytes: &[u8]) -> Result<Vec<u8>> {
    let lengths = engine.gather_words(comm, &[bytes.len() as u64]).await?;
    let Some(root) = lengths.iter().position(|&len| len > 0) else { return Ok(Vec::new()) };
    Ok(engine.share_bytes(comm, root, bytes, lengths[root] as usize).await?)
}
