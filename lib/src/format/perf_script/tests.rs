use super::*;
use crate::files::Input;

fn script_of(text: &str) -> PerfScript {
    let file = Input::from_bytes("perf.txt", text).unwrap();
    text::parse_lines(&file, &mut Vec::new(), parse).unwrap()
}

#[test]
fn the_first_line_of_a_sample_reads_with_any_choice_of_fields() {
    #[rustfmt::skip]
    let cases = [
        ("app 12 5.25:  250000 cpu-clock:ppp: ", "app|Some(250000)|cpu-clock:ppp|"),
        ("Web Content 12/14 [003] 5.25: cycles:u:", "Web Content|None|cycles:u|"),
        ("   cc1 12 5.25: 7 cycles:  401a0 f+0x1 (/a)", "cc1|Some(7)|cycles|401a0 f+0x1 (/a)"),
        ("Worker 2 12/14 [003] 5.25: cycles:", "Worker 2|None|cycles|"),
        ("sshd: me 12 cycles:", "sshd: me|None|cycles|"),
        ("java 12 100 cycles:", "java|Some(100)|cycles|"),
        ("app 12 5.25: 4011 f (/a)", "app|None||4011 f (/a)"),
        (":-1 -1 [000] 5.25: sched:sched_switch: a=b", ":-1|None|sched:sched_switch|a=b"),
    ];
    for (text, expected) in cases {
        let line = text::lines(text).next().unwrap().unwrap();
        let SampleHeader {
            command,
            period,
            event,
            rest,
        } = SampleHeader::parse(&line).unwrap();
        assert_eq!(format!("{command}|{period:?}|{event}|{rest}"), expected);
    }
}

#[test]
fn the_frame_that_entered_the_kernel_is_at_its_own_instruction() {
    let text = "app 7 1.5: cycles:
        ffffffff81000cb0 handle_fault ([kernel.kallsyms])
        ffffffff81000cc0 asm_exc_page_fault ([kernel.kallsyms])
        6110 [unknown] (/app)
        7000 main (/app)\n";
    let stacks = script_of(text).stacks;
    let codes = stacks.frames().iter().map(|frame| frame.code.unwrap());
    let addresses = Vec::from_iter(codes.map(|code| code.instruction().0 & 0xffff));
    assert_eq!(addresses, [0xcb0, 0xcbf, 0x6110, 0x6fff]);
}

#[test]
fn a_command_of_several_lines_in_the_header_is_passed_over() {
    let text = "# ========\n# cmdline : python3 -c import json\nprint(1)\n# ========\n#\napp 7 1.5: cycles:\n\t10 f (/app)\n";
    assert!(is_perf_script(text.as_bytes()));
    assert!(script_of(text).skipped.count == 0);
}

#[test]
fn a_thread_whose_name_starts_with_a_hash_is_no_comment() {
    let text = "app 7 1.5: cycles:\n\t10 f (/app)\n\n#3 io 8 1.6: cycles:\n\t20 g (/app)\n";
    let script = script_of(text);
    let kinds = script.sums.keys();
    let sums = kinds.map(|kind| (kind.event, &*script.threads[kind.thread]));
    assert_eq!(Vec::from_iter(sums), [(0, "app"), (0, "#3 io")]);
}

#[test]
fn a_frame_keeps_the_parentheses_of_its_name_and_of_its_path() {
    let text = "11a0 a::f(int) const+0x1c (/my (old)/app (deleted))";
    let frame = FrameParser::default().parse(text, false).unwrap();
    assert_eq!(frame.function_name(), Some("a::f(int) const"));
    assert_eq!(&*frame.module.unwrap().path, "/my (old)/app");
}

#[test]
fn a_large_file_reads_the_same_on_one_thread_as_on_several() {
    const SAMPLES: usize = 80_000;
    let sample = |number: usize| {
        let (thread, event, leaf) = (
            number / 9_000,
            number / 35_000,
            number % (7 + number / 1000),
        );
        format!(
            "pool {thread} 7 1.5: 3 event{event}:\n\t{leaf:x} f{leaf} (/app)\n\t900 run (/app)\n\t990 main (/app)\n\n"
        )
    };
    let whole: String = (0..SAMPLES).map(sample).collect();
    let cut = whole.strip_suffix("\t990 main (/app)\n\n").unwrap();
    let with_stray_line = format!("{whole}what?\n");
    let lines = 5 * SAMPLES;
    for (text, cut_at, skipped) in [
        (&*whole, None, 0),
        (cut, Some(lines - 2), 0),
        (&with_stray_line, None, 1),
    ] {
        let [one, several] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            let script = pool.unwrap().install(|| script_of(text));
            assert_eq!((script.cut_at, script.skipped.count), (cut_at, skipped));
            let periods = script.sums.values().map(|sum| sum.period);
            assert_eq!(periods.sum::<u64>(), 3 * SAMPLES as u64);
            let (stacks, frames) = script.stacks.into_parts();
            let tables = (script.events, script.threads, script.sums, script.skipped);
            format!("{tables:?} {stacks:?} {frames:?}")
        });
        assert!(one == several);
    }
}
