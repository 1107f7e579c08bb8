//! The ranks draw a picture together, each a strip of its columns, and write it in one collective
//! call. The file is the same on any number of ranks.
//!
//!     cargo run --example write_file picture.pgm

use muster_mpi::{File, View};

const WIDTH: usize = 600;
const HEIGHT: usize = 400;

/// How long a point of the Mandelbrot set's plane stays near the origin.
fn shade(row: usize, column: usize) -> u8 {
    let start = (3.0 * column as f64 / WIDTH as f64 - 2.0, 2.0 * row as f64 / HEIGHT as f64 - 1.0);
    let step = |&(x, y): &(f64, f64)| Some((x * x - y * y + start.0, 2.0 * x * y + start.1));
    let orbit = std::iter::successors(Some(start), step);
    orbit.take(31).take_while(|(x, y)| x * x + y * y < 4.0).count() as u8
}

fn main() {
    muster_mpi::run(4, |world| {
        let path = std::env::args_os().nth(1).ok_or("usage: write_file FILE.pgm")?;
        let (rank, ranks) = (world.rank(), world.size());
        let columns = WIDTH * rank / ranks..WIDTH * (rank + 1) / ranks;
        let line = |row| columns.clone().map(move |column| shade(row, column));
        let strip = Vec::from_iter((0..HEIGHT).flat_map(line));

        let (file, header) = (File::create(&world, &path)?, format!("P5 {WIDTH} {HEIGHT} 31\n"));
        file.write_all(0, if rank == 0 { header.as_bytes() } else { &[] })?;
        let view = View::subarray::<u8, 2>([HEIGHT, WIDTH], [0..HEIGHT, columns]);
        file.set_view(view.after(header.len() as u64))?;
        file.write_all(0, &strip)?;
        file.close()?;
        if rank == 0 {
            println!("{ranks} ranks wrote {}", path.display());
        }
        Ok(())
    })
}
