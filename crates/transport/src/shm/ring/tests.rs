use super::reader::Payload;
use super::*;
use crate::shm::sync::Ordering;

/// A ring on the heap. Each data line has a cell beside it through which loom sees accesses.
struct Heap {
    shape: Shape,
    control: Control,
    slots: Vec<Slot>,
    data: Vec<std::cell::UnsafeCell<u8>>,
    lines: Vec<Cell<()>>,
}

#[derive(Clone)]
struct Shared(std::sync::Arc<Heap>);

// SAFETY: that the ring's protocol makes this sound is what the tests check.
unsafe impl Sync for Heap {}

impl Shared {
    fn lines(&self, offset: usize, len: usize) -> &[Cell<()>] {
        &self.0.lines[offset / LINE..(offset + len).div_ceil(LINE)]
    }

    fn pointer(&self, offset: usize) -> *mut u8 {
        std::cell::UnsafeCell::raw_get(self.0.data[offset..].as_ptr())
    }
}

// SAFETY: `ring` makes one writer and one reader on memory of the stated shape.
unsafe impl Memory for Shared {
    fn shape(&self) -> Shape {
        self.0.shape
    }

    fn control(&self) -> &Control {
        &self.0.control
    }

    fn slot(&self, frame: u64) -> &Slot {
        &self.0.slots[frame as usize % self.0.shape.slots]
    }

    fn data(&self, offset: usize, len: usize) -> *const u8 {
        self.lines(offset, len).iter().for_each(|line| _ = line.for_read());
        self.pointer(offset)
    }

    fn data_mut(&self, offset: usize, len: usize) -> *mut u8 {
        self.lines(offset, len).iter().for_each(|line| _ = line.for_write());
        self.pointer(offset)
    }
}

/// An empty ring that has carried `frames` frames.
fn ring(shape: Shape, frames: u64) -> (Writer<Shared>, Reader<Shared>) {
    let memory = Shared(std::sync::Arc::new(Heap {
        shape,
        control: Control::default(),
        slots: (0..shape.slots).map(|_| Slot::default()).collect(),
        data: (0..shape.bytes).map(|_| 0.into()).collect(),
        lines: (0..shape.bytes / LINE).map(|_| Cell::default()).collect(),
    }));
    for frame in frames.saturating_sub(shape.slots as u64)..frames {
        memory.slot(frame).stamp.store((frame + 1) as u32, Ordering::Relaxed);
    }
    memory.control().frames_read.store(frames, Ordering::Relaxed);
    let at = Position { frames, bytes: 0 };
    (Writer::at(memory.clone(), at), Reader::at(memory, at))
}

fn try_send(writer: &mut Writer<Shared>, number: usize, len: usize) -> bool {
    let (header, payload) = ([number as u64; 3], vec![number as u8; len]);
    if len <= MIN_FRAGMENT && writer.is_clear() {
        // SAFETY: that was just checked, and the vector has `len` bytes.
        unsafe { writer.send_small(&header, payload.as_ptr(), len) };
        return true;
    }
    // SAFETY: the vector has `len` bytes.
    unsafe { writer.send(&header, payload.as_ptr(), len) }
}

fn try_receive(reader: &mut Reader<Shared>, number: usize, len: usize) -> bool {
    let (header, payload) = ([number as u64; 3], vec![number as u8; len]);
    if number % 2 == 1 && len <= MIN_FRAGMENT {
        let Some(found) = reader.next_if(&header, len) else { return false };
        assert_eq!(found, payload);
    } else {
        assert!(len <= MIN_FRAGMENT || reader.next_if(&header, len).is_none());
        let Some(found) = reader.next() else { return false };
        assert_eq!(found, (&header, Payload::InRing(&payload)));
    }
    reader.release();
    true
}

