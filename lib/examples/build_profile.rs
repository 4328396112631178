//! Builds a profile of one's own measurements, and exports it: `build_profile OUT`.
//!
//! The extension of OUT picks the format, such as `.html`, `.svg`, `.pb.gz` or `.folded`.

use gmonfix::export::{self, Format};
use gmonfix::profile::{Metric, ProfileBuilder, Unit};
use gmonfix::report::{Options, Report};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output = std::env::args().nth(1).ok_or("usage: build_profile OUT")?;

    let mut builder = ProfileBuilder::new("downloads", [Metric::new("received", Unit::Bytes)])?;
    let main = builder.frame("main");
    let images = builder.frame_at("fetch_images", "fetch.c", 12);
    let fonts = builder.frame_at("fetch_fonts", "fetch.c", 40);
    builder.sample(&[images, main], &[3000.0])?;
    builder.sample(&[fonts, main], &[1000.0])?;

    let report = Report::new(vec![builder.finish()], Vec::new(), Options::default())?;
    export::save(
        &report,
        Format::of_path(&output).unwrap_or_default(),
        &output,
    )?;
    println!("wrote {} bytes in 2 stacks", report.total()[0]);
    Ok(())
}
