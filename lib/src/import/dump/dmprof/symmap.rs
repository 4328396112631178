//! The listings in `PREFIX.PID.symmap/`, as images that stand for the binaries.

use super::run::Run;
use crate::Result;
use crate::address::StaticAddress;
use crate::files::Input;
use crate::format::dmprof::symmap::{self, Load, StandIn};
use crate::image::{Container, Image, Segment};
use crate::locate::AddressSpace;
use crate::text::file_name;

impl Run {
    /// Offers `space` an image made from the `nm` listing in `symmap/`, for each module that has a
    /// listing and that a call in some stack is in. The program headers beside a listing give its
    /// segments, and a listing with no symbols is passed over.
    pub(super) fn supply_symbols(&mut self, space: &mut AddressSpace) -> Result<()> {
        let Some(index) = self.sibling("symmap/files.json") else {
            return Ok(());
        };
        let files = self.read(index.clone(), symmap::files)?;
        let path = |stand_in: &StandIn| index.with_file_name(file_name(&stand_in.file));
        for module in 0..space.modules().len() {
            let loaded = &space.modules()[module];
            let Some((stand_ins, nm)) = files
                .get(loaded.path())
                .and_then(|its| Some((its, its.nm.as_ref()?)))
            else {
                continue;
            };
            if loaded.call_count() == 0 {
                continue;
            }
            let listing = self.read(path(nm), |text| Ok(symmap::untagged(text)))?;
            // dmprof lists stripped libraries too, which leaves these files empty.
            let Ok(mut image) =
                Input::from_bytes(loaded.path(), listing).and_then(Image::parse_listing)
            else {
                continue;
            };
            if let Some(headers) = &stand_ins.headers {
                let loads = self.read(path(headers), |text| Ok(symmap::loads(text)))?;
                if !loads.is_empty() {
                    image.container = Container::Elf;
                    image.segments = loads.iter().map(segment).collect();
                }
            }
            space.offer_binary(module, image);
        }
        Ok(())
    }
}

fn segment(load: &Load) -> Segment {
    Segment {
        range: load.address..StaticAddress(load.address.0.saturating_add(load.memory_size)),
        file: load.offset..load.offset.saturating_add(load.file_size),
        is_executable: load.is_executable,
        is_writable: load.is_writable,
    }
}