#[cfg(not(loom))]
#[test]
fn frames_keep_their_order_as_the_stamp_wraps_and_a_drained_ring_has_room() {
    for seed in 0..50 {
        let shape = Shape { slots: [16, 64, 512, 64][seed as usize % 4], bytes: 2048 };
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut writer, mut reader) = ring(shape, (1 << 32) - 500);
        let limit = [MIN_FRAGMENT, 100, shape.max_payload()][seed as usize % 3];
        let lens: Vec<_> = (0..2000).map(|_| random.usize(..=limit)).collect();
        let (mut sent, mut received) = (0, 0);
        while received < lens.len() {
            if sent < lens.len() && random.u8(..5) < 3 {
                let accepted = try_send(&mut writer, sent, lens[sent]);
                assert!(accepted || received < sent, "seed {seed}: an empty ring is full");
                sent += usize::from(accepted);
                if random.u8(..20) == 0 {
                    writer.prepare();
                }
            } else {
                let found = try_receive(&mut reader, received, lens[received]);
                assert_eq!(found, received < sent, "seed {seed}");
                received += usize::from(found);
            }
        }
    }
}

#[cfg(not(loom))]
#[test]
fn payloads_for_a_distant_reader_arrive_whole() {
    let shape = Shape { slots: 16, bytes: 32 << 10 };
    let (mut writer, mut reader) = ring(shape, 0);
    let mut random = fastrand::Rng::with_seed(0);
    let source: Vec<_> = (0..shape.bytes).map(|_| random.u8(..)).collect();
    let mut unread = std::collections::VecDeque::new();
    for len in (writer::STREAMED - 1..writer::STREAMED + 2 * LINE).chain([shape.max_payload()]) {
        let payload = &source[random.usize(..1000)..][..len];
        loop {
            // Each look at the reader changes the verdict.
            writer.seem_distant();
            assert!(writer.is_distant());
            // SAFETY: the slice has `len` bytes.
            if unsafe { writer.send(&[len as u64; 3], payload.as_ptr(), len) } {
                break;
            }
            let oldest: &[u8] = unread.pop_front().expect("an empty ring has room");
            assert_eq!(reader.next(), Some((&[oldest.len() as u64; 3], Payload::InRing(oldest))));
            reader.release();
        }
        unread.push_back(payload);
    }
    for payload in unread {
        assert_eq!(reader.next(), Some((&[payload.len() as u64; 3], Payload::InRing(payload))));
    }
    assert!(!reader.is_ready());
}

#[cfg(not(loom))]
#[test]
fn only_a_stalled_writer_is_woken() {
    let (mut writer, mut reader) = ring(Shape { slots: 2, bytes: 256 }, 0);
    assert!(try_send(&mut writer, 0, 0) && reader.next().is_some());
    assert!(!reader.release());
    while try_send(&mut writer, 0, 0) {}
    assert!(reader.next().is_some());
    assert!(reader.release());
}

/// Runs every interleaving of a writer and a reader of frames with these lengths.
#[cfg(loom)]
fn model(shape: Shape, frames_before: u64, lens: &'static [usize]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let (mut writer, mut reader) = ring(shape, frames_before);
        let thread = loom::thread::spawn(move || {
            for (number, &len) in lens.iter().enumerate() {
                while !try_send(&mut writer, number, len) {
                    loom::thread::yield_now();
                }
            }
        });
        for (number, &len) in lens.iter().enumerate() {
            while !try_receive(&mut reader, number, len) {
                loom::thread::yield_now();
            }
        }
        thread.join().unwrap();
        assert!(!reader.is_ready());
    });
}

#[cfg(loom)]
#[test]
fn slots_are_reused_without_a_race() {
    model(Shape { slots: 2, bytes: 256 }, (1 << 32) - 2, &[8, 0, 32, 1]);
}

#[cfg(loom)]
#[test]
fn the_data_area_is_reused_without_a_race() {
    model(Shape { slots: 8, bytes: 512 }, 0, &[128, 64, 128, 128, 128]);
}

#[cfg(loom)]
#[test]
fn a_writer_that_dies_inside_a_frame_delivers_only_whole_frames() {
    loom::model(|| {
        let (mut writer, mut reader) = ring(Shape { slots: 2, bytes: 256 }, 0);
        let thread = loom::thread::spawn(move || {
            assert!(try_send(&mut writer, 0, 64));
            writer.reserve(8).unwrap().fill(9);
        });
        while !try_receive(&mut reader, 0, 64) {
            loom::thread::yield_now();
        }
        assert!(reader.next().is_none());
        thread.join().unwrap();
        assert!(reader.next().is_none());
    });
}
