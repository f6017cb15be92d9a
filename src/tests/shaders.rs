//! The interpreter's shaders: against their twins on the host, in every language, and under any tuning.

use std::mem::offset_of;

use naga::{Expression, Literal, Module, TypeInner};

use crate::exec::Options;
use crate::exec::interpreter::{Entry, Settings, Variant};
use crate::front::sync;
use crate::gpu::Tuning;
use crate::tests::support::{Translations, altered_device, device, translate};
use crate::wgsl::layout::{Instruction, SHARED};
use crate::wgsl::{MemoryMap, Shaders};

fn constant(module: &Module, name: &str) -> Option<u32> {
    let (_, constant) = module.constants.iter().find(|(_, constant)| constant.name.as_deref() == Some(name))?;
    match module.global_expressions[constant.init] {
        Expression::Literal(Literal::U32(value)) => Some(value),
        ref other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn the_host_and_the_shaders_agree_on_every_constant_and_offset() {
    let interpreter = Variant::default().module(Entry::OrchestrateWords, &Shaders::default()).unwrap();
    let Shaders { kernel_runtime, lean_runtime, watch, schedule, .. } = Shaders::default();
    let kernel =
        naga::front::wgsl::parse_str(&format!("{kernel_runtime}{}{watch}", MemoryMap::default().declarations()))
            .unwrap();
    let [lean, schedule] = [lean_runtime, schedule].map(|wgsl| naga::front::wgsl::parse_str(&wgsl).unwrap());
    for &(name, value) in SHARED {
        let twins = |module| [constant(module, name), constant(module, &format!("CORESYNC_{name}"))];
        let found: Vec<_> = [&interpreter, &kernel, &lean, &schedule].into_iter().flat_map(twins).flatten().collect();
        assert!(!found.is_empty() && found.iter().all(|&twin| twin == value), "{name}: {found:?}");
    }
    translate(&schedule);

    let assert_twin = |name: &str, own: &[(&str, usize)], size: usize| {
        let (_, twin) = interpreter.types.iter().find(|(_, ty)| ty.name.as_deref() == Some(name)).unwrap();
        let TypeInner::Struct { members, span } = &twin.inner else { panic!("{twin:?}") };
        let offsets: Vec<_> =
            members.iter().map(|member| (member.name.as_deref().unwrap(), member.offset as usize)).collect();
        assert_eq!((&offsets[..], *span as usize), (own, size));
    };
    macro_rules! assert_twins {
        ($($type:ident { $($field:ident)+ })+) => {$(
            assert_twin(stringify!($type), &[$((stringify!($field), offset_of!($type, $field))),+], size_of::<$type>());
        )+};
    }
    assert_twins! {
        Instruction { head a b c }
        Settings {
            canary_trips spell patience reward census_polls workgroup_words inbox_mask journal journal_room bulk_queue job_list_words
        }
    }
}

fn translated(entry: Entry, variant: Variant) -> Translations {
    let gpu = &device().0;
    let module = variant.module(entry, &gpu.shaders).unwrap();
    let info =
        naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all()).validate(&module).unwrap();
    let constants =
        variant.overrides(entry, &gpu.tuning).into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let entry = Some((naga::ShaderStage::Compute, entry.name()));
    translate(&naga::back::pipeline_constants::process_overrides(&module, &info, entry, &constants).unwrap().0)
}

/// `same-dispatch` rests on more than WGSL promises, and no software driver would show its loss.
#[test]
fn every_shader_translates_and_the_fences_and_coherence_are_pinned() {
    let all = Variant {
        notifies: true,
        barriers: true,
        counters: true,
        waiter_lists: true,
        async_copies: true,
        delays: true,
        small_transfers: true,
        wide_transfers: true,
        strided_transfers: true,
        bulk_transfers: true,
        narrow: true,
        ..Variant::default()
    };
    for (peers, polling, next_dispatch) in
        [(false, false, false), (true, false, false), (true, true, false), (true, false, true), (true, true, true)]
    {
        for entry in [Entry::OrchestrateWords, Entry::OrchestrateQuads] {
            let output = translated(entry, Variant { peers, polling, next_dispatch, ..all });
            assert_eq!(output.device_fences(), (1, 1));
            // The state, the buffers and the jobs, but not the code.
            assert_eq!(output.coherent_buffers(), if peers && !next_dispatch { (3, 3) } else { (0, 0) });
        }
    }
    translated(Entry::WideTransfer, all);
    translated(Entry::BulkTransfer, all);
}

/// WebGPU and Metal forbid it for a writable buffer, though Vulkan lets it pass.
#[test]
fn no_dispatch_binds_the_memory_twice() {
    for entry in [Entry::OrchestrateWords, Entry::OrchestrateQuads, Entry::WideTransfer, Entry::BulkTransfer] {
        let module = Variant::default().module(entry, &Shaders::default()).unwrap();
        let info = naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all())
            .validate(&module)
            .unwrap();
        let uses =
            info.get_entry_point(module.entry_points.iter().position(|point| point.name == entry.name()).unwrap());
        let used = module.global_variables.iter().filter(|&(handle, _)| !uses[handle].is_empty());
        let mut bindings: Vec<_> = used.filter_map(|(_, global)| Some(global.binding?.binding)).collect();
        bindings.sort_unstable();
        assert_eq!(bindings, entry.bindings());
    }
}

const MIXED: &str = "
    buffer board u8 {70 * 33}
    buffer long i32 300000 = iota
    counter landed
    counter lock = 1
    for t in 0..70
      buffer copy{t} i32 9001
      thread t{t} notifies 1
        repeat 3
          fill board[{t * 33}..{t * 33 + 33}] {t}
          record t{(t + 1) % 70} 0
          wait 0
          barrier board
        end
        take lock 1
        copy copy{t} long[{t}..{t + 9001}] async landed
        await landed 1
        add lock 1
        await landed 70
      expect board[{t * 33}..{t * 33 + 33}] = {t}
      expect copy{t}[9000] = {t + 9000}
    end";

#[test]
fn results_depend_on_no_tuning() {
    let starved = Tuning {
        fuel: 9,
        spell: 1,
        resident: 99,
        wide_workgroups: 3,
        wide_trips: 40,
        bulk_copy_bytes: 36_004,
        ..device().0.tuning
    };
    let program = sync::parse("mixed", MIXED, &[]).unwrap();
    for tuning in [Tuning::hardware(), Tuning::hardware().with_resident(128), starved] {
        let device = altered_device(|gpu| gpu.tuning = tuning);
        for &handoff in device.adapter().handoffs() {
            for options in [Options::new(), Options::new().workgroups(3)] {
                let outcome = device.prepare_with(&program, options.handoff(handoff)).unwrap().launch().unwrap();
                assert!(outcome.is_ok(), "{options:?}\n{}", outcome.report);
            }
        }
    }
}

/// A driver that specialises a shader on its uniforms could unroll the canary.
#[test]
fn the_interpreter_notices_a_real_limit_on_loops() {
    let program = sync::parse("long.sync", "thread t notifies 1\nrepeat 50000\nrecord t 0\nwait 0\nend", &[]).unwrap();
    let device = altered_device(|gpu| gpu.tuning.fuel = 1 << 20);
    match device.run(&program) {
        Ok(outcome) => assert!(outcome.is_ok() && outcome.stats.operations == 100_000, "{outcome:?}"),
        Err(error) => assert!(error.to_string().contains("ended a loop early"), "{error}"),
    }
}
