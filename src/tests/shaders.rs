//! The shaders against their host twins, and the device under settings and faults that no option offers.

use naga::{Expression, Literal, Module, TypeInner};

use crate::exec::Options;
use crate::exec::interpreter::{Entry, Variant};
use crate::front::sync;
use crate::gpu::Tuning;
use crate::ir::{ElementType, Operator};
use crate::report::Error;
use crate::tests::support::{Translations, altered_device, broken_device, device, translate};
use crate::wgsl::Shaders;
use crate::wgsl::layout::{Instruction, SHARED};

fn constant(module: &Module, name: &str) -> Option<u32> {
    let (_, constant) = module.constants.iter().find(|(_, constant)| constant.name.as_deref() == Some(name))?;
    match module.global_expressions[constant.init] {
        Expression::Literal(Literal::U32(value)) => Some(value),
        ref other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn the_host_and_the_shaders_agree_on_every_constant_and_offset() {
    let interpreter = Variant::default().module(&Shaders::default()).unwrap();
    let kernel = naga::front::wgsl::parse_str(&Shaders::default().kernel_runtime).unwrap();
    let types = ElementType::ALL.iter().map(|&ty| (format!("TYPE_{}", ty.name().to_uppercase()), ty as u32));
    let operators =
        Operator::ALL.iter().map(|&operator| (format!("OPERATOR_{}", operator.name().to_uppercase()), operator as u32));
    for (name, value) in SHARED.iter().map(|&(name, value)| (name.to_owned(), value)).chain(types).chain(operators) {
        assert_eq!(
            constant(&kernel, &format!("CORESYNC_{name}")).or_else(|| constant(&interpreter, &name)),
            Some(value),
            "{name}"
        );
    }

    let (_, twin) = interpreter.types.iter().find(|(_, ty)| ty.name.as_deref() == Some("Instruction")).unwrap();
    let TypeInner::Struct { members, span } = &twin.inner else { panic!("{twin:?}") };
    let offsets: Vec<_> =
        members.iter().map(|member| (member.name.as_deref().unwrap(), member.offset as usize)).collect();
    use std::mem::offset_of;
    let own = [
        ("head", offset_of!(Instruction, head)),
        ("a", offset_of!(Instruction, a)),
        ("b", offset_of!(Instruction, b)),
        ("c", offset_of!(Instruction, c)),
    ];
    assert_eq!((&offsets[..], *span as usize), (&own[..], size_of::<Instruction>()));
}

fn translated(entry: Entry, variant: Variant) -> Translations {
    let gpu = &device().0;
    let module = variant.module(&gpu.shaders).unwrap();
    let info =
        naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all()).validate(&module).unwrap();
    let constants = variant.overrides(&gpu.tuning).into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let entry = Some((naga::ShaderStage::Compute, entry.name()));
    translate(&naga::back::pipeline_constants::process_overrides(&module, &info, entry, &constants).unwrap().0)
}

/// `same-dispatch` rests on more than WGSL promises, and no software driver would show its loss.
#[test]
fn every_shader_translates_and_the_fences_and_coherence_are_pinned() {
    let all = Variant {
        notifies: true,
        barriers: true,
        small_transfers: true,
        wide_transfers: true,
        narrow: true,
        ..Variant::default()
    };
    for (peers, polling, next_dispatch) in
        [(false, false, false), (true, false, false), (true, true, false), (true, false, true), (true, true, true)]
    {
        let output = translated(Entry::Orchestrate, Variant { peers, polling, next_dispatch, ..all });
        // Before a transfer or a signal, and after a transfer.
        assert_eq!(output.device_fences(), (2, 2));
        // The state and the buffers, but not the code.
        assert_eq!(output.coherent_buffers(), if peers && !next_dispatch { (2, 2) } else { (0, 0) });
    }
    translated(Entry::WideTransfer, all);
}

const MIXED: &str = "
    buffer board u8 {70 * 33}
    buffer long i32 300000 = iota
    for t in 0..70
      buffer copy{t} i32 9001
      thread t{t} notifies 1
        repeat 3
          fill board[{t * 33}..{t * 33 + 33}] {t}
          record t{(t + 1) % 70} 0
          wait 0
          barrier board
        end
        copy copy{t} long[{t}..{t + 9001}]
      expect board[{t * 33}..{t * 33 + 33}] = {t}
      expect copy{t}[9000] = {t + 9000}
    end";

#[test]
fn results_depend_on_no_tuning() {
    let starved = Tuning { fuel: 9, spins: 1, resident: 99, wide_workgroups: 3, wide_trips: 40, ..device().0.tuning };
    let program = sync::parse("mixed", MIXED, &[]).unwrap();
    for tuning in [Tuning::hardware(128), Tuning::hardware(32), starved] {
        let device = altered_device(|gpu| gpu.tuning = tuning);
        for &handoff in device.adapter().handoffs() {
            for options in [Options::new(), Options::new().workgroups(3)] {
                let outcome = device.prepare_with(&program, options.handoff(handoff)).unwrap().launch().unwrap();
                assert!(outcome.is_ok(), "{options:?}\n{}", outcome.report);
            }
        }
    }
}

#[test]
fn success_must_be_proved() {
    let program = sync::parse("pair", "thread a notifies 1\nwait 0\nthread b\nrecord a 0", &[]).unwrap();
    let faults = [
        ("if lane == 0u || !intact {", "if !intact {", "no completion mark"),
        ("if trips >= wanted {", "if trips >= 1u || wanted == 0u {", "ended a loop early"),
        // The waiter is never woken, which must not pass for the program's deadlock.
        (
            "return select(before, CORESYNC_NOTIFY_SET, before > CORESYNC_NOTIFY_SET);",
            "return 0u;",
            "although thread 0 can run",
        ),
    ];
    for (right, wrong, says) in faults {
        match broken_device(right, wrong).prepare_with(&program, Options::new().workgroups(1)).unwrap().launch() {
            Err(Error::CutShort(cause)) => assert!(cause.contains(says), "{cause}"),
            other => panic!("{other:?}"),
        }
    }
    assert!(device().run(&program).unwrap().is_ok());
}
