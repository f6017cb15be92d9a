//! `--input` and `--output`.

use crate::support::{Finished, Scratch, coresync, finish, project};

/// A file as `numpy.save` writes it.
pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{descr}', 'fortran_order': {}, 'shape': ({shape}), }}",
        if fortran { "True" } else { "False" }
    );
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

fn double(scratch: &Scratch, element_type: &str, input: &[u8]) -> Finished {
    let program = scratch.file("double.sync", format!("buffer x {element_type} 4\nthread t\nreduce sum x x"));
    let (input, output) = (format!("x={}", scratch.file("IN.NPY", input)), format!("x={}", scratch.path("out.npy")));
    finish(&mut coresync(["run", &program, "--input", &input, "--output", &output, "--repeat", "2"]))
}

#[test]
fn every_type_goes_in_and_comes_out() {
    let types: [(&str, &str, &[u8], &[u8]); 7] = [
        ("f32", "<f4", &1.5f32.to_le_bytes(), &3f32.to_le_bytes()),
        ("i32", "<i4", &(-7i32).to_le_bytes(), &(-14i32).to_le_bytes()),
        ("u32", "<u4", &7u32.to_le_bytes(), &14u32.to_le_bytes()),
        ("f16", "<f2", &[0, 0x3c], &[0, 0x40]),
        ("bf16", "<V2", &[0x80, 0x3f], &[0, 0x40]),
        ("i8", "|i1", &[0xff], &[0xfe]),
        ("u8", "|u1", &[200], &[144]),
    ];
    for (element_type, descr, value, doubled) in types {
        let scratch = Scratch::new();
        double(&scratch, element_type, &npy(descr, false, "2, 2", &value.repeat(4))).expect(0, &["wrote `x`"]);
        let bytes = std::fs::read(scratch.path("out.npy")).unwrap();
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!((file.shape(), &file.dtype().descr()[2..4]), (&[4][..], &descr[1..]));
        assert_eq!(file.into_inner(), doubled.repeat(4));
    }
}

#[test]
fn an_array_that_cannot_be_read_as_meant_is_refused_and_nothing_is_written() {
    let scratch = Scratch::new();
    scratch.file("out.npy", "earlier");
    let right = npy("<f4", false, "4,", &[0; 16]);
    let refusals = [
        (npy("<f8", false, "4,", &[0; 32]), "astype(float32)"),
        (npy("<i4", false, "4,", &[0; 16]), "holds `<i4`"),
        (npy("|O", false, "4,", &[0; 16]), "holds `|O`"),
        (npy(">f4", false, "4,", &[0; 16]), "big-endian"),
        (npy("<f4", true, "2, 2", &[0; 16]), "Fortran order"),
        (npy("<f4", false, "5,", &[0; 20]), "5 elements, but the buffer has 4"),
        (npy("<f4", false, "99999999999, 99999999999", &[]), "impossibly large"),
        (npy("<f4", false, "((4,),)", &[]), "records"),
        (npy("<f4", false, "4,,", &[]), "damaged"),
        (right[..right.len() - 1].to_vec(), "cut short"),
        (right[..40].to_vec(), "within its header"),
        (right.repeat(2), "more data"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "limit"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (b"1,2,3,4".to_vec(), "no .npy file"),
    ];
    for (file, says) in refusals {
        double(&scratch, "f32", &file).expect(2, &["IN.NPY", says]);
    }
    assert_eq!(std::fs::read(scratch.path("out.npy")).unwrap(), b"earlier");
    double(&scratch, "f32", &npy("<f4", true, "1, 4", &[0; 16])).expect(0, &[]);
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 3);
}

#[test]
fn a_kernel_takes_and_gives_arrays() {
    let scratch = Scratch::new();
    let input =
        format!("input={}", scratch.file("in.npy", npy("<u4", false, "3200,", &5u32.to_le_bytes().repeat(3200))));
    let with = |output: &str| {
        finish(
            coresync(["run", "--set", "STAGES=2", "--input", &input, "--output", output])
                .arg(project("examples/kernels/pipeline.sync")),
        )
    };
    with(&format!("output={}", scratch.path("out.npy"))).expect(0, &[]);
    assert!(std::fs::read(scratch.path("out.npy")).unwrap().ends_with(&46u32.to_le_bytes().repeat(3200)));
    with("outptu=x.npy").expect(2, &["did you mean `output`?"]);
}
