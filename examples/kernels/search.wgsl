// Breadth-first search from vertex 0, a level between two barriers, until the frontier is empty.

override DEGREE: u32;

const UNREACHED = 0xffffffffu;

@group(0) @binding(0) var<storage, read> edges: array<u32>;
@group(0) @binding(1) var<storage, read_write> distance: array<atomic<u32>>;
// The number of vertices at each distance.
@group(0) @binding(2) var<storage, read_write> frontier: array<atomic<u32>>;

fn visit(vertex: u32, level: u32) {
    if atomicMin(&distance[vertex], level) == UNREACHED {
        atomicAdd(&frontier[level], 1u);
    }
}

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0u {
        visit(0u, 0u);
    }
    core_barrier();
    for (var level = 0u; atomicLoad(&frontier[level]) > 0u; level++) {
        for (var vertex = id.x; vertex < arrayLength(&distance); vertex += core_count() * 32u) {
            if atomicLoad(&distance[vertex]) == level {
                for (var edge = 0u; edge < DEGREE; edge++) {
                    visit(edges[vertex * DEGREE + edge], level + 1u);
                }
            }
        }
        core_barrier();
    }
}
