//! Reads the source lines of a profile that was made without them, once it turns out that they are needed.

use foldhash::HashMap;

use super::image::{inlined_function, name_after_lines};
use crate::profile::{Frame, FrameId, Profile};
use crate::stack_list::StackList;

/// Gives each frame of `profile` whose binary has yet to be asked its line, and gives the functions that were
/// inlined there frames of their own. A profile of arcs is left as it is.
pub(crate) fn read_lines(profile: &mut Profile) {
    if profile.lacks_stacks() || profile.frames.iter().all(|frame| frame.lines_in.is_none()) {
        return;
    }
    let mut functions = HashMap::default();
    // The frames that each frame becomes, of which it is itself the last.
    let (mut expansions, mut frames) = (StackList::default(), Vec::new());
    for index in 0..profile.frames.len() {
        let host = profile.frames[index].clone();
        frames.clear();
        let lines = profile.unread_lines(&host);
        name_after_lines(&mut profile.functions[host.function.index()], &lines);
        for source in lines.iter() {
            let mut frame = Frame {
                file: source.file.clone(),
                line: source.line,
                lines_in: None,
                ..host.clone()
            };
            let Some((inlined, module)) = source.inlined.as_ref().zip(host.lines_in) else {
                profile.frames[index] = frame;
                continue;
            };
            let function = functions.entry(inlined_function(inlined, source, module));
            frame.function = *function.or_insert_with_key(|it| profile.add_function(it.clone()));
            frame.inlined = true;
            frames.push(FrameId::new(profile.frames.len()));
            profile.frames.push(frame);
        }
        profile.frames[index].lines_in = None;
        frames.push(FrameId::new(index));
        expansions.push(&frames);
    }
    profile.replace_samples(|_, sample, keep| {
        let expanded = sample
            .stack
            .iter()
            .flat_map(|it| expansions.get(it.index()));
        sample.stack = expanded.copied().collect();
        keep(sample);
    });
}
