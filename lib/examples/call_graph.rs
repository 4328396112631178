//! Prints who called whom in a profile or a dump: `call_graph PROFILE [BINARY]...`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let profile = arguments
        .next()
        .ok_or("usage: call_graph PROFILE [BINARY]...")?;
    let report = gmonfix::report(profile, arguments)?;

    let unit = &report.metrics()[report.metric()].unit;
    for edge in report.edges() {
        let (caller, callee) = (&edge.caller.function.name, &edge.callee.function.name);
        let cost = unit.format(edge.total[report.metric()]);
        match edge.calls {
            Some(calls) => println!("{caller} -> {callee}: {cost} in {calls} calls"),
            None => println!("{caller} -> {callee}: {cost}"),
        }
    }
    Ok(())
}
