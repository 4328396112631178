//! Names the addresses of a backtrace: `name_backtrace BINARY BASE ADDRESS...`, all in hex.
//!
//! `BASE` is where the binary's first byte was, as `dladdr` or `GetModuleHandle` gives it. The addresses
//! may be return addresses or exact ones. Each prints its inlined functions first, then the one that they
//! are in; one that is outside the binary prints as it is.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [binary, base, addresses @ ..] = &arguments[..] else {
        return Err("usage: name_backtrace BINARY BASE ADDRESS...".into());
    };
    let hex = |text: &String| u64::from_str_radix(text.trim_start_matches("0x"), 16);
    let addresses: Vec<u64> = addresses.iter().map(hex).collect::<Result<_, _>>()?;

    for frames in gmonfix::name_addresses(binary, hex(base)?, &addresses)? {
        for frame in frames {
            match frame.file.zip(frame.line) {
                Some((file, line)) => println!("{} at {file}:{line}", frame.function),
                None => println!("{}", frame.function),
            }
        }
    }
    Ok(())
}
