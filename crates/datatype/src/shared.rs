//! One pointer to a datatype's description, counted only if the type is derived.

use crate::Basic;
use crate::datatype::Description;
use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

/// Points to a static if the description is of a predefined type, and into an `Arc` if not.
pub(crate) struct Shared(NonNull<Description>);

// SAFETY: it stands for a `&'static Description` or an `Arc<Description>`.
unsafe impl Send for Shared where Arc<Description>: Send {}
// SAFETY: as above.
unsafe impl Sync for Shared where Arc<Description>: Sync {}

static PREDEFINED: [Description; Basic::ALL.len()] = {
    let mut table = [const { Description::basic(Basic::Byte) }; Basic::ALL.len()];
    let mut i = 0;
    while i < table.len() {
        // Destructors cannot run at compile time, and these own nothing.
        std::mem::forget(std::mem::replace(&mut table[i], Description::basic(Basic::ALL[i])));
        i += 1;
    }
    table
};

impl Shared {
    pub const fn predefined(basic: Basic) -> Shared {
        Shared(NonNull::from_ref(&PREDEFINED[basic as usize]))
    }

    pub fn derived(description: Description) -> Shared {
        let counted = Arc::into_raw(Arc::new(Description { predefined: None, ..description }));
        Shared(NonNull::new(counted.cast_mut()).expect("an Arc is not null"))
    }
}

impl Deref for Shared {
    type Target = Description;

    #[inline]
    fn deref(&self) -> &Description {
        // SAFETY: it is a static, or `self` holds a count of it.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Shared {
    #[inline]
    fn clone(&self) -> Shared {
        if self.predefined.is_none() {
            // SAFETY: `derived` made the pointer, and `self` holds a count of it.
            unsafe { Arc::increment_strong_count(self.0.as_ptr()) };
        }
        Shared(self.0)
    }
}

impl Drop for Shared {
    #[inline]
    fn drop(&mut self) {
        if self.predefined.is_none() {
            // SAFETY: `derived` made the pointer, and this gives up the count that `self` holds.
            unsafe { Arc::decrement_strong_count(self.0.as_ptr()) };
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use crate::program::Shape;
    use crate::{Basic, Datatype};
    use std::sync::Arc;

    #[test]
    fn a_datatype_is_one_word_also_when_optional() {
        assert_eq!(size_of::<Datatype>(), size_of::<usize>());
        assert_eq!(size_of::<Option<Datatype>>(), size_of::<usize>());
    }

    #[test]
    fn the_last_clone_frees_a_derived_type_on_any_thread() {
        let vector = Datatype::vector(2, 1, 2, Datatype::basic(Basic::Int)).unwrap();
        let Shape::Loop(owned) = &vector.0.program.shape else { panic!("a vector is a loop") };
        let (owned, clone) = (Arc::downgrade(owned), vector.clone());
        drop(vector);
        assert_eq!(owned.strong_count(), 1);
        std::thread::spawn(move || assert_eq!(clone.extent(), 12)).join().unwrap();
        assert_eq!(owned.strong_count(), 0);
    }

    #[test]
    fn a_clone_stays_predefined_and_a_duplicate_does_not() {
        for &basic in Basic::ALL {
            let clone = Datatype::basic(basic).clone();
            assert_eq!((clone.predefined(), clone.dup().predefined()), (Some(basic), None));
        }
    }
}
