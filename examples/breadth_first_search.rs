//! A breadth-first search whose kernel loops until the frontier is empty, with no word from the host.

use std::collections::VecDeque;

use coresync::Device;
use coresync::formats::sync;

pub(crate) fn main() -> coresync::Result<()> {
    let program = sync::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kernels/search.sync"), &[])?;
    let (edge_buffer, distance_buffer) = (program.buffer::<u32>("edges")?, program.buffer::<u32>("distance")?);
    let (vertices, degree) = (distance_buffer.count(), edge_buffer.count() / distance_buffer.count());
    let edges: Vec<_> =
        (1..=edge_buffer.count()).map(|edge| (edge * edge * 31 + edge / 7) as u32 % vertices as u32).collect();

    let mut prepared = Device::open()?.prepare(&program)?;
    prepared.set_input(edge_buffer, &edges)?;
    let outcome = prepared.launch()?;
    assert!(outcome.is_ok(), "{}", outcome.report);

    let mut distances = vec![u32::MAX; vertices];
    let mut queue = VecDeque::from([(0, 0)]);
    while let Some((vertex, distance)) = queue.pop_front() {
        if distances[vertex] == u32::MAX {
            distances[vertex] = distance;
            queue.extend(edges[vertex * degree..][..degree].iter().map(|&next| (next as usize, distance + 1)));
        }
    }
    assert_eq!(prepared.read(distance_buffer)?, distances);
    distances.retain(|&distance| distance != u32::MAX);
    assert!(distances.len() > vertices / 2);
    println!("{} vertices reached, the farthest in {} steps", distances.len(), distances.iter().max().unwrap_or(&0));
    Ok(())
}
