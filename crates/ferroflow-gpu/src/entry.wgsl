// What every shader ends with.

var<immediate> p: Parameters;

// The address of an element that does not exist, such as one in the padding.
const NOWHERE = 0xffffffffu;

// Workgroups are counted along two axes, since one takes only 65535.
@compute @workgroup_size(THREADS)
fn entry(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = id.y * 32768u + id.x;
    if group < p.workgroups {
        main(group, thread);
    }
}
